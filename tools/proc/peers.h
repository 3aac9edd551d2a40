/* The processes that a system call waits for: children, a channel's other end, a file's lockers. */
#ifndef SPINSHIM_TOOLS_PROC_PEERS_H
#define SPINSHIM_TOOLS_PROC_PEERS_H

#include "tools/proc/tasks.h"

enum peer_wait {
    PEERS_NONE,
    PEERS_CHILD,
    PEERS_PIPE_READ,
    PEERS_PIPE_WRITE,
    PEERS_SOCKET_READ,
    PEERS_SOCKET_WRITE,
    PEERS_FILE_LOCK
};

struct peers {
    enum peer_wait wait;
    struct ids pids; /* any of them can end the wait; empty only for a lock on a file */
    int descriptor;
    bool timed;
    bool own_end;     /* the waiter's process is one too, and is listed only if it is the last */
    bool younger;     /* all were started after the waiter's process */
    bool left_behind; /* and none descends from it or from its parent any more */
    bool measured;    /* for a write: `progress` changes whenever the other end reads */
    uint64_t progress;
};

/* All processes and their descriptors, read when first needed. It starts as NULL. */
struct census;
void census_free(struct census *census);

struct peers peers_find(struct census **census, int32_t thread, int32_t pid,
                        const struct task_call *call);

#endif
