#include "tools/proc/futexes.h"

#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/cli/memory.h"

enum {
    /* Older headers lack the names of this operation, and of two calls that all CPUs number alike.
     */
    LOCK_PI2 = 13,
    CALL_FUTEX_WAITV = 449,
    CALL_FUTEX_WAIT = 455,
    THREAD_ID_MAX = 1 << 22,
    /* glibc keeps a thread's id this near the start of its descriptor, on every CPU. */
    DESCRIPTOR_SEARCHED = 1024,

    /* A mutex's word while threads sleep on it, and the bits of its kind. */
    MUTEX_CONTENDED = 2,
    MUTEX_TYPE = 3,
    MUTEX_ROBUST = 16,
    MUTEX_PROTECT = 64,
    MUTEX_SHARED = 128,
    MUTEX_KIND_BITS = 1023,

    /* The bits of an rwlock's count of readers, and of its two futex words. */
    RWLOCK_WRITE_PHASE = 1,
    RWLOCK_WRITE_LOCKED = 2,
    RWLOCK_READERS_WAIT = 4,
    RWLOCK_WORD_SET = 1,
    RWLOCK_WORD_SLEPT_ON = 2
};

static const enum lock_kind kind_of_use[] = {[USE_UNKNOWN] = KIND_FUTEX,
                                             [USE_MUTEX] = KIND_MUTEX,
                                             [USE_RWLOCK] = KIND_RWLOCK,
                                             [USE_LIBC] = KIND_LIBC,
                                             [USE_JOIN] = KIND_FUTEX};

enum lock_kind futex_use_kind(enum futex_use use)
{
    return kind_of_use[use];
}

enum futex_use futex_use_of(enum lock_kind kind)
{
    for (enum futex_use use = USE_UNKNOWN; use < COUNT_OF(kind_of_use); use++) {
        if (kind_of_use[use] == kind)
            return use;
    }
    return USE_UNKNOWN;
}

static unsigned operation_of(const struct task_call *call)
{
    return (unsigned)call->arguments[1] & (unsigned)FUTEX_CMD_MASK;
}

static bool inherits_priority(const struct task_call *call)
{
    return operation_of(call) == FUTEX_LOCK_PI || operation_of(call) == LOCK_PI2;
}

static bool is_newer_call(const struct task_call *call)
{
    return call->number == CALL_FUTEX_WAITV || call->number == CALL_FUTEX_WAIT;
}

bool call_is_futex_sleep(const struct task_call *call)
{
    if (is_newer_call(call))
        return true;
    unsigned operation = operation_of(call);
    return call->pc && call->number == SYS_futex &&
           (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ||
            operation == FUTEX_WAIT_REQUEUE_PI || inherits_priority(call));
}

static bool is_thread_id(int64_t number)
{
    return number > 0 && number <= THREAD_ID_MAX;
}

static bool read_mutex(int32_t thread, uint32_t expected, struct futex_sleep *sleep)
{
    pthread_mutex_t mutex;
    if (task_read_memory(thread, sleep->lock, &mutex, sizeof mutex) != sizeof mutex)
        return false;
    int kind = mutex.__data.__kind;
    int32_t owner = mutex.__data.__owner;
    bool robust = kind & MUTEX_ROBUST;
    bool counts = robust || (kind & (MUTEX_TYPE | MUTEX_PROTECT)) == PTHREAD_MUTEX_RECURSIVE ||
                  (kind & MUTEX_PROTECT);
    bool slept_on = robust ? expected == (FUTEX_WAITERS | (uint32_t)owner)
                           : (kind & MUTEX_PROTECT ? expected & 3 : expected) == MUTEX_CONTENDED;
    if (!slept_on || (kind & ~MUTEX_KIND_BITS) || !is_thread_id(owner) ||
        mutex.__data.__nusers - 1 >= THREAD_ID_MAX || (mutex.__data.__count != 0) != counts)
        return false;
    sleep->use = USE_MUTEX;
    sleep->holder = owner;
    sleep->shared = kind & MUTEX_SHARED;
    return true;
}

/* Whether there is an rwlock whose member at `offset` is slept on. */
static bool read_rwlock(int32_t thread, uint32_t expected, size_t offset, struct futex_sleep *sleep)
{
    pthread_rwlock_t lock;
    if (task_read_memory(thread, sleep->lock - offset, &lock, sizeof lock) != sizeof lock)
        return false;
    const unsigned word_max = RWLOCK_WORD_SET | RWLOCK_WORD_SLEPT_ON;
    unsigned readers = lock.__data.__readers;
    int32_t writer = lock.__data.__cur_writer;
    bool slept_on =
        offset == 0 ? expected & RWLOCK_READERS_WAIT : (expected | RWLOCK_WORD_SET) == word_max;
    /* Whoever sleeps on an rwlock, some writer holds it or is first in line. */
    if (!slept_on || !(readers & RWLOCK_WRITE_LOCKED) ||
        !(lock.__data.__writers_futex & RWLOCK_WORD_SET) ||
        lock.__data.__writers_futex > word_max || lock.__data.__wrphase_futex > word_max ||
        lock.__data.__pad3 || lock.__data.__pad4 || lock.__data.__shared > 1 ||
        (readers & RWLOCK_WRITE_PHASE ? !is_thread_id(writer) : writer != 0))
        return false;
    *sleep = (struct futex_sleep){USE_RWLOCK, sleep->lock - offset, writer, sleep->timed,
                                  lock.__data.__shared != 0};
    return true;
}

