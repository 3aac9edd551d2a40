/* A plugin whose threads take turns at a mutex, and add up how long they waited. */
#include <pthread.h>
#include <stdint.h>
#include <time.h>
#include <unistd.h>

void *plugin_work(void *waited_ns);

static pthread_mutex_t plugin_lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t now(void)
{
    struct timespec time;
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

void *plugin_work(void *waited_ns)
{
    for (int i = 0; i < 25; i++) {
        const uint64_t started = now();
        pthread_mutex_lock(&plugin_lock);
        *(uint64_t *)waited_ns += now() - started;
        usleep(3000);
        pthread_mutex_unlock(&plugin_lock);
        usleep(500);
    }
    return NULL;
}
