/* Scenes whose figures are known beforehand: figures SCENE [NUMBER] */
#include <inttypes.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/any_lock.h"

#define SITE static __attribute__((noinline, used))
#define MILLISECOND UINT64_C(1000000)

static pthread_mutex_t hot = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool stop;
static uint64_t number;

/* A lock that is held, and a deadline that has passed, make one wait without a second thread. */
static const struct timespec long_ago;

SITE void crowding_site(pthread_mutex_t *mutex)
{
    REQUIRE(pthread_mutex_timedlock(mutex, &long_ago) != 0);
}

SITE void late_site(pthread_mutex_t *mutex)
{
    REQUIRE(pthread_mutex_timedlock(mutex, &long_ago) != 0);
}

static void many_locks(void)
{
    pthread_mutex_t *mutexes = shared_memory(number * sizeof(pthread_mutex_t));
    for (uint64_t i = 0; i < number; i++) {
        pthread_mutex_lock(&mutexes[i]);
        crowding_site(&mutexes[i]);
    }
    pthread_mutex_lock(&hot);
    late_site(&hot);
}

#define FOUR(code) code code code code

/* 256 call sites. */
static void many_sites(void)
{
    pthread_mutex_lock(&hot);
    FOUR(FOUR(FOUR(FOUR(number += (uint64_t)pthread_mutex_timedlock(&hot, &long_ago);))))
}

SITE void *quick_holder(void *unused)
{
    while (!stop) {
        pthread_mutex_lock(&hot);
        pthread_mutex_unlock(&hot);
        sleep_ns(50000);
    }
    return unused;
}

SITE void slow_holder(void)
{
    pthread_mutex_lock(&hot);
    sleep_ns(10 * MILLISECOND);
    pthread_mutex_unlock(&hot);
}

/* So busy that its short holds are only sampled. */
SITE void *busy_holder(void *unused)
{
    for (uint64_t round = 1; round <= 20000 * number; round++) {
        pthread_mutex_lock(&hot);
        pthread_mutex_unlock(&hot);
        if (round % 20000 == 0)
            slow_holder();
    }
    return unused;
}

static void blame_among_quick_holders(bool busy)
{
    struct worker workers[8];
    for (unsigned i = 0; i < 8; i++)
        workers[i] = worker_start(false, quick_holder, NULL);
    if (busy)
        busy_holder(NULL);
    for (uint64_t i = 0; !busy && i < number; i++) {
        sleep_ns(5 * MILLISECOND);
        slow_holder();
    }
    stop = true;
    for (unsigned i = 0; i < 8; i++)
        worker_join(workers[i]);
}

static void blame(void)
{
    blame_among_quick_holders(false);
}

static void busy_blame(void)
{
    blame_among_quick_holders(true);
}

SITE void *frequent_holder(void *unused)
{
    for (uint64_t i = 0; i < number; i++) {
        pthread_mutex_lock(&hot);
        pthread_mutex_unlock(&hot);
    }
    return unused;
}

/* Returns how long it really held the mutex, around a condition wait of 100 ms. */
SITE uint64_t waiting_holder(void)
{
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&hot);
    uint64_t held = -now_ns();
    sleep_ns(20 * MILLISECOND);
    held += now_ns();
    pthread_cond_timedwait(&never, &hot, realtime_in(&(struct timespec){0}, 100 * MILLISECOND));
    held -= now_ns();
    sleep_ns(20 * MILLISECOND);
    held += now_ns();
    pthread_mutex_unlock(&hot);
    return held;
}

SITE void nesting_holder(void)
{
    static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    pthread_mutex_lock(&recursive);
    pthread_mutex_lock(&recursive);
    pthread_mutex_unlock(&recursive);
    sleep_ns(20 * MILLISECOND);
    pthread_mutex_unlock(&recursive);
}

static void holds(void)
{
    struct worker workers[3];
    for (unsigned i = 0; i < 3; i++)
        workers[i] = worker_start(false, frequent_holder, NULL);
    for (unsigned i = 0; i < 3; i++)
        worker_join(workers[i]);
    nesting_holder();
    printf("%" PRIu64 "\n", waiting_holder());
}

static uint64_t cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * 1000 * MILLISECOND + (uint64_t)time.tv_nsec;
}

static pthread_spinlock_t spin;
static sem_t turn;

SITE void *burner(void *burnt)
{
    sem_post(&turn);
    uint64_t before = cpu_ns();
    pthread_spin_lock(&spin);
    *(uint64_t *)burnt = cpu_ns() - before;
    pthread_spin_unlock(&spin);
    return NULL;
}

/* Prints the CPU time of one long wait for a spinlock, by the kernel's other clock. */
static void burn(void)
{
    uint64_t burnt = 0;
    sem_init(&turn, 0, 0);
    pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_lock(&spin);
    struct worker worker = worker_start(false, burner, &burnt);
    sem_wait(&turn);
    sleep_ns(number * MILLISECOND);
    pthread_spin_unlock(&spin);
    worker_join(worker);
    printf("%" PRIu64 "\n", burnt);
}

/* Each line of input makes one wait at each of two sites. */
static void on_request(void)
{
    char line[16];
    pthread_mutex_lock(&hot);
    while (puts("ready") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        crowding_site(&hot);
        late_site(&hot);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {{"many-locks", many_locks}, {"many-sites", many_sites}, {"blame", blame},
                  {"busy-blame", busy_blame}, {"holds", holds},           {"burn", burn},
                  {"on-request", on_request}};
    REQUIRE(argc > 1);
    number = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].run();
            return 0;
        }
    }
    return 2;
}
