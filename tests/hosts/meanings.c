/* What glibc's locks promise, beyond exclusion among threads. */
#include <sys/mman.h>

#include "tests/support/scenario.h"

#define SHOW(call) printf("%s = %d\n", #call, call)

static void show_attempts(pthread_mutex_t *mutex)
{
    static const struct timespec times[] = {{0, 0}, {-1, 0}, {1, -1}, {1, 1000000000}};
    static const clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME};
    struct timespec soon;
    int status;
#define ATTEMPT(call) (SHOW(status = (call)), status == 0 ? SHOW(pthread_mutex_unlock(mutex)) : 0)
    ATTEMPT(pthread_mutex_trylock(mutex));
    ATTEMPT(pthread_mutex_timedlock(mutex, realtime_in(&soon, 100000)));
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        ATTEMPT(pthread_mutex_timedlock(mutex, &times[i]));
        for (size_t j = 0; j < COUNT_OF(clocks); j++)
            ATTEMPT(pthread_mutex_clocklock(mutex, clocks[j], &times[i]));
    }
}

static bool knows_owner;

static void *show_as_non_owner(void *mutex)
{
    show_attempts(mutex);
    if (knows_owner)
        SHOW(pthread_mutex_unlock(mutex));
    return NULL;
}

static void *die_holding(void *mutex)
{
    SHOW(pthread_mutex_lock(mutex));
    return NULL;
}

static void show_robustness(pthread_mutex_t *mutex)
{
    for (int mend = 1; mend >= 0; mend--) {
        worker_join(worker_start(false, die_holding, mutex));
        SHOW(pthread_mutex_lock(mutex));
        if (mend)
            SHOW(pthread_mutex_consistent(mutex));
        SHOW(pthread_mutex_unlock(mutex));
    }
    SHOW(pthread_mutex_lock(mutex));
}

static void show_mutex(int type, int protocol, bool robust, bool shared)
{
    const struct lock_variety variety = {.type = type, .protocol = protocol, .robust = robust};
    pthread_mutex_t *mutex = &any_lock_create(&variety, shared)->mutex;
    int status;
    printf("type %d protocol %d robust %d shared %d\n", type, protocol, robust, shared);
    knows_owner = type == PTHREAD_MUTEX_RECURSIVE || type == PTHREAD_MUTEX_ERRORCHECK;
    show_attempts(mutex);
    SHOW(status = pthread_mutex_lock(mutex));
    if (status != 0)
        return; /* a priority ceiling, without the right to raise a priority */
    if (knows_owner) {
        ATTEMPT(pthread_mutex_lock(mutex));
        show_attempts(mutex);
    }
    worker_join(worker_start(false, show_as_non_owner, mutex));
    if (!robust)
        SHOW(pthread_mutex_destroy(mutex));
    SHOW(pthread_mutex_unlock(mutex));
    if (knows_owner)
        SHOW(pthread_mutex_unlock(mutex));
    if (robust)
        show_robustness(mutex);
    SHOW(pthread_mutex_destroy(mutex));
    SHOW(pthread_mutex_lock(mutex));
}

static void show_other_locks(void)
{
    struct any_lock *lock = any_lock_create(lock_variety_named("rwlock"), false);
    const struct timespec past = {0};
    const struct timespec wrong = {0, -1};
    SHOW(pthread_rwlock_timedrdlock(&lock->rwlock, &wrong));
    SHOW(pthread_rwlock_clockwrlock(&lock->rwlock, CLOCK_BOOTTIME, &past));
    SHOW(pthread_rwlock_wrlock(&lock->rwlock));
    SHOW(pthread_rwlock_wrlock(&lock->rwlock));
    SHOW(pthread_rwlock_rdlock(&lock->rwlock));
    SHOW(pthread_rwlock_tryrdlock(&lock->rwlock));
    SHOW(pthread_rwlock_unlock(&lock->rwlock));
    SHOW(pthread_rwlock_clockrdlock(&lock->rwlock, CLOCK_MONOTONIC, &past));
    SHOW(pthread_rwlock_timedwrlock(&lock->rwlock, &past));
    SHOW(pthread_rwlock_trywrlock(&lock->rwlock));
    SHOW(pthread_spin_trylock(&lock->spin));
    SHOW(pthread_spin_trylock(&lock->spin));
    SHOW(mtx_trylock(&lock->c11));
    SHOW(mtx_trylock(&lock->c11));
    SHOW(mtx_timedlock(&lock->c11, &past));
    SHOW(mtx_timedlock(&lock->c11, &wrong));
    SHOW(mtx_unlock(&lock->c11));
}

