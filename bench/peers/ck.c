/* Concurrency Kit's swap lock with back-off, and two of its FIFO locks. None of them sleeps. */
#include <ck_spinlock.h>

#include "bench/workload.h"

static bool prepare_backoff(void *lock, bool between_processes)
{
    (void)between_processes;
    ck_spinlock_fas_init(lock);
    return true;
}

WORKLOAD_INLINE void lock_backoff(void *lock)
{
    ck_spinlock_fas_lock_eb(lock);
}

WORKLOAD_INLINE void unlock_backoff(void *lock)
{
    ck_spinlock_fas_unlock(lock);
}

static void run_backoff(struct worker *worker)
{
    workload_run(worker, lock_backoff, unlock_backoff, NULL);
}

static bool prepare_ticket(void *lock, bool between_processes)
{
    (void)between_processes;
    ck_spinlock_ticket_init(lock);
    return true;
}

WORKLOAD_INLINE void lock_ticket(void *lock)
{
    ck_spinlock_ticket_lock(lock);
}

WORKLOAD_INLINE void unlock_ticket(void *lock)
{
    ck_spinlock_ticket_unlock(lock);
}

static void run_ticket(struct worker *worker)
{
    workload_run(worker, lock_ticket, unlock_ticket, NULL);
}

static alignas(APART) _Thread_local struct ck_spinlock_mcs node;

static bool prepare_mcs(void *lock, bool between_processes)
{
    ck_spinlock_mcs_init(lock);
    return !between_processes;
}

WORKLOAD_INLINE void lock_mcs(void *lock)
{
    ck_spinlock_mcs_lock(lock, &node);
}

WORKLOAD_INLINE void unlock_mcs(void *lock)
{
    ck_spinlock_mcs_unlock(lock, &node);
}

static void run_mcs(struct worker *worker)
{
    workload_run(worker, lock_mcs, unlock_mcs, NULL);
}

const struct lock_driver lock_drivers[] = {
    {"ck-backoff", prepare_backoff, run_backoff},
    {"ck-ticket", prepare_ticket, run_ticket},
    {"ck-mcs", prepare_mcs, run_mcs},
    {NULL, NULL, NULL},
};
