/*
 * Makes a known number of waits: planted VARIETY threads|processes COUNT MILLISECONDS
 *
 * The holder starts its hold only when the waiter is about to wait. The waiter times itself, and
 * the program prints the sum, which is the truth that a profile must match on a busy machine too.
 */
#include <inttypes.h>
#include <semaphore.h>
#include <string.h>

#include "tests/support/any_lock.h"

struct plan {
    struct any_lock *lock;
    unsigned count;
    sem_t held;
    sem_t done;
    _Atomic bool about_to_wait;
    uint64_t waited_ns;
};

static __attribute__((noinline)) void planted_wait(struct plan *plan)
{
    uint64_t start = now_ns();
    plan->about_to_wait = true;
    ANY_LOCK_ACQUIRE(plan->lock);
    plan->waited_ns += now_ns() - start;
    any_lock_release(plan->lock);
}

static __attribute__((noinline)) void planted_hold(struct plan *plan, uint64_t hold_ns)
{
    ANY_LOCK_ACQUIRE(plan->lock);
    plan->about_to_wait = false;
    sem_post(&plan->held);
    while (!plan->about_to_wait)
        sleep_ns(20000);
    sleep_ns(hold_ns);
    any_lock_release(plan->lock);
}

static void *waiter(void *argument)
{
    struct plan *plan = argument;
    for (unsigned i = 0; i < plan->count; i++) {
        sem_wait(&plan->held);
        planted_wait(plan);
        sem_post(&plan->done);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 5);
    const bool processes = strcmp(argv[2], "processes") == 0;
    struct plan *plan = shared_memory(sizeof *plan);
    plan->lock = any_lock_create(lock_variety_named(argv[1]), processes);
    plan->count = (unsigned)strtoul(argv[3], NULL, 10);
    sem_init(&plan->held, 1, 0);
    sem_init(&plan->done, 1, 0);
    struct worker worker = worker_start(processes, waiter, plan);
    for (unsigned i = 0; i < plan->count; i++) {
        planted_hold(plan, strtoull(argv[4], NULL, 10) * 1000000);
        sem_wait(&plan->done);
    }
    worker_join(worker);
    printf("%" PRIu64 "\n", plan->waited_ns);
    return 0;
}
