/*
 * fairness order VARIETY threads|processes   prints the order in which queued waiters acquire
 * fairness hog                               prints how often a waiter is passed over
 */
#include <string.h>

#include "tests/support/any_lock.h"

enum {
    WAITERS = 5,
    /* Long enough for the waiter before to have taken its place, on a busy machine too. */
    ARRIVAL_GAP_NS = 20000000,
    HOG_HOLD_NS = 1000000,
    VISITS = 20,
    PASSES_TO_GIVE_UP = 100
};

struct line {
    struct any_lock *lock;
    _Atomic unsigned arrived;
    unsigned served;
    unsigned order[WAITERS];
};

static void *stand_in_line(void *argument)
{
    struct line *line = argument;
    unsigned me = line->arrived++;
    ANY_LOCK_ACQUIRE(line->lock);
    line->order[line->served++] = me;
    any_lock_release(line->lock);
    return NULL;
}

static void order(const char *variety, bool processes)
{
    struct worker workers[WAITERS];
    struct line *line = shared_memory(sizeof *line);
    line->lock = any_lock_create(lock_variety_named(variety), processes);
    ANY_LOCK_ACQUIRE(line->lock);
    for (unsigned i = 0; i < WAITERS; i++) {
        workers[i] = worker_start(processes, stand_in_line, line);
        while (line->arrived == i)
            sleep_ns(100000);
        sleep_ns(ARRIVAL_GAP_NS);
    }
    any_lock_release(line->lock);
    for (unsigned i = 0; i < WAITERS; i++)
        worker_join(workers[i]);
    for (unsigned i = 0; i < WAITERS; i++)
        printf("%u", line->order[i]);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t other = PTHREAD_MUTEX_INITIALIZER;
static _Atomic unsigned passes;
static _Atomic bool stop;

/* On one CPU the woken waiter would pre-empt the hog, and never be passed over. */
static void keep_to_cpu(unsigned rank)
{
    cpu_set_t allowed;
    cpu_set_t chosen;
    CPU_ZERO(&chosen);
    REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && rank-- == 0)
            CPU_SET(cpu, &chosen);
    }
    sched_setaffinity(0, sizeof chosen, &chosen);
}

/* Takes another lock in between, and is still back long before a woken waiter can get there. */
static void *hog(void *unused)
{
    keep_to_cpu(0);
    while (!stop) {
        pthread_mutex_lock(&mutex);
        for (uint64_t end = now_ns() + HOG_HOLD_NS; now_ns() < end;)
            continue;
        unsigned so_far = ++passes;
        pthread_mutex_unlock(&mutex);
        pthread_mutex_lock(&other);
        pthread_mutex_unlock(&other);
        if (so_far >= PASSES_TO_GIVE_UP)
            sleep_ns(HOG_HOLD_NS);
    }
    return unused;
}

/* The median, because the scheduler alone can hold up any one visit. */
static void visit_hog(void)
{
    unsigned visits_with[PASSES_TO_GIVE_UP + 1] = {0};
    struct worker worker = worker_start(false, hog, NULL);
    keep_to_cpu(1);
    for (unsigned visit = 0; visit < VISITS; visit++) {
        for (passes = 0; passes == 0;)
            sleep_ns(HOG_HOLD_NS);
        passes = 0;
        pthread_mutex_lock(&mutex);
        visits_with[passes < PASSES_TO_GIVE_UP ? passes : PASSES_TO_GIVE_UP]++;
        pthread_mutex_unlock(&mutex);
    }
    stop = true;
    worker_join(worker);
    unsigned median = 0;
    for (unsigned seen = visits_with[0]; seen <= VISITS / 2;)
        seen += visits_with[++median];
    printf("%u", median);
}

int main(int argc, char **argv)
{
    if (argc == 4)
        order(argv[2], strcmp(argv[3], "processes") == 0);
    else
        visit_hog();
    return 0;
}
