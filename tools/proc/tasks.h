/* Reads threads from outside, through /proc. Nothing here stops or wakes them. */
#ifndef SPINSHIM_TOOLS_PROC_TASKS_H
#define SPINSHIM_TOOLS_PROC_TASKS_H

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

/* Both are in rising order. */
struct ids all_processes(void);
struct ids process_threads(int32_t pid);
void ids_sort(struct ids *ids);
bool sorted_ids_have(const struct ids *ids, int32_t id);

struct task_status {
    char name[64];
    char state;       /* R, S, D, T, t or Z */
    int32_t pid;      /* of its process */
    int32_t parent;   /* likewise */
    int32_t inner_id; /* what the thread calls itself, which differs in a container */
    uint64_t sleeps;  /* context switches: if this stays the same, a sleeper has not woken */
};

/* False if there is no such thread. */
bool task_read_status(int32_t thread, struct task_status *status);

/* How long it has run; 0 if the kernel does not say. */
uint64_t task_cpu_ns(int32_t thread);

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

/* "read" or "system call 451", to free. */
char *call_name(const struct task_call *call);

/* The file, pipe or socket that the call is about, to free; else NULL. */
char *call_subject(int32_t thread, const struct task_call *call);

/* Whether the call waits for a lock on a file, and a process that took one there, or 0. */
bool call_locks_file(const struct task_call *call);
int32_t file_locker(int32_t thread, const struct task_call *call);

/* Returns how many bytes it got: fewer if it meets a page that is not mapped. */
size_t task_read_memory(int32_t thread, uint64_t address, void *buffer, size_t size);

/* Which setting keeps us from tracing the process, and what would help. To free. */
char *trace_obstacle(int32_t pid);

#endif
