/*
 * Makes waits to order, for the tests of what shows them. It answers each line with "done".
 *
 *     wait SITE COUNT MICROSECONDS   that many waits at site 0 to 4, each at least that long
 *     churn                          short waits at sites 0 to 3, from now on
 *     hang                           a wait that never ends
 *     idle                           a semaphore wait of 200 ms
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t stuck_lock = PTHREAD_MUTEX_INITIALIZER;
/* The tests overwrite the long names in a copy of this program. */
static pthread_mutex_t lock_name_to_overwrite_with_any_text_at_all = PTHREAD_MUTEX_INITIALIZER;

/* Each body differs, or the compiler would fold the functions into one. */
#define SITE(name)                                                    \
    __attribute__((noinline)) static void name(pthread_mutex_t *lock) \
    {                                                                 \
        static volatile int visits;                                   \
        pthread_mutex_lock(lock);                                     \
        visits++;                                                     \
        pthread_mutex_unlock(lock);                                   \
    }
SITE(read_row)
SITE(write_row)
SITE(flush_table)
SITE(count_rows)
SITE(function_name_to_overwrite_with_any_text_at_all)
SITE(get_stuck)

static const struct site {
    void (*function)(pthread_mutex_t *);
    pthread_mutex_t *lock;
} sites[] = {
    {read_row, &table_lock},
    {write_row, &table_lock},
    {flush_table, &table_lock},
    {count_rows, &table_lock},
    {function_name_to_overwrite_with_any_text_at_all, &lock_name_to_overwrite_with_any_text_at_all},
    {get_stuck, &stuck_lock}};

static void *serve_request(void *argument)
{
    const struct site *site = argument;
    site->function(site->lock);
    return NULL;
}

/* Returns holding the lock, with a thread asleep on it: glibc's word is 2 then. */
static pthread_t block_a_thread(const struct site *site)
{
    pthread_t thread;
    pthread_mutex_lock(site->lock);
    if (pthread_create(&thread, NULL, serve_request, (void *)site) != 0)
        abort();
    while (__atomic_load_n(&site->lock->__data.__lock, __ATOMIC_RELAXED) != 2)
        usleep(50);
    return thread;
}

static void plant_wait(const struct site *site, unsigned long microseconds)
{
    pthread_t thread = block_a_thread(site);
    usleep((useconds_t)microseconds);
    pthread_mutex_unlock(site->lock);
    pthread_join(thread, NULL);
}

static void *churn(void *unused)
{
    /* Site 0 waits longest and least often, so that the two orders differ. */
    static const unsigned long script[][2] = {{0, 40000}, {1, 500}, {1, 500}, {1, 500}, {1, 500},
                                              {1, 500},   {2, 900}, {2, 900}, {3, 100}};
    for (size_t i = 0;; i = (i + 1) % (sizeof script / sizeof *script))
        plant_wait(&sites[script[i][0]], script[i][1]);
    return unused;
}

static void idle(void)
{
    sem_t semaphore;
    struct timespec end;
    sem_init(&semaphore, 0, 0);
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += 200000000;
    end.tv_sec += end.tv_nsec / 1000000000;
    end.tv_nsec %= 1000000000;
    sem_timedwait(&semaphore, &end);
}

int main(void)
{
    char line[80];
    while (fgets(line, sizeof line, stdin)) {
        pthread_t thread;
        char *rest = line + strlen("wait");
        if (strcmp(line, "churn\n") == 0) {
            pthread_create(&thread, NULL, churn, NULL);
        } else if (strcmp(line, "hang\n") == 0) {
            block_a_thread(&sites[5]);
        } else if (strcmp(line, "idle\n") == 0) {
            idle();
        } else {
            const struct site *site = &sites[strtoul(rest, &rest, 10)];
            unsigned long count = strtoul(rest, &rest, 10);
            for (unsigned long length = strtoul(rest, NULL, 10); count > 0; count--)
                plant_wait(site, length);
        }
        puts("done");
        fflush(stdout);
    }
    return 0;
}
