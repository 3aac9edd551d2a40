/* Who waits for whom in a running program, right now. */
#ifndef SPINSHIM_TOOLS_WHY_GRAPH_H
#define SPINSHIM_TOOLS_WHY_GRAPH_H

#include "tools/model/model.h"

enum thread_state {
    THREAD_WAITING,
    THREAD_RUNNING,
    THREAD_SYSCALL,
    THREAD_STOPPED,
    THREAD_EXITED
};

/* Threads, by their indexes in `struct hang`. */
struct thread_list {
    size_t *items;
    size_t count;
};

void thread_list_add(struct thread_list *list, size_t index);

/* Its strings are valid UTF-8, may hold any character, and are NULL if unknown. */
struct hang_thread {
    int32_t pid;
    int32_t thread;
    int32_t inner_id; /* `thread`, as its own pid namespace knows it */
    const char *name;
    enum thread_state state;
    const char *call;          /* the system call that it is in */
    const char *subject;       /* that call's file, pipe or socket */
    uint64_t query_id;         /* PostgreSQL's; 0 if there is none */
    const struct frame *stack; /* innermost first */
    size_t depth;
    bool involved; /* it waits, or a waiter's lists name it */
    bool in_doubt; /* it sleeps, and may be either idle or blocked */
    bool in_cycle;
    bool stopped;                    /* which a thread that waits can be too */
    const struct frame *acquired_at; /* where it took the lock that others wait for */

    /* The rest is for a thread that waits. One that sleeps idle may have the first two. */
    const char *kind; /* of the lock, or "join" */
    const char *lock;
    uint64_t waiting_ns;        /* may be UNMEASURED */
    bool timed;                 /* the wait has a time-out */
    bool holders_noted;         /* when the wait began, so the lock may have changed hands */
    struct thread_list holders; /* empty if they cannot be known */
    struct thread_list likely;  /* then a guess */
};

/* PostgreSQL keeps the holders of these in a table of its own, which only SQL can read. */
bool waits_for_heavyweight_lock(const struct hang_thread *thread);

struct hang {
    const char *name; /* of the profile, or else of the process */
    int32_t pid;
    size_t process_count;
    struct hang_thread *threads; /* all of them, and holders that have exited */
    size_t thread_count;
    struct thread_list *cycles; /* in each, a thread waits for the next */
    size_t cycle_count;
    size_t moved_on;      /* threads that waited for a lock at the first look only */
    uint64_t watched_ns;  /* from the first look to the last */
    bool goroutines;      /* it is a Go program, whose own locks put no thread to sleep */
    const char *obstacle; /* why some threads could not be traced, or NULL */
    struct pool *pool;
};

void hang_free(struct hang *hang);

#endif
