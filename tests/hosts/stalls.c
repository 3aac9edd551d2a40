/*
 * Plants stalls between named threads, and prints when each began and ended by its own clock.
 * Each argument is a step: "stall:MS", "flood:ROUNDS", "idle:WAITS", "retry:WAITS", "hand-over:MS",
 * or "pause" until a line comes.
 */
#include <inttypes.h>
#include <time.h>

#include "tests/hosts/staged_wait.h"

enum {
    CROWD = 32
};

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t counter_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned idle_waits;
static int64_t began_us;
static int64_t ended_us;

static int64_t now_us(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static REAL_FUNCTION void post_entry(void *lock)
{
    (void)pthread_setname_np(pthread_self(), "teller \"1\"");
    began_us = now_us();
    (void)pthread_mutex_lock(lock);
    ended_us = now_us();
    (void)pthread_mutex_unlock(lock);
}

static REAL_FUNCTION void count_visit(void *lock)
{
    (void)pthread_setname_np(pthread_self(), "clerk");
    (void)pthread_mutex_lock(lock);
    (void)pthread_mutex_unlock(lock);
}

static REAL_FUNCTION void *await_work(void *unused)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t work = PTHREAD_COND_INITIALIZER;
    (void)pthread_setname_np(pthread_self(), "sleeper");
    (void)pthread_mutex_lock(&mutex);
    for (unsigned i = 0; i < idle_waits; i++) {
        int64_t until_us = now_us() + 2000;
        (void)pthread_cond_timedwait(
            &work, &mutex, &(struct timespec){until_us / 1000000, until_us % 1000000 * 1000});
    }
    (void)pthread_mutex_unlock(&mutex);
    return unused;
}

static void stall(unsigned milliseconds)
{
    struct staged_waiter waiter = {.take = post_entry, .lock = &ledger_lock};
    (void)pthread_mutex_lock(&ledger_lock);
    staged_start(&waiter, 0);
    int64_t asleep_us = now_us();
    (void)usleep(milliseconds * 1000);
    int64_t released_us = now_us();
    (void)pthread_mutex_unlock(&ledger_lock);
    (void)pthread_join(waiter.thread, NULL);
    printf("{\"thread\": %d, \"holder\": %d, \"began\": %" PRId64 ", \"asleep\": %" PRId64
           ", \"released\": %" PRId64 ", \"ended\": %" PRId64 "}\n",
           (int)waiter.id, (int)gettid(), began_us, asleep_us, released_us, ended_us);
    (void)fflush(stdout);
}

static unsigned keep_ms;
static _Atomic int kept;

static REAL_FUNCTION void keep(void *lock)
{
    (void)pthread_mutex_lock(lock);
    kept = 1;
    (void)usleep(keep_ms * 1000);
    (void)pthread_mutex_unlock(lock);
}

/* The teller finds the lock in our hands, but then waits for the keeper, who was in line first. */
static void hand_over(unsigned milliseconds)
{
    struct staged_waiter keeper = {.take = keep, .lock = &ledger_lock};
    struct staged_waiter teller = {.take = post_entry, .lock = &ledger_lock};
    keep_ms = milliseconds;
    (void)pthread_mutex_lock(&ledger_lock);
    staged_start(&keeper, 10);
    staged_start(&teller, 0);
    (void)pthread_mutex_unlock(&ledger_lock);
    while (!kept)
        (void)usleep(100);
    count_visit(&ledger_lock);
    (void)pthread_join(keeper.thread, NULL);
    (void)pthread_join(teller.thread, NULL);
    printf("{\"holder\": %d}\n", (int)keeper.id);
}

/* For two locks in turn, since timed waits for one lock are joined. */
static REAL_FUNCTION void retry(unsigned waits)
{
    while (waits-- > 0) {
        pthread_mutex_t *lock = waits % 2 ? &counter_lock : &ledger_lock;
        int64_t until_us = now_us() + 50000;
        (void)pthread_mutex_lock(lock);
        (void)pthread_mutex_timedlock(
            lock, &(struct timespec){until_us / 1000000, until_us % 1000000 * 1000});
        (void)pthread_mutex_unlock(lock);
    }
}

static void flood(unsigned rounds)
{
    struct staged_waiter waiters[CROWD];
    while (rounds-- > 0) {
        (void)pthread_mutex_lock(&counter_lock);
        for (unsigned i = 0; i < CROWD; i++) {
            waiters[i] = (struct staged_waiter){.take = count_visit, .lock = &counter_lock};
            if (pthread_create(&waiters[i].thread, NULL, staged_waiter_main, &waiters[i]) != 0)
                abort();
        }
        for (unsigned i = 0; i < CROWD; i++) {
            pid_t id;
            while (!(id = __atomic_load_n(&waiters[i].id, __ATOMIC_ACQUIRE)) ||
                   !staged_is_asleep(id))
                (void)usleep(100);
        }
        (void)usleep(1500);
        (void)pthread_mutex_unlock(&counter_lock);
        for (unsigned i = 0; i < CROWD; i++)
            (void)pthread_join(waiters[i].thread, NULL);
    }
}

static void idle(unsigned waits)
{
    pthread_t threads[CROWD];
    idle_waits = waits;
    for (unsigned i = 0; i < CROWD; i++) {
        if (pthread_create(&threads[i], NULL, await_work, NULL) != 0)
            abort();
    }
    for (unsigned i = 0; i < CROWD; i++)
        (void)pthread_join(threads[i], NULL);
}

int main(int count, char **steps)
{
    for (int i = 1; i < count; i++) {
        const char *colon = strchr(steps[i], ':');
        unsigned number = colon ? (unsigned)strtoul(colon + 1, NULL, 10) : 0;
        if (!colon)
            (void)getchar();
        else if (steps[i][0] == 's')
            stall(number);
        else if (steps[i][0] == 'h')
            hand_over(number);
        else if (steps[i][0] == 'r')
            retry(number);
        else
            (steps[i][0] == 'f' ? flood : idle)(number);
    }
    return 0;
}
