/* A PostgreSQL extension that makes contention to order. spinshim_test.sql declares it. */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/relation.h"
#include "access/xlog.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "utils/timestamp.h"
#if PG_VERSION_NUM >= 140000
#include "utils/wait_event.h"
#endif

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(pound_spinlock);
PG_FUNCTION_INFO_V1(stick_on_spinlock);
PG_FUNCTION_INFO_V1(hold_spinlock);
PG_FUNCTION_INFO_V1(spinlock_is_held);
PG_FUNCTION_INFO_V1(count_under_spinlock);
PG_FUNCTION_INFO_V1(hold_lwlock);
PG_FUNCTION_INFO_V1(hog_lwlock);
PG_FUNCTION_INFO_V1(hold_many_lwlocks);
PG_FUNCTION_INFO_V1(take_lwlock);
PG_FUNCTION_INFO_V1(fail_holding_lwlock);
PG_FUNCTION_INFO_V1(count_under_lwlock);
PG_FUNCTION_INFO_V1(hold_buffer);
PG_FUNCTION_INFO_V1(lock_manager_offset);
PG_FUNCTION_INFO_V1(sleep_as_extension);
PG_FUNCTION_INFO_V1(wake_sleeper);
PG_FUNCTION_INFO_V1(use_named_lwlock);

enum {
    MICROSECONDS_PER_MILLISECOND = 1000,
    LONGEST_HOLD_MS = 60000,
    OWN_LOCKS_MAX = 256 /* more than the server lets a process hold */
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

/*
 * Makes the file "held" in the data directory, and stays until the test removes it. A query could
 * not say when to let go, since some locks stop every query.
 */
static void stay(void)
{
    (void)close(open("held", O_WRONLY | O_CREAT, S_IRUSR));
    for (int left = LONGEST_HOLD_MS; left > 0 && access("held", F_OK) == 0; left--)
        pg_usleep(MICROSECONDS_PER_MILLISECOND);
}

static LWLock *main_lock(FunctionCallInfo fcinfo)
{
    return &MainLWLockArray[PG_GETARG_INT32(0)].lock;
}

Datum hold_lwlock(PG_FUNCTION_ARGS)
{
    LWLock *lock = main_lock(fcinfo);
    LWLockAcquire(lock, PG_GETARG_BOOL(1) ? LW_EXCLUSIVE : LW_SHARED);
    stay();
    LWLockRelease(lock);
    PG_RETURN_VOID();
}

Datum hog_lwlock(PG_FUNCTION_ARGS)
{
    LWLock *lock = main_lock(fcinfo);
    LWLockAcquire(lock, LW_EXCLUSIVE);
    pg_usleep((long)PG_GETARG_INT32(1) * MICROSECONDS_PER_MILLISECOND);
    LWLockRelease(lock);
    PG_RETURN_VOID();
}

/* Takes locks of its own, and then one of the server's. It lets go of its own oldest first. */
Datum hold_many_lwlocks(PG_FUNCTION_ARGS)
{
    static LWLock own[OWN_LOCKS_MAX];
    const int count = Min(PG_GETARG_INT32(1), OWN_LOCKS_MAX);
    for (int i = 0; i < count; i++) {
        LWLockInitialize(&own[i], main_lock(fcinfo)->tranche);
        LWLockAcquire(&own[i], LW_SHARED);
    }
    LWLockAcquire(main_lock(fcinfo), LW_EXCLUSIVE);
    for (int i = 0; i < count; i++)
        LWLockRelease(&own[i]);
    stay();
    LWLockRelease(main_lock(fcinfo));
    PG_RETURN_VOID();
}

/* Returns the microseconds that it waited. */
Datum take_lwlock(PG_FUNCTION_ARGS)
{
    LWLock *lock = main_lock(fcinfo);
    const TimestampTz start = GetCurrentTimestamp();
    LWLockAcquire(lock, PG_GETARG_BOOL(1) ? LW_EXCLUSIVE : LW_SHARED);
    const TimestampTz end = GetCurrentTimestamp();
    LWLockRelease(lock);
    PG_RETURN_INT64(end - start);
}

Datum fail_holding_lwlock(PG_FUNCTION_ARGS)
{
    LWLockAcquire(main_lock(fcinfo), LW_EXCLUSIVE);
    elog(ERROR, "failing on purpose");
}

Datum count_under_lwlock(PG_FUNCTION_ARGS)
{
    LWLock *lock = main_lock(fcinfo);
    struct shared_counter *counter = shared_counter();
    for (int32 left = PG_GETARG_INT32(1); left > 0; left--) {
        LWLockAcquire(lock, LW_EXCLUSIVE);
        counter->value = counter->value + 1;
        LWLockRelease(lock);
        LWLockAcquire(lock, LW_SHARED);
        const int64 seen = counter->value;
        if (seen != counter->value)
            elog(ERROR, "a writer got in beside a reader");
        LWLockRelease(lock);
    }
    PG_RETURN_INT64(counter->value);
}

Datum hold_buffer(PG_FUNCTION_ARGS)
{
    Relation relation = relation_open(PG_GETARG_OID(0), AccessShareLock);
    const Buffer buffer = ReadBuffer(relation, (BlockNumber)PG_GETARG_INT32(1));
    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    stay();
    UnlockReleaseBuffer(buffer);
    relation_close(relation, AccessShareLock);
    PG_RETURN_VOID();
}

/* The first call makes the lock. Before version 19 only its maker knows the name. */
Datum use_named_lwlock(PG_FUNCTION_ARGS)
{
    bool found = false;
    LWLock *lock = ShmemInitStruct("spinshim_test lock", sizeof *lock, &found);
#if PG_VERSION_NUM >= 190000
    if (!found)
        LWLockInitialize(lock, LWLockNewTrancheId("test tranche"));
#else
    if (!found)
        LWLockInitialize(lock, LWLockNewTrancheId());
#endif
    LWLockAcquire(lock, LW_EXCLUSIVE);
    if (PG_GETARG_BOOL(0))
        stay();
    LWLockRelease(lock);
    PG_RETURN_VOID();
}

Datum lock_manager_offset(PG_FUNCTION_ARGS)
{
    (void)fcinfo;
    PG_RETURN_INT32(LOCK_MANAGER_LWLOCK_OFFSET);
}

/* Sleeps the way the server's LWLocks do, but under an extension's event, or for -1 none. */
Datum sleep_as_extension(PG_FUNCTION_ARGS)
{
    if (PG_GETARG_INT32(0) >= 0)
        pgstat_report_wait_start(PG_WAIT_EXTENSION | (uint32)PG_GETARG_INT32(0));
    PGSemaphoreLock(MyProc->sem);
    pgstat_report_wait_end();
    PG_RETURN_VOID();
}

Datum wake_sleeper(PG_FUNCTION_ARGS)
{
    PGSemaphoreUnlock(BackendPidGetProc(PG_GETARG_INT32(0))->sem);
    PG_RETURN_VOID();
}
