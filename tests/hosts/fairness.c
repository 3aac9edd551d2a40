/*
 * fairness order VARIETY threads|processes   prints the order in which queued waiters acquire
 * fairness hog VARIETY                       prints how often a waiter is passed over
 * fairness readers                           the same, for a writer among overlapping readers
 * fairness writers                           prints how often a writer goes before a reader
 * fairness pinned                            a worker waits while the main thread is pinned
 */
#include <string.h>

#include "tests/support/any_lock.h"

enum {
    WAITERS = 5,
    /* Long enough for the waiter before to have taken its place, on a busy machine too. */
    ARRIVAL_GAP_NS = 20000000,
    HOG_HOLD_NS = 1000000,
    VISITS = 20,
    HAND_OVERS = 100,
    /* Ample for glibc to learn of a writer, but not for the library to record a first wait. */
    NOTICE_NS = 3000,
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

static struct any_lock *hogged;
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
        ANY_LOCK_ACQUIRE(hogged);
        for (uint64_t end = now_ns() + HOG_HOLD_NS; now_ns() < end;)
            continue;
        unsigned so_far = ++passes;
        any_lock_release(hogged);
        pthread_mutex_lock(&other);
        pthread_mutex_unlock(&other);
        if (so_far >= PASSES_TO_GIVE_UP)
            sleep_ns(HOG_HOLD_NS);
    }
    return unused;
}

static _Atomic unsigned readers_in;

/* Two of these overlap, so that the lock is never free. */
static void *reader(void *unused)
{
    keep_to_cpu(0);
    while (!stop) {
        REQUIRE(pthread_rwlock_rdlock(&hogged->rwlock) == 0);
        const unsigned mine = ++readers_in;
        sleep_ns(HOG_HOLD_NS);
        /* Until the other is in, unless it is being held back. */
        for (unsigned naps = 0; readers_in == mine && naps < 2; naps++)
            sleep_ns(HOG_HOLD_NS / 4);
        const unsigned so_far = ++passes;
        REQUIRE(pthread_rwlock_unlock(&hogged->rwlock) == 0);
        if (so_far >= PASSES_TO_GIVE_UP)
            sleep_ns(4 * (uint64_t)HOG_HOLD_NS);
    }
    return unused;
}

static void *two_readers(void *unused)
{
    struct worker second = worker_start(false, reader, NULL);
    sleep_ns(HOG_HOLD_NS / 2);
    reader(NULL);
    worker_join(second);
    return unused;
}

/* The median, because the scheduler alone can hold up any one visit. */
static void visit(void *(*greedy)(void *))
{
    unsigned visits_with[PASSES_TO_GIVE_UP + 1] = {0};
    struct worker worker = worker_start(false, greedy, NULL);
    keep_to_cpu(1);
    for (unsigned visit = 0; visit < VISITS; visit++) {
        for (passes = 0; passes == 0;)
            sleep_ns(HOG_HOLD_NS);
        passes = 0;
        ANY_LOCK_ACQUIRE(hogged);
        visits_with[passes < PASSES_TO_GIVE_UP ? passes : PASSES_TO_GIVE_UP]++;
        any_lock_release(hogged);
    }
    stop = true;
    worker_join(worker);
    unsigned median = 0;
    for (unsigned seen = visits_with[0]; seen <= VISITS / 2;)
        seen += visits_with[++median];
    printf("%u", median);
}

static pthread_rwlock_t preferring;
static _Atomic unsigned arrivals;
static _Atomic char first;

static void *arrive(void *access)
{
    char nobody = 0;
    arrivals++;
    REQUIRE((*(char *)access == 'w' ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&preferring) ==
            0);
    atomic_compare_exchange_strong(&first, &nobody, *(char *)access);
    REQUIRE(pthread_rwlock_unlock(&preferring) == 0);
    return NULL;
}

/* A writer holds the lock while first a reader and then another writer come to wait. */
static void writers(void)
{
    static char accesses[] = "rw";
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NP);
    pthread_rwlock_init(&preferring, &attributes);
    unsigned writer_first = 0;
    for (unsigned round = 0; round < HAND_OVERS; round++) {
        struct worker workers[2];
        first = 0;
        arrivals = 0;
        pthread_rwlock_wrlock(&preferring);
        workers[0] = worker_start(false, arrive, &accesses[0]);
        sleep_ns(HOG_HOLD_NS);
        workers[1] = worker_start(false, arrive, &accesses[1]);
        while (arrivals < 2)
            continue;
        for (const uint64_t end = now_ns() + NOTICE_NS; now_ns() < end;)
            continue;
        pthread_rwlock_unlock(&preferring);
        for (unsigned i = 0; i < 2; i++)
            worker_join(workers[i]);
        writer_first += first == 'w';
    }
    printf("%u", writer_first * 100 / HAND_OVERS);
}

static void *time_out_later(void *unused)
{
    while (!stop)
        sleep_ns(HOG_HOLD_NS);
    REQUIRE(pthread_mutex_timedlock(
        &other, realtime_in(&(struct timespec){0}, 10 * (uint64_t)ARRIVAL_GAP_NS)));
    return unused;
}

static void pinned(void)
{
    pthread_mutex_lock(&other);
    struct worker worker = worker_start(false, time_out_later, NULL);
    keep_to_cpu(0);
    stop = true;
    worker_join(worker);
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);
    hogged = any_lock_create(lock_variety_named(argc > 2 ? argv[2] : "rwlock"), false);
    if (strcmp(argv[1], "order") == 0)
        order(argv[2], strcmp(argv[3], "processes") == 0);
    else if (strcmp(argv[1], "writers") == 0)
        writers();
    else if (strcmp(argv[1], "pinned") == 0)
        pinned();
    else
        visit(strcmp(argv[1], "hog") == 0 ? hog : two_readers);
    return 0;
}