/* Prints what each call returns, to be compared with a run without the library. */
static void return_values(void)
{
    show_other_locks();
    for (int type = 0; type <= PTHREAD_MUTEX_ADAPTIVE_NP; type++) {
        show_mutex(type, PTHREAD_PRIO_NONE, false, false);
        show_mutex(type, PTHREAD_PRIO_NONE, false, true);
        show_mutex(type, PTHREAD_PRIO_NONE, true, false);
        show_mutex(type, PTHREAD_PRIO_INHERIT, false, false);
        show_mutex(type, PTHREAD_PRIO_PROTECT, false, false);
    }
}

struct mixed_contest {
    struct any_lock lock;
    struct contest contest;
};

static void take_turns(int file, const char *variety)
{
    /* At the same address on both sides, since the contest points to its lock. */
    void *const address = (void *)((uintptr_t)1 << 36);
    struct mixed_contest *mixed = mmap(address, sizeof *mixed, PROT_READ | PROT_WRITE,
                                       MAP_SHARED | MAP_FIXED_NOREPLACE, file, 0);
    REQUIRE(mixed == address);
    struct contest *contest = &mixed->contest;
    if (variety) {
        memcpy(&mixed->lock, any_lock_create(lock_variety_named(variety), true),
               sizeof mixed->lock);
        contest->lock = &mixed->lock;
    }
    contest->ready++;
    AWAIT(contest->ready == 3);
    for (unsigned turn = 0; contest->collisions < 100; turn++) {
        contest_turn(contest, turn % 32 == 0);
        if (turn % 32 == 0)
            sleep_ns(20000);
    }
    contest->done++;
    AWAIT(contest->done == 3);
    REQUIRE(contest->counter == contest->turns);
    munmap(mixed, sizeof *mixed);
}

static void as_side_without_library(void)
{
    take_turns(STDIN_FILENO, NULL);
}

static void *become_side_without_library(void *file)
{
    REQUIRE(dup2(*(int *)file, STDIN_FILENO) == STDIN_FILENO);
    execle("/proc/self/exe", "meanings", "as_side_without_library", NULL, (char *[]){NULL});
    abort();
}

static void *become_side_with_library(void *file)
{
    take_turns(*(int *)file, NULL);
    return NULL;
}

static void one_side_without_library(void)
{
    for (char **variety = scenario_arguments; *variety; variety++) {
        int file = memfd_create("contest", 0);
        REQUIRE(file >= 0 && ftruncate(file, sizeof(struct mixed_contest)) == 0);
        struct worker without = worker_start(true, become_side_without_library, &file);
        struct worker with = worker_start(true, become_side_with_library, &file);
        take_turns(file, *variety);
        worker_join(without);
        worker_join(with);
    }
}

static void *count_by_trylock(void *argument)
{
    struct contest *contest = argument;
    contest->ready++;
    AWAIT(contest->ready == 2);
    for (unsigned i = 0; i < 300000; i++) {
        while (pthread_mutex_trylock(&contest->lock->mutex) != 0)
            continue;
        contest->counter++;
        any_lock_release(contest->lock);
        contest->turns++;
    }
    return NULL;
}

