/*
 * Checks exclusion on every kind of lock, among threads and among processes.
 *
 *     conformance [all|VARIETY[,VARIETY...]] [both|threads|processes] [WORKERS] [MILLISECONDS]
 *
 * It prints a line for each case and exits 1 at the first fault. Holders now and then sleep, so
 * that waiters run out of spins even on one CPU.
 */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "tests/support/any_lock.h"

enum {
    WORKERS_MAX = 64,
    /* Each worker does at least so many rounds, however slow the machine. */
    FEWEST_ROUNDS = 200,
    SLEEP_EVERY = 1024,
    SLEEP_NS = 300000,
    ERRNO_MARK = 4242
};

struct trial {
    struct any_lock *lock;
    unsigned workers;
    uint64_t duration_ns;
    _Atomic unsigned ready;
    _Atomic uint64_t writes; /* as the workers counted them */
    volatile uint64_t counter;
    volatile uint64_t copy;
    volatile unsigned inside;
};

static void write_section(struct trial *trial, unsigned me, uint64_t round)
{
    REQUIRE(trial->inside == 0);
    trial->inside = me;
    uint64_t value = trial->counter;
    trial->counter = value + 1;
    if (round % SLEEP_EVERY == me)
        sleep_ns(SLEEP_NS);
    trial->copy = value + 1;
    REQUIRE(trial->inside == me);
    trial->inside = 0;
}

static void read_section(struct trial *trial)
{
    REQUIRE(pthread_rwlock_rdlock(&trial->lock->rwlock) == 0);
    REQUIRE(trial->inside == 0 && trial->counter == trial->copy);
    REQUIRE(pthread_rwlock_unlock(&trial->lock->rwlock) == 0);
}

/* The bytes beside slock_t change without the lock, each by one worker, as live neighbours do. */
static void touch_neighbour(struct any_lock *lock, unsigned me, uint64_t round)
{
    volatile uint8_t *byte = me == 1 ? &lock->before[sizeof lock->before - 1] : &lock->after[0];
    if (me > 2)
        return;
    REQUIRE(*byte == (uint8_t)round);
    *byte = (uint8_t)(round + 1);
}

static void *work(void *argument)
{
    struct trial *trial = argument;
    struct any_lock *lock = trial->lock;
    const unsigned me = ++trial->ready;
    uint64_t round = 0;
    while (trial->ready < trial->workers)
        sleep_ns(100000);
    for (uint64_t end = now_ns() + trial->duration_ns;
         round < FEWEST_ROUNDS || round % 16 != 0 || now_ns() < end; round++) {
        errno = ERRNO_MARK;
        ANY_LOCK_ACQUIRE(lock);
        REQUIRE(errno == ERRNO_MARK);
        if (lock->recursive)
            REQUIRE(pthread_mutex_lock(&lock->mutex) == 0 &&
                    pthread_mutex_unlock(&lock->mutex) == 0);
        write_section(trial, me, round);
        errno = ERRNO_MARK;
        any_lock_release(lock);
        REQUIRE(errno == ERRNO_MARK);
        if (lock->family == FAMILY_RWLOCK)
            read_section(trial);
        touch_neighbour(lock, me, round);
    }
    trial->writes += round;
    return NULL;
}

static void run_case(const struct lock_variety *variety, bool processes, unsigned count,
                     uint64_t duration_ns)
{
    struct worker workers[WORKERS_MAX];
    if (processes && variety->family == FAMILY_C11)
        return; /* C11 has no process-shared mutex */
    struct trial *trial = shared_memory(sizeof *trial);
    trial->lock = any_lock_create(variety, processes);
    trial->workers = count;
    trial->duration_ns = duration_ns;
    for (unsigned i = 0; i < count; i++)
        workers[i] = worker_start(processes, work, trial);
    for (unsigned i = 0; i < count; i++)
        worker_join(workers[i]);
    REQUIRE(trial->counter == trial->writes);
    any_lock_destroy(trial->lock);
    printf("%s %s %" PRIu64 "\n", variety->name, processes ? "processes" : "threads",
           trial->counter);
    fflush(stdout);
}

static void run_variety(const struct lock_variety *variety, int argc, char **argv)
{
    const char *mode = argc > 2 ? argv[2] : "both";
    const unsigned count = argc > 3 ? (unsigned)strtoul(argv[3], NULL, 10) : 5;
    const uint64_t duration_ns = (argc > 4 ? strtoull(argv[4], NULL, 10) : 20) * 1000000;
    REQUIRE(count >= 1 && count <= WORKERS_MAX);
    if (strcmp(mode, "processes") != 0)
        run_case(variety, false, count, duration_ns);
    if (strcmp(mode, "threads") != 0)
        run_case(variety, true, count, duration_ns);
}

int main(int argc, char **argv)
{
    timed_lock_ns = 100000; /* so that waiters keep timing out, and leaving queues */
    if (argc > 1 && strcmp(argv[1], "all") != 0) {
        for (char *name = strtok(argv[1], ","); name; name = strtok(NULL, ","))
            run_variety(lock_variety_named(name), argc, argv);
        return 0;
    }
    for (const struct lock_variety *variety = lock_varieties; variety->family != FAMILY_BROKEN;
         variety++)
        run_variety(variety, argc, argv);
    return 0;
}
