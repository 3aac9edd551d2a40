/* A library to load and unload, with a wait of its own. */
#include <pthread.h>
#include <time.h>

int wait_in_plugin(void);

int wait_in_plugin(void)
{
    static pthread_mutex_t plugin_lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_t *on_stack = &(pthread_mutex_t){0};
    int timeouts = 0;
    for (pthread_mutex_t **lock = (pthread_mutex_t *[]){&plugin_lock, on_stack, NULL}; *lock;
         lock++) {
        struct timespec end;
        pthread_mutex_lock(*lock);
        clock_gettime(CLOCK_REALTIME, &end);
        end.tv_nsec += end.tv_nsec < 999000000 ? 20000 : 0;
        timeouts += pthread_mutex_timedlock(*lock, &end) != 0;
        pthread_mutex_unlock(*lock);
    }
    return timeouts;
}