/* The offset is private, but the same in all releases of glibc, so our own descriptor shows it. */
int32_t id_in_descriptor(int32_t thread, uint64_t descriptor)
{
    const int32_t *own = (const int32_t *)pthread_self();
    const int32_t own_id = (int32_t)syscall(SYS_gettid);
    int32_t id = 0;
    for (size_t i = 0; i < DESCRIPTOR_SEARCHED / sizeof id; i++) {
        if (own[i] == own_id) {
            (void)task_read_memory(thread, descriptor + i * sizeof id, &id, sizeof id);
            break;
        }
    }
    return id;
}

/* A stdio stream's lock is recursive, so it records the descriptor of its holder. */
static bool read_stream_lock(int32_t thread, struct futex_sleep *sleep)
{
    struct {
        int32_t word;
        uint32_t depth;
        uint64_t owner;
    } lock;
    if (task_read_memory(thread, sleep->lock, &lock, sizeof lock) != sizeof lock ||
        lock.word != MUTEX_CONTENDED || lock.depth > UINT16_MAX)
        return false;
    int32_t holder = id_in_descriptor(thread, lock.owner);
    if (!is_thread_id(holder))
        return false;
    sleep->use = USE_LIBC;
    sleep->holder = holder;
    return true;
}

/*
 * A join sleeps on a shared futex in the descriptor of the thread that it awaits: on its id, or
 * from glibc 2.43 on a word further in. The id is found by the list of robust mutexes that follows
 * it.
 */
static int32_t joined_thread(int32_t thread, const struct task_call *call)
{
    struct {
        int32_t id;
        int32_t unused;
        uint64_t last_mutex;
        struct robust_list_head mutexes;
    } found;
    const long word_offset = -(long)offsetof(pthread_mutex_t, __data.__list.__next);
    const uint64_t start = (call->arguments[0] & ~UINT64_C(7)) - DESCRIPTOR_SEARCHED;
    char memory[DESCRIPTOR_SEARCHED + sizeof found];
    if ((call->arguments[1] & FUTEX_PRIVATE_FLAG) ||
        task_read_memory(thread, start, memory, sizeof memory) != sizeof memory)
        return 0;
    for (size_t back = 0; back <= DESCRIPTOR_SEARCHED; back += sizeof(uint64_t)) {
        memcpy(&found, memory + DESCRIPTOR_SEARCHED - back, sizeof found);
        if (found.mutexes.futex_offset == word_offset && is_thread_id(found.id) &&
            found.mutexes.list.next)
            return found.id;
    }
    return 0;
}

struct futex_sleep futex_sleep_read(int32_t thread, const struct task_call *call, bool by_glibc)
{
    struct futex_sleep sleep = {.lock = call->arguments[0], .timed = call->arguments[3] != 0};
    uint32_t expected = (uint32_t)call->arguments[2];
    uint32_t word = 0;
    if (is_newer_call(call)) /* futex_waitv has a list of words, and no one lock */
        return (struct futex_sleep){.lock = call->number == CALL_FUTEX_WAIT ? sleep.lock : 0};
    if (inherits_priority(call)) {
        (void)task_read_memory(thread, sleep.lock, &word, sizeof word);
        return (struct futex_sleep){USE_MUTEX, sleep.lock, (int32_t)(word & FUTEX_TID_MASK),
                                    sleep.timed, !(call->arguments[1] & FUTEX_PRIVATE_FLAG)};
    }
    if (!by_glibc || read_mutex(thread, expected, &sleep) ||
        read_rwlock(thread, expected, offsetof(pthread_rwlock_t, __data.__writers_futex), &sleep) ||
        read_rwlock(thread, expected, offsetof(pthread_rwlock_t, __data.__wrphase_futex), &sleep) ||
        read_rwlock(thread, expected, 0, &sleep))
        return sleep;
    /* Of glibc's sleeps, only those for a plain lock use this operation. */
    if (operation_of(call) == FUTEX_WAIT && expected == MUTEX_CONTENDED &&
        read_stream_lock(thread, &sleep))
        return sleep;
    sleep.holder = joined_thread(thread, call);
    sleep.use = sleep.holder ? USE_JOIN : USE_UNKNOWN;
    return sleep;
}

bool futex_sleep_read_holder(int32_t thread, struct futex_sleep *sleep)
{
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
    if (sleep->use == USE_LIBC)
        return read_mutex(thread, MUTEX_CONTENDED, sleep) || read_stream_lock(thread, sleep);
    if (sleep->use == USE_MUTEX &&
        task_read_memory(thread, sleep->lock, &mutex, sizeof mutex) == sizeof mutex) {
        sleep->holder = is_thread_id(mutex.__data.__owner) ? mutex.__data.__owner : 0;
        sleep->shared = mutex.__data.__kind & MUTEX_SHARED;
        return true;
    }
    if (sleep->use == USE_RWLOCK &&
        task_read_memory(thread, sleep->lock, &rwlock, sizeof rwlock) == sizeof rwlock) {
        sleep->holder = is_thread_id(rwlock.__data.__cur_writer) ? rwlock.__data.__cur_writer : 0;
        sleep->shared = rwlock.__data.__shared != 0;
        return true;
    }
    return false;
}
