/* The evidence behind a `struct hang`: each thread, as several looks in a row found it. */
#ifndef SPINSHIM_TOOLS_WHY_LOOKS_H
#define SPINSHIM_TOOLS_WHY_LOOKS_H

#include "tools/proc/futexes.h"
#include "tools/proc/peers.h"
#include "tools/segment/snapshot.h"
#include "tools/segment/steps.h"
#include "tools/stacks/space.h"

enum wait_source {
    WAIT_FOUND_NOWHERE,
    WAIT_FOUND_IN_SLOT,
    WAIT_FOUND_IN_KERNEL,
    WAIT_FOUND_IN_STACK,
    WAIT_FOUND_AT_PEERS
};

struct sighting {
    struct task_status status;
    struct task_call call;
    enum wait_source source;
    enum lock_kind kind;
    struct futex_sleep sleep;
    const struct wait_copy *slot_wait; /* valid until the next look */
    uint64_t started_ns;               /* if it is from a slot */
    struct ids holders;                /* as this command numbers them */
    bool holders_noted;
    struct peers peers;
    uint64_t cpu_ns; /* only of a thread that is awake and seems to wait for itself; else 0 */
};

struct watched {
    int32_t pid;
    int32_t thread;
    size_t process; /* its index in the looks' `pids` */
    bool foreign;
    struct space *space; /* NULL if it is not needed or cannot be read */
    struct sighting now;
    struct task_status first;
    struct task_call last_call; /* in which it was last found asleep */
    uint64_t sp;                /* when its stack was read */
    size_t stack_words;         /* in use above that */
    uint64_t awake_naps;        /* these two are from when its stack was first missed */
    uint64_t awake_cpu_ns;
    unsigned looks;
    bool stack_is_whole;
    bool waited_at_first;
    bool peers_read;   /* it writes, and the other end has read between the looks */
    bool same_wait;    /* one wait has lasted through all the looks */
    bool same_holders; /* each look found it waiting for the same lock, in the same hands */
};

struct looks {
    int segment;               /* or -1 */
    bool slots_only;           /* leave out the threads that have no wait in their slots */
    struct snapshot *snapshot; /* of the latest look */
    struct ids pids;           /* grows when a wait leads to another process */
    struct ids own; /* those that are not foreign: a pipe or a socket leads to another program */
    struct census *census;
    struct watched *threads; /* in the order of their ids, between looks */
    size_t count;
    unsigned taken;
    int32_t refused; /* a process that we may not trace, or 0 */
    struct spaces spaces;
    struct pool *pool;
};

void looks_add_process(struct looks *looks, int32_t pid, bool own);
void looks_take(struct looks *looks);
void looks_free(struct looks *looks);

/* NULL if no look has found it. */
struct watched *looks_find(const struct looks *looks, int32_t thread);

/* Whether it has stayed in its wait, or keeps returning to it, as under a stream of signals. */
bool watched_is_stuck(const struct looks *looks, const struct watched *thread);

bool watched_joins(const struct looks *looks, const struct watched *thread);

/* The futex word that it sleeps on, or 0. */
uint64_t watched_word(const struct watched *thread);

/* Whether more looks could make a difference. */
bool looks_are_enough(const struct looks *looks);

#endif