/* Without the process-shared attribute. POSIX leaves that undefined, but with glibc it works. */
static void trylock_between_processes(void)
{
    struct contest *contest = shared_memory(sizeof *contest);
    contest->lock = any_lock_create(lock_variety_named("normal"), false);
    struct worker other = worker_start(true, count_by_trylock, contest);
    count_by_trylock(contest);
    worker_join(other);
    REQUIRE(contest->counter == contest->turns);
    brief_wait();
}

static struct any_lock *rwlock;
static _Atomic unsigned arrived;
static _Atomic unsigned readers_inside;
static _Atomic bool written;

static void *read_with_the_others(void *unused)
{
    arrived++;
    REQUIRE(pthread_rwlock_rdlock(&rwlock->rwlock) == 0);
    readers_inside++;
    AWAIT(readers_inside == CONTESTANTS);
    any_lock_release(rwlock);
    return unused;
}

static void readers_overlap(void)
{
    struct worker readers[CONTESTANTS];
    rwlock = any_lock_create(lock_variety_named("rwlock"), false);
    for (unsigned round = 0; round < 8; round++) {
        arrived = readers_inside = 0;
        ANY_LOCK_ACQUIRE(rwlock);
        for (unsigned i = 0; i < CONTESTANTS; i++)
            readers[i] = worker_start(false, read_with_the_others, NULL);
        AWAIT(arrived == CONTESTANTS);
        sleep_ns(round * 100000);
        any_lock_release(rwlock);
        for (unsigned i = 0; i < CONTESTANTS; i++)
            worker_join(readers[i]);
    }
}

static void *take_rwlock(void *writing)
{
    arrived = (unsigned)gettid();
    REQUIRE((writing ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&rwlock->rwlock) == 0);
    written = written || writing;
    REQUIRE(written == (writing || rwlock->rwlock.__data.__flags != 0));
    any_lock_release(rwlock);
    return NULL;
}

/* A reader holds the lock and a writer waits: which of them goes first when a reader comes? */
static void preference_holds(void)
{
    for (int prefers_writers = 0; prefers_writers < 2; prefers_writers++) {
        rwlock = any_lock_create(lock_variety_named(prefers_writers ? "rwlock-writer" : "rwlock"),
                                 false);
        written = false;
        REQUIRE(pthread_rwlock_rdlock(&rwlock->rwlock) == 0);
        struct worker writer = worker_start(false, take_rwlock, rwlock);
        AWAIT(rwlock->rwlock.__data.__readers & 2); /* glibc knows of the writer */
        arrived = 0;
        struct worker reader = worker_start(false, take_rwlock, NULL);
        AWAIT(arrived);
        if (prefers_writers)
            await_state((pid_t)arrived, 'S');
        else
            worker_join(reader);
        any_lock_release(rwlock);
        worker_join(writer);
        if (prefers_writers)
            worker_join(reader);
    }
}

static struct any_lock *_Atomic doomed;

static void *unmap_after_waiting(void *unused)
{
    struct any_lock *lock = doomed;
    arrived = 1;
    pass_through(lock);
    any_lock_destroy(lock);
    return unused;
}

/* On one CPU, where the woken thread runs at once, the first holder is still inside its unlock. */
static void unmapped_after_unlock(void)
{
    cpu_set_t one = {0};
    CPU_SET((unsigned)sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
    for (char **variety = scenario_arguments; *variety; variety++) {
        for (unsigned round = 0; round < 6; round++) {
            struct any_lock *lock = any_lock_create(lock_variety_named(*variety), round % 2);
            doomed = lock;
            arrived = 0;
            ANY_LOCK_ACQUIRE(lock);
            struct worker worker = worker_start(false, unmap_after_waiting, NULL);
            AWAIT(arrived);
            sleep_ns(500000);
            any_lock_release(lock);
            worker_join(worker);
        }
    }
}

const struct scenario scenarios[] = {
    SCENARIO(return_values),           SCENARIO(one_side_without_library),
    SCENARIO(as_side_without_library), SCENARIO(trylock_between_processes),
    SCENARIO(readers_overlap),         SCENARIO(preference_holds),
    SCENARIO(unmapped_after_unlock),   {0}};
