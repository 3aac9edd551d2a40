#include "tests/support/any_lock.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

uint64_t timed_lock_ns = UINT64_C(60000000000);

const struct lock_variety lock_varieties[] = {
    {.name = "normal", .family = FAMILY_MUTEX},
    {.name = "adaptive", .family = FAMILY_MUTEX, .type = PTHREAD_MUTEX_ADAPTIVE_NP},
    {.name = "recursive", .family = FAMILY_MUTEX, .type = PTHREAD_MUTEX_RECURSIVE},
    {.name = "errorcheck", .family = FAMILY_MUTEX, .type = PTHREAD_MUTEX_ERRORCHECK},
    {.name = "robust", .family = FAMILY_MUTEX, .robust = true},
    {.name = "inherit", .family = FAMILY_MUTEX, .protocol = PTHREAD_PRIO_INHERIT},
    {.name = "timed", .family = FAMILY_TIMED},
    {.name = "c11", .family = FAMILY_C11},
    {.name = "spin", .family = FAMILY_SPIN},
    {.name = "rwlock", .family = FAMILY_RWLOCK},
    {.name = "rwlock-writer",
     .family = FAMILY_RWLOCK,
     .type = PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP},
    {.name = "s_lock", .family = FAMILY_S_LOCK},
    {.name = "spin_delay", .family = FAMILY_SPIN_DELAY},
    {.name = "broken", .family = FAMILY_BROKEN},
    {.name = NULL},
};

const struct lock_variety *lock_variety_named(const char *name)
{
    const struct lock_variety *variety = lock_varieties;
    while (variety->name && strcmp(variety->name, name) != 0)
        variety++;
    REQUIRE(variety->name);
    return variety;
}

void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void sleep_ns(uint64_t duration)
{
    nanosleep(&(struct timespec){(time_t)(duration / 1000000000), (long)(duration % 1000000000)},
              NULL);
}

const struct timespec *realtime_in(struct timespec *storage, uint64_t ahead_ns)
{
    clock_gettime(CLOCK_REALTIME, storage);
    uint64_t nanoseconds = (uint64_t)storage->tv_nsec + ahead_ns;
    storage->tv_sec += (time_t)(nanoseconds / 1000000000);
    storage->tv_nsec = (long)(nanoseconds % 1000000000);
    return storage;
}

struct any_lock *any_lock_create(const struct lock_variety *variety, bool between_processes)
{
    const int sharing = between_processes ? PTHREAD_PROCESS_SHARED : PTHREAD_PROCESS_PRIVATE;
    struct any_lock *lock = shared_memory(sizeof *lock);
    pthread_mutexattr_t mutex;
    pthread_rwlockattr_t rwlock;
    lock->family = variety->family;
    pthread_mutexattr_init(&mutex);
    pthread_rwlockattr_init(&rwlock);
    pthread_mutexattr_setpshared(&mutex, sharing);
    pthread_rwlockattr_setpshared(&rwlock, sharing);
    pthread_mutexattr_setprotocol(&mutex, variety->protocol);
    pthread_mutexattr_setrobust(&mutex, variety->robust);
    if (variety->family == FAMILY_RWLOCK) {
        pthread_rwlockattr_setkind_np(&rwlock, variety->type);
    } else {
        pthread_mutexattr_settype(&mutex, variety->type);
        lock->recursive = variety->type == PTHREAD_MUTEX_RECURSIVE;
    }
    REQUIRE(pthread_mutex_init(&lock->mutex, &mutex) == 0);
    REQUIRE(pthread_rwlock_init(&lock->rwlock, &rwlock) == 0);
    REQUIRE(pthread_spin_init(&lock->spin, sharing) == 0);
    REQUIRE(mtx_init(&lock->c11, mtx_plain) == thrd_success);
    return lock;
}

void any_lock_release(struct any_lock *lock)
{
    switch (lock->family) {
    case FAMILY_MUTEX:
    case FAMILY_TIMED:
        REQUIRE(pthread_mutex_unlock(&lock->mutex) == 0);
        break;
    case FAMILY_C11:
        REQUIRE(mtx_unlock(&lock->c11) == thrd_success);
        break;
    case FAMILY_SPIN:
        REQUIRE(pthread_spin_unlock(&lock->spin) == 0);
        break;
    case FAMILY_RWLOCK:
        REQUIRE(pthread_rwlock_unlock(&lock->rwlock) == 0);
        break;
    case FAMILY_S_LOCK:
        SpinLockRelease(&lock->slock);
        break;
    default:
        atomic_store(&lock->header, 0);
    }
}

/* glibc refuses to destroy a mutex whose count of users has gone wrong. */
void any_lock_destroy(struct any_lock *lock)
{
    REQUIRE(pthread_mutex_destroy(&lock->mutex) == 0);
    REQUIRE(pthread_mutex_destroy((pthread_mutex_t *)&lock->c11) == 0);
    REQUIRE(pthread_rwlock_trywrlock(&lock->rwlock) == 0);
    REQUIRE(pthread_rwlock_unlock(&lock->rwlock) == 0);
    munmap(lock, sizeof *lock);
}

struct worker worker_start(bool as_process, void *(*function)(void *), void *argument)
{
    struct worker worker = {0};
    if (!as_process) {
        REQUIRE(pthread_create(&worker.thread, NULL, function, argument) == 0);
        return worker;
    }
    worker.process = fork();
    REQUIRE(worker.process >= 0);
    if (worker.process == 0) {
        function(argument);
        _exit(0);
    }
    return worker;
}

void worker_join(struct worker worker)
{
    int status = 0;
    if (worker.process == 0)
        REQUIRE(pthread_join(worker.thread, NULL) == 0);
    else
        REQUIRE(waitpid(worker.process, &status, 0) == worker.process && status == 0);
}
