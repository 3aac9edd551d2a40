/* Waits in s_lock twice: with its own place as the arguments, and with an inline function's. */
#include "bench/postgres_shape.h"
#include "tests/hosts/staged_wait.h"

static REAL_FUNCTION void through_macro(void *lock)
{
    (void)s_lock(lock, "src/backend/xlog.c", 3490, "NamedByArguments");
    SpinLockRelease(lock);
}

static REAL_FUNCTION void through_function(void *lock)
{
    (void)s_lock(lock, "../include/storage/spin.h", 58, "SpinLockAcquire"); /* real caller */
    SpinLockRelease(lock);
}

static void hold(void (*take)(void *))
{
    static slock_t lock;
    struct staged_waiter waiter = {.take = take, .lock = &lock};
    SpinLockAcquire(&lock);
    staged_start(&waiter, 1);
    SpinLockRelease(&lock);
    pthread_join(waiter.thread, NULL);
}

int main(void)
{
    hold(through_macro);
    hold(through_function);
    return 0;
}
