/*
 * Wears a profile out, and ends waits badly. It obeys lines of "ORDER NUMBER", and answers each
 * with how many waits it has finished in all.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/any_lock.h"

#define SITE static __attribute__((noinline, used))
#define FOUR(code) code code code code

enum {
    CHILDREN_MAX = 256,
    FLOODERS = 3,
    /* Four functions, five calls deep, lead to each call site in this many ways. */
    PATHS = 1024
};

static pthread_mutex_t trivial = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t *never_free;
static _Atomic uint64_t finished;
static _Atomic uint64_t serial;
static pid_t children[CHILDREN_MAX];
static unsigned child_count;

/* A lock that is held, and a deadline that has passed, make one wait without a second thread. */
static const struct timespec long_ago;
#define WAIT(mutex) finished += pthread_mutex_timedlock(mutex, &long_ago) != 0;

SITE void sixteen_sites(void)
{
    FOUR(FOUR(WAIT(&trivial)))
}

static void (*const steps[4])(unsigned, unsigned);

#define STEP(name, weight)                                            \
    SITE void name(unsigned path, unsigned depth)                     \
    {                                                                 \
        static volatile unsigned visits;                              \
        if (depth == 0)                                               \
            sixteen_sites();                                          \
        else                                                          \
            steps[path % 4](path / 4, depth - 1);                     \
        visits = visits + (weight); /* so that no two are the same */ \
    }
STEP(north, 1)
STEP(east, 2)
STEP(south, 3)
STEP(west, 4)
static void (*const steps[4])(unsigned, unsigned) = {north, east, south, west};

static void *walk_paths(void *count)
{
    for (uintptr_t i = 0; i < (uintptr_t)count; i += 16) {
        const uint64_t path = serial++;
        steps[path / PATHS % 4](path % PATHS, 5);
    }
    return NULL;
}

static void flood_sites(uint64_t count)
{
    struct worker workers[FLOODERS];
    for (unsigned i = 0; i < FLOODERS; i++)
        workers[i] = worker_start(false, walk_paths, (void *)(uintptr_t)(count / FLOODERS));
    for (unsigned i = 0; i < FLOODERS; i++)
        worker_join(workers[i]);
}

SITE void flood_names(uint64_t count)
{
    char name[24];
    for (uint64_t i = 0; i < count; i++) {
        (void)snprintf(name, sizeof name, "job %" PRIu64, serial++);
        REQUIRE(prctl(PR_SET_NAME, name) == 0);
        WAIT(&trivial)
    }
}

SITE void wait_at_a_crowded_site(pthread_mutex_t *mutex, uint64_t ms)
{
    struct timespec deadline = long_ago;
    if (ms > 0) {
        REQUIRE(clock_gettime(CLOCK_REALTIME, &deadline) == 0);
        const uint64_t ns = (uint64_t)deadline.tv_nsec + ms * 1000000;
        deadline =
            (struct timespec){deadline.tv_sec + (time_t)(ns / 1000000000), (long)(ns % 1000000000)};
    }
    finished += pthread_mutex_timedlock(mutex, &deadline) != 0;
}

/* The last few waits are long ones for `ledger`, along the same path as all the others. */
SITE void flood_locks(uint64_t count)
{
    pthread_mutex_t *mutexes = shared_memory(count * sizeof(pthread_mutex_t));
    for (volatile uint64_t i = 0; i < count + 4; i++) {
        pthread_mutex_t *volatile mutex = i < count ? &mutexes[i] : &ledger;
        if (mutex != &ledger)
            pthread_mutex_lock(mutex);
        wait_at_a_crowded_site(mutex, mutex == &ledger ? 5 : 0);
    }
}

SITE void *close_the_books(void *ms)
{
    struct timespec deadline;
    REQUIRE(prctl(PR_SET_NAME, "accountant") == 0 && clock_gettime(CLOCK_REALTIME, &deadline) == 0);
    const uint64_t ns = (uint64_t)deadline.tv_nsec + (uintptr_t)ms * 1000000;
    deadline =
        (struct timespec){deadline.tv_sec + (time_t)(ns / 1000000000), (long)(ns % 1000000000)};
    finished += pthread_mutex_timedlock(&ledger, &deadline) != 0;
    return NULL;
}

static void incident(uint64_t ms)
{
    worker_join(worker_start(false, close_the_books, (void *)(uintptr_t)ms));
}

/* Loads ./0.so, ./1.so and so on, each for two waits. */
static void use_plugins(uint64_t count)
{
    char path[32];
    for (uint64_t i = 0; i < count; i++) {
        (void)snprintf(path, sizeof path, "./%" PRIu64 ".so", i);
        void *handle = dlopen(path, RTLD_NOW);
        REQUIRE(handle);
        finished += (uint64_t)((int (*)(void))dlsym(handle, "wait_in_plugin"))();
        REQUIRE(dlclose(handle) == 0);
    }
}

static void become_sleep(int number)
{
    (void)number;
    execl("/bin/sleep", "sleep", "600", (char *)NULL);
}

SITE void stick(uint64_t count)
{
    for (; count > 0 && child_count < CHILDREN_MAX; count--) {
        children[child_count] = fork();
        if (children[child_count++] == 0) {
            REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
            pthread_mutex_lock(never_free);
            _exit(1);
        }
    }
}

/* These two end the wait of the newest child that is stuck. */
static void kill_one(uint64_t unused)
{
    (void)unused;
    if (child_count > 0 && kill(children[--child_count], SIGKILL) == 0)
        REQUIRE(waitpid(children[child_count], NULL, 0) > 0);
}

static void exec_one(uint64_t unused)
{
    (void)unused;
    if (child_count > 0)
        REQUIRE(kill(children[--child_count], SIGUSR1) == 0);
}

int main(void)
{
    static const struct {
        const char *name;
        void (*obey)(uint64_t);
    } orders[] = {{"sites", flood_sites}, {"names", flood_names},  {"locks", flood_locks},
                  {"incident", incident}, {"stick", stick},        {"kill", kill_one},
                  {"exec", exec_one},     {"plugins", use_plugins}};
    pthread_mutexattr_t shared;
    char line[64];
    never_free = shared_memory(sizeof(pthread_mutex_t));
    REQUIRE(pthread_mutexattr_init(&shared) == 0 &&
            pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED) == 0 &&
            pthread_mutex_init(never_free, &shared) == 0 &&
            signal(SIGUSR1, become_sleep) != SIG_ERR);
    pthread_mutex_lock(never_free);
    pthread_mutex_lock(&trivial);
    pthread_mutex_lock(&ledger);
    while (fgets(line, sizeof line, stdin)) {
        for (size_t i = 0; i < sizeof orders / sizeof *orders; i++) {
            if (strncmp(line, orders[i].name, strlen(orders[i].name)) == 0)
                orders[i].obey(strtoull(line + strlen(orders[i].name), NULL, 10));
        }
        (void)printf("%" PRIu64 "\n", finished);
        (void)fflush(stdout);
    }
    return 0;
}
