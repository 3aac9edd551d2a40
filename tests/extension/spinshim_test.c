/* A PostgreSQL extension that makes spinlock contention to order. spinshim_test.sql declares it. */
#include "postgres.h"

#include "access/xlog.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "storage/spin.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(pound_spinlock);
PG_FUNCTION_INFO_V1(stick_on_spinlock);
PG_FUNCTION_INFO_V1(hold_spinlock);
PG_FUNCTION_INFO_V1(spinlock_is_held);
PG_FUNCTION_INFO_V1(count_under_spinlock);

enum {
    MICROSECONDS_PER_MILLISECOND = 1000
};

struct shared_counter {
    slock_t lock;
    volatile bool held_on_purpose;
    volatile int64 value;
};

/* It is small enough for the server's spare shared memory, so nothing has to be preloaded. */
static struct shared_counter *shared_counter(void)
{
    static struct shared_counter *counter;
    if (counter)
        return counter;
    bool found = false;
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    counter = ShmemInitStruct("spinshim_test", sizeof *counter, &found);
    if (!found) {
        SpinLockInit(&counter->lock);
        counter->held_on_purpose = false;
        counter->value = 0;
    }
    LWLockRelease(AddinShmemInitLock);
    return counter;
}

/* Takes and releases one of the server's own spinlocks, with next to nothing in between. */
Datum pound_spinlock(PG_FUNCTION_ARGS)
{
    for (int32 left = PG_GETARG_INT32(0); left > 0; left--)
        (void)XLogGetLastRemovedSegno();
    PG_RETURN_VOID();
}

/* Waits for a lock that it holds itself, which has to end in the "stuck spinlock" PANIC. */
Datum stick_on_spinlock(PG_FUNCTION_ARGS)
{
    (void)fcinfo;
    slock_t lock;
    SpinLockInit(&lock);
    SpinLockAcquire(&lock);
    SpinLockAcquire(&lock);
    PG_RETURN_VOID();
}

Datum hold_spinlock(PG_FUNCTION_ARGS)
{
    struct shared_counter *counter = shared_counter();
    SpinLockAcquire(&counter->lock);
    counter->held_on_purpose = true;
    pg_usleep((long)PG_GETARG_INT32(0) * MICROSECONDS_PER_MILLISECOND);
    counter->held_on_purpose = false;
    SpinLockRelease(&counter->lock);
    PG_RETURN_VOID();
}

Datum spinlock_is_held(PG_FUNCTION_ARGS)
{
    (void)fcinfo;
    PG_RETURN_BOOL(shared_counter()->held_on_purpose);
}

/* The increment is a separate load and store, so a failure of exclusion loses some. */
Datum count_under_spinlock(PG_FUNCTION_ARGS)
{
    struct shared_counter *counter = shared_counter();
    for (int32 left = PG_GETARG_INT32(0); left > 0; left--) {
        SpinLockAcquire(&counter->lock);
        counter->value = counter->value + 1;
        SpinLockRelease(&counter->lock);
    }
    PG_RETURN_INT64(counter->value);
}
