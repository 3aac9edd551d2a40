/*
 * A program with incidents to order. Each line is answered when it is done:
 *   books MS THREADS   close_books() keeps ledger_lock for so long from so many threads
 *   cache MS THREADS   rebuild_cache() does the same with cache_lock
 */
#include "tests/hosts/staged_wait.h"

enum {
    THREADS_MAX = 100
};

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static struct staged_waiter waiters[THREADS_MAX];

static REAL_FUNCTION void serve_customer(void *lock)
{
    (void)pthread_mutex_lock(lock);
    (void)pthread_mutex_unlock(lock);
}

static void gather(pthread_mutex_t *lock, unsigned milliseconds, unsigned threads)
{
    for (unsigned i = 0; i < threads; i++) {
        waiters[i] = (struct staged_waiter){.take = serve_customer, .lock = lock};
        staged_start(&waiters[i], i + 1 < threads ? 0 : milliseconds);
    }
}

static REAL_FUNCTION void close_books(unsigned milliseconds, unsigned threads)
{
    (void)pthread_mutex_lock(&ledger_lock);
    gather(&ledger_lock, milliseconds, threads);
    (void)pthread_mutex_unlock(&ledger_lock);
}

static REAL_FUNCTION void rebuild_cache(unsigned milliseconds, unsigned threads)
{
    (void)pthread_mutex_lock(&cache_lock);
    gather(&cache_lock, milliseconds, threads);
    (void)pthread_mutex_unlock(&cache_lock);
}

int main(void)
{
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        char *rest = strchr(line, ' ');
        const unsigned length = (unsigned)strtoul(rest, &rest, 10);
        const unsigned count = (unsigned)strtoul(rest, NULL, 10);
        (line[0] == 'b' ? close_books : rebuild_cache)(length, count);
        for (unsigned i = 0; i < count; i++)
            (void)pthread_join(waiters[i].thread, NULL);
        (void)puts("done");
        (void)fflush(stdout);
    }
    return 0;
}
