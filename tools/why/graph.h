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
void thread_list_clear(struct thread_list *list);

enum edge_trait {
    EDGE_BLOCKS = 1,    /* such a wait is trouble in itself; others only if they lead to some */
    EDGE_PROCESSES = 2, /* each holder stands for its process, and any one can end the wait */
    EDGE_INFERRED = 4,  /* nothing records the holders, which are worked out from the stacks */
    EDGE_JOIN = 8,      /* worth showing only where trouble leads to it */
    EDGE_WRITE = 16     /* no trouble while the holders are at work */
};

/* A kind of wait. It reads: "waits <phrase> <lock><link><holders>". */
struct edge {
    const char *kind; /* this and the next are NULL where the lock has a kind of its own */
    const char *phrase;
    const char *link;
    unsigned traits;
};

extern const struct edge lock_edge;

/* Its strings are valid UTF-8, may hold any character, and are NULL if unknown. */
struct hang_thread {
    int32_t pid;
    int32_t thread;
    int32_t inner_id; /* `thread`, as its own pid namespace knows it */
    size_t process;   /* an index, below the hang's `process_count` */
    const char *name;
    enum thread_state state;
    const char *call;          /* the system call that it is in */
    const char *subject;       /* that call's file, pipe or socket */
    uint64_t query_id;         /* PostgreSQL's; 0 if there is none */
    const char *session;       /* what PostgreSQL says of it, in a line that is safe to print */
    const struct frame *stack; /* innermost first */
    size_t depth;
    size_t interrupted;  /* the index of the first frame that a signal has interrupted, or 0 */
    bool struck_in_hook; /* by that signal: the library's frames are not in the stack */
    bool interpreted;    /* its stack ends with Python's or Java's frames */
    bool foreign;  /* of another program, which is shown only as far as a wait leads into it */
    bool involved; /* it waits, or a waiter's lists name it */
    bool in_doubt; /* it sleeps, and may be either idle or blocked */
    bool in_cycle;
    bool stopped;                    /* which a thread that waits can be too */
    const struct frame *acquired_at; /* where it took the lock that others wait for */

    /* The rest is for a thread that waits. One that sleeps idle may have the first two. */
    const char *kind;
    const char *lock;
    const struct edge *edge;
    const char *note;    /* a sentence that says more */
    uint64_t waiting_ns; /* may be UNMEASURED */
    bool timed;          /* the wait has a time-out */
    bool blocked;        /* the wait is trouble in itself */
    bool flowing;        /* it writes, and the other end may well be reading */
    bool worth_telling;  /* though it leads to no trouble */
    bool confirmed;      /* every look found the same holders */
    bool holders_noted;  /* when the wait began, so the lock may have changed hands */
    bool holders_inferred;
    struct thread_list holders; /* empty if they cannot be known */
    struct thread_list likely;  /* then a guess */
    const char *evidence;       /* for the guess */
    bool guess_is_strong;       /* enough to stand for the holder, if that closes a cycle */
};

/* PostgreSQL keeps the holders of these in a table of its own, which only SQL can read. */
bool waits_for_heavyweight_lock(const struct hang_thread *thread);

struct cycle {
    struct thread_list members; /* each waits for the next */
    bool certain;
};

struct hang {
    const char *name; /* of the profile, or else of the process */
    int32_t pid;
    size_t process_count;
    struct hang_thread *threads; /* all of them, and holders that have exited */
    size_t thread_count;
    struct cycle *cycles;
    size_t cycle_count;
    size_t moved_on;          /* threads that waited for a lock at the first look only */
    uint64_t watched_ns;      /* from the first look to the last */
    bool goroutines;          /* it is a Go program, whose own locks put no thread to sleep */
    const char *obstacle;     /* why some threads could not be traced, or NULL */
    const char *tool_problem; /* why an interpreter's frames and locks are missing, or NULL */
    struct pool *pool;
};

/* Makes the thread wait in that way, for no holder yet. */
void thread_set_edge(struct hang_thread *thread, const struct edge *edge);

/* Adds a holder that the lock's own runtime has named. It replaces what was worked out before.
 * With SIZE_MAX the thread waits, but for none of the threads. */
void thread_add_known_holder(struct hang_thread *thread, const char *kind, const char *lock,
                             size_t holder);

/* Finds the cycles, and which threads wait or are involved. The others lose their edges. */
void hang_solve(struct hang *hang);

void hang_free(struct hang *hang);

#endif
