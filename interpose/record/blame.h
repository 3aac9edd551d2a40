/*
 * Who makes others wait. One rule serves every kind of lock:
 *
 *     A release that finds waiters is charged with all that they have waited since the lock was
 *     last released. The part of it that a woken waiter needed to get going is charged to nobody.
 *
 * So a long hold pays for the whole queue that it builds, and the innocent holders that then wake
 * that queue pay only for their own turns. An uncontended release does nothing.
 *
 * Some locks give each waiter a word of its own, so that the queue has no common meter (meter.h).
 * There a woken thread inherits the list of turns that it waited through. When it wakes the next,
 * it charges the time before its own wake-up to those turns.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_BLAME_H
#define SPINSHIM_INTERPOSE_RECORD_BLAME_H

#include "interpose/record/meter.h"
#include "interpose/record/origin.h"

void blame_start(void);

/* A wait's place on its lock's meter. */
struct queuing {
    struct meter *meter; /* NULL if it has none */
    uint64_t key;
    bool shared;
    uint32_t holder; /* after blame_depart(), the last that was charged during the wait; or 0 */
    ref_t holder_record;
};

/* For a wait that the thread's slot shows already. It may make system calls. */
void blame_arrive(struct queuing *queuing, const struct origin *origin, const struct record *record,
                  uint64_t now);

/* `served`: it was woken or got the lock. This stays out of the kernel. */
void blame_depart(struct queuing *queuing, struct record *record, uint64_t arrived_ns, bool served,
                  uint64_t now);

/* For a sleeper that is woken, and has to go on waiting. */
void blame_note_wake(const volatile void *lock);

/* In place of blame_depart(), for a wait that its thread has jumped out of. */
void blame_abandon(const volatile void *lock);

/* Goes before the wake. It stays out of the kernel, and never reads the lock. */
struct debt blame_release(const volatile void *lock, enum queue queue);

/*
 * Charges a debt, which must not be 0, to the calling thread. `origin` has the kind, the caller and
 * the lock, and the lock is named as its waiters name it unless `origin` has a context. This may
 * make system calls. `inherits`: the word may be the sleeper's own.
 */
void blame_charge(const struct debt *debt, struct origin *origin, bool inherits);

/* The same for a lock whose waiters share its word. The debt may be 0. */
void blame_caller(const struct debt *debt, enum lock_kind kind, const volatile void *lock,
                  const void *caller);

/* Both steps, for a lock that is free already but whose sleeper has yet to be woken. */
void blame_releaser(enum lock_kind kind, const volatile void *lock, enum queue queue,
                    const void *caller);

/* For a futex call that wakes or moves up to `count` sleepers, all bound for the lock `to`. */
void blame_requeue(const volatile void *from, const volatile void *to, enum queue queue,
                   uint64_t count);

/*
 * With stacks on, the site that took the lock is charged in place of the one that releases it.
 * `callers` is a ticket from callers_keep(), or 0. A `lock` of NULL ends that.
 */
void blame_note_taker(const volatile void *lock, const void *caller, uint32_t callers);

#endif
