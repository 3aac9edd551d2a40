/* Reads threads from outside, through /proc. Nothing here stops or wakes them. */
#ifndef SPINSHIM_TOOLS_PROC_TASKS_H
#define SPINSHIM_TOOLS_PROC_TASKS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Ids of processes or threads. */
struct ids {
    int32_t *items; /* to free */
    size_t count;
};

bool ids_have(const struct ids *ids, int32_t id);
void ids_append(struct ids *ids, int32_t id);
void ids_add(struct ids *ids, int32_t id); /* unless it is there */

/* These three are in rising order. */
struct ids all_processes(void);
struct ids process_threads(int32_t pid);
struct ids task_descriptors(int32_t thread);
void ids_sort(struct ids *ids);
bool sorted_ids_have(const struct ids *ids, int32_t id);

struct task_status {
    char name[64];
    char state;       /* R, S, D, T, t or Z */
    int32_t pid;      /* of its process */
    int32_t parent;   /* likewise */
    int32_t inner_id; /* what the thread calls itself, which differs in a container */
    uint64_t sleeps;  /* context switches: if this stays the same, a sleeper has not woken */
    uint64_t naps;    /* of those, the ones that it made to sleep */
    uint64_t handled; /* the signals that have a handler; signal 1 is bit 0 */
};

/* False if there is no such thread. */
bool task_read_status(int32_t thread, struct task_status *status);

/* Cheaper to read than the status, and it has the counters. */
struct task_stat {
    char name[64];
    char state;
    int32_t parent;
    bool forked;     /* and has not called exec since */
    bool has_reaped; /* its process has waited for a child */
    uint64_t minor_faults;
    uint64_t major_faults; /* those that waited for a disk */
    uint64_t cpu_ns;       /* this and the next three count in clock ticks */
    uint64_t system_ns;    /* the part of that in the kernel */
    uint64_t reaped_ns;    /* the CPU time of the children that the process has waited for */
    uint64_t started_ns;   /* since the boot */
};

/* Of one thread of `pid`, or with a `thread` of 0 the sum of them all. False if there is none. */
bool task_read_stat(int32_t pid, int32_t thread, struct task_stat *stat);

/* Both are 0 if the kernel does not say. */
struct task_schedule {
    uint64_t cpu_ns;
    uint64_t queued_ns; /* waiting for a CPU; it is added when the thread gets one */
};

struct task_schedule task_schedule(int32_t thread);

/* The kernel function in which a thread sleeps; empty if it runs, or the kernel does not say. */
struct wchan {
    char text[64];
};

struct wchan task_wchan(int32_t thread);

enum {
    CALL_ARGUMENTS = 6,
    NO_CALL = -1
};

/* Where a thread is in the kernel. All is 0 for one that runs, or waits only for a CPU. */
struct task_call {
    uint64_t sp;
    uint64_t pc;
    int64_t number; /* NO_CALL in a page fault, or when it was stopped in its own code */
    uint64_t arguments[CALL_ARGUMENTS];
};

/* These two need the right to trace. They fail with errno set. */
int task_open_call(int32_t pid, int32_t thread);
bool task_read_call(int file, int32_t thread, struct task_call *call);

/* Opens, reads and closes. */
bool task_call_now(int32_t pid, int32_t thread, struct task_call *call);

/* Whether the kernel resumes the call after a stop, so that the program cannot tell. */
bool call_resumes(int32_t thread, const struct task_call *call);

/* "read" or "system call 451", to free. */
char *call_name(const struct task_call *call);

enum descriptor_type {
    DESCRIPTOR_OTHER, /* a device, or an eventfd and its like */
    DESCRIPTOR_FILE,
    DESCRIPTOR_PIPE,
    DESCRIPTOR_SOCKET
};

struct descriptor {
    enum descriptor_type type;
    char path[PATH_MAX]; /* or "pipe:[123]" */
};

/* It never asks a file system, which could hang, so a named pipe passes for a file. */
bool descriptor_read(int32_t thread, int number, struct descriptor *descriptor);

/* The descriptor that the call is about. False if there is none. */
bool call_descriptor(int32_t thread, const struct task_call *call, struct descriptor *descriptor);

/* Whether the call waits for a lock on a file. */
bool call_locks_file(const struct task_call *call);

/* Returns how many bytes it got: fewer if it meets a page that is not mapped. */
size_t task_read_memory(int32_t thread, uint64_t address, void *buffer, size_t size);

/* Which setting keeps us from tracing the process, and what would help. To free. */
char *trace_obstacle(int32_t pid);

#endif
