/*
 * Sleeps on a condition variable, a semaphore or a futex, and who ends them.
 *
 * The same calls serve a lock and an idle pool of threads. What differs is the traffic. The thread
 * that wakes a lock's waiter has waited there itself, and the waiter later wakes the next one. A
 * pool is woken by an outsider, which never waits there.
 *
 * Some locks give each waiter a word of its own. Their waiters share only the place in the code,
 * and wake one another in a circle: nobody comes from outside, and nobody answers its own waker, as
 * a worker does that has finished a job.
 *
 * This file records those facts as figures, and tools/segment/classes.c judges them.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_WAKES_H
#define SPINSHIM_INTERPOSE_RECORD_WAKES_H

#include "interpose/record/wait.h"

struct sleep {
    struct wait wait;
    uint64_t ended_ns;   /* 0 until it has been stopped */
    uint16_t broadcasts; /* the word's count when it began */
    uint16_t place;
    uint16_t breaks; /* the place's count when it began */
    bool looks_held;
    bool is_followed; /* false if a host has recognised a lock, so that nothing is in doubt */
};

enum sleep_ending {
    SLEEP_WOKEN,
    SLEEP_TIMED_OUT,
    SLEEP_CUT_SHORT /* by a signal or an error, or because the word had changed already */
};

/* `looks_held`: a futex's word has a value that locks use to say that they are taken. */
void sleep_begin(struct sleep *sleep, const struct origin *origin, bool looks_held);
void sleep_end(struct sleep *sleep, uint64_t sleeps, enum sleep_ending ending);

/* Before sleep_end(), for a sleep whose thread has another wait to make before it can return. */
void sleep_stop(struct sleep *sleep, uint64_t sleeps, enum sleep_ending ending);

/* For a thread that took the word without having to sleep. */
void wakes_note_taker(const volatile void *word);

/*
 * For a thread that is about to try for a semaphore. One that has just posted it is a holder coming
 * back for more, so that post no longer counts as an outsider's.
 */
void wakes_note_attempt(const volatile void *word);

/* Goes before the wake itself. It never reads the word, which may have been freed. */
void wakes_note(enum lock_kind kind, const volatile void *word, bool wakes_all);

/* Whether the calling thread has lately taken the word, or waited on it. */
bool wakes_is_fellow(const volatile void *word);

/* Whether the calling thread has lately waited on the word and then woken it, as a lock's user
 * does. */
bool wakes_has_relayed(const volatile void *word);

#endif
