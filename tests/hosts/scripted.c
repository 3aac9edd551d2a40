/*
 * Waits as it is told: by each argument, or by each line of stdin if there is none. A step is
 * NAME:COUNT:MILLISECONDS. After each it prints a line with a pid.
 */
#include <semaphore.h>
#include <signal.h>
#include <time.h>

#include "tests/hosts/staged_wait.h"

enum {
    STRIPES = 4,
    HEAP_LOCKS = 4096
};

pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t stuck_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t stripes[STRIPES];
static sem_t never_posted;

/* The tests find these lines by their comments. */
static REAL_FUNCTION void flush_table(void *lock)
{
    pthread_mutex_lock(lock); /* flush_table waits */
    pthread_mutex_unlock(lock);
}

static inline __attribute__((always_inline)) void inlined_helper(void *lock)
{
    pthread_mutex_lock(lock); /* inlined_helper waits */
    pthread_mutex_unlock(lock);
}

static REAL_FUNCTION void outer_function(void *lock)
{
    inlined_helper(lock); /* outer_function calls */
}

static REAL_FUNCTION void touch_entry(void *lock)
{
    if (pthread_mutex_lock(lock) != 0 || pthread_mutex_unlock(lock) != 0)
        abort();
}

static REAL_FUNCTION void hold_slowly(void (*take)(void *), pthread_mutex_t *lock,
                                      unsigned milliseconds)
{
    struct staged_waiter waiter = {.take = take, .lock = lock};
    pthread_mutex_lock(lock);
    staged_start(&waiter, milliseconds);
    pthread_mutex_unlock(lock);
    pthread_join(waiter.thread, NULL);
}

static REAL_FUNCTION void await_work(unsigned milliseconds)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += milliseconds * 1000000L;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    (void)sem_timedwait(&never_posted, &until);
}

static void hang(unsigned milliseconds)
{
    static struct staged_waiter waiter = {.take = flush_table, .lock = &stuck_lock};
    pthread_mutex_lock(&stuck_lock);
    staged_start(&waiter, milliseconds);
}

static void acknowledge(void)
{
    printf("%d\n", getpid());
    (void)fflush(stdout);
}

static void *leave(void *unused)
{
    (void)unused;
    exit(0);
}

static void exit_from_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, leave, NULL) == 0)
        pthread_join(thread, NULL);
    abort();
}

/* The child takes the later steps, from well after its parent's exit. */
static void become_daemon(unsigned milliseconds)
{
    pid_t parent = getpid();
    if (fork() != 0)
        exit(0);
    while (getppid() == parent)
        usleep(1000);
    usleep(milliseconds * 1000);
}

static void wait_once(const char *name, unsigned round, unsigned milliseconds)
{
    static pthread_mutex_t *heap;
    if (!heap && !(heap = calloc(HEAP_LOCKS, sizeof(pthread_mutex_t))))
        abort();
    if (strcmp(name, "flush") == 0)
        hold_slowly(flush_table, &table_lock, milliseconds);
    else if (strcmp(name, "inlined") == 0)
        hold_slowly(outer_function, &table_lock, milliseconds);
    else if (strcmp(name, "stripe") == 0)
        hold_slowly(touch_entry, &stripes[round % STRIPES], milliseconds);
    else if (strcmp(name, "heap") == 0)
        hold_slowly(touch_entry, &heap[round % HEAP_LOCKS], milliseconds);
    else if (strcmp(name, "idle") == 0)
        await_work(milliseconds);
    else if (strcmp(name, "hang") == 0)
        hang(milliseconds);
    else if (strcmp(name, "daemon") == 0)
        become_daemon(milliseconds);
    else if (strcmp(name, "exit") == 0)
        exit_from_thread();
    else if (strcmp(name, "die") == 0)
        (void)raise(SIGKILL);
    else
        abort();
}

static void step(char *text)
{
    const char *name = strsep(&text, ":");
    unsigned count = (unsigned)strtoul(text, &text, 10);
    unsigned milliseconds = (unsigned)strtoul(text + 1, NULL, 10);
    if (strcmp(name, "fork") == 0) {
        if (fork() != 0)
            return;
        hang(milliseconds);
        acknowledge();
        pause();
    }
    for (unsigned round = 0; round < count; round++)
        wait_once(name, round, milliseconds);
    acknowledge();
}

int main(int count, char **words)
{
    char line[80];
    sem_init(&never_posted, 0, 0);
    for (int i = 1; i < count; i++)
        step(words[i]);
    while (count == 1 && fgets(line, sizeof line, stdin))
        step(line);
    return 0;
}
