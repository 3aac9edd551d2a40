/*
 * relock signal|time_out|cancel normal|recursive|errorcheck: a condition wait ends while another
 * thread holds its mutex. It prints the time from that ending to the release.
 */
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

enum {
    SECOND = 1000000000,
    TIME_OUT_NS = 300000000,
    HOLD_US = 400000
};

static pthread_mutex_t queue_lock;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool waits, times_out;
static int64_t deadline_ns;

static int64_t now(void)
{
    struct timespec time;
    (void)clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* This fails for the two checked types unless the thread has become the owner again. */
static void unlock(void *unused)
{
    (void)unused;
    if (pthread_mutex_unlock(&queue_lock) != 0)
        abort();
}

static APART void *consume(void *unused)
{
    pthread_mutex_lock(&queue_lock);
    pthread_cleanup_push(unlock, NULL);
    waits = true;
    deadline_ns = now() + TIME_OUT_NS;
    const struct timespec deadline = {deadline_ns / SECOND, deadline_ns % SECOND};
    if (times_out ? pthread_cond_timedwait(&changed, &queue_lock, &deadline) != ETIMEDOUT
                  : pthread_cond_wait(&changed, &queue_lock) != 0)
        abort();
    pthread_cleanup_pop(true);
    return unused;
}

static APART void produce(pthread_t consumer, const char *ending)
{
    do {
        (void)usleep(20000);
        pthread_mutex_lock(&queue_lock);
    } while (!waits && pthread_mutex_unlock(&queue_lock) == 0);
    const int64_t ended_ns = times_out ? deadline_ns : now();
    if (strcmp(ending, "signal") == 0)
        pthread_cond_signal(&changed);
    if (strcmp(ending, "cancel") == 0)
        pthread_cancel(consumer);
    (void)usleep(HOLD_US + (times_out ? TIME_OUT_NS / 1000 : 0));
    const int64_t released_ns = now();
    pthread_mutex_unlock(&queue_lock);
    printf("%lld\n", (long long)(released_ns - ended_ns));
}

int main(int argc, char **argv)
{
    pthread_mutexattr_t attributes;
    pthread_t consumer;
    if (argc != 3)
        return 2;
    times_out = strcmp(argv[1], "time_out") == 0;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, argv[2][0] == 'r'   ? PTHREAD_MUTEX_RECURSIVE
                                           : argv[2][0] == 'e' ? PTHREAD_MUTEX_ERRORCHECK
                                                               : PTHREAD_MUTEX_NORMAL);
    pthread_mutex_init(&queue_lock, &attributes);
    if (pthread_create(&consumer, NULL, consume, NULL) != 0)
        return 1;
    produce(consumer, argv[1]);
    return pthread_join(consumer, NULL) || pthread_mutex_destroy(&queue_lock);
}
