/*
 * Threads that take one mutex through the real protocol and a real backend. In place of
 * backends/system.c and clock.c there are the simulator's futex and a clock that jumps at random.
 */
#include <assert.h>
#include <errno.h>
#include <string.h>

#include "backends/adaptive/constants.h"
#include "backends/buckets.h"
#include "interpose/hosts/pthread/mutex_word.h"
#include "interpose/platform/per_thread.h"
#include "interpose/record/blame.h"
#include "tests/models/weak/model.h"

enum {
    SECTIONS = 3,
    /* Enough for `adaptive` to take a thread for a heavy user. */
    OTHER_ACQUISITIONS = 1000,
    /* Of the readings of the clock, one in so many finds that the thread lost its CPU. */
    PRE_EMPTION_ODDS = 64
};

struct system system_state;
struct glibc glibc;
char model_single_threaded;
THREAD_LOCAL uintptr_t own_offset;

static struct buckets table;
static pthread_mutex_t mutex;
static struct protocol protocol;
static struct backend_spec spec;
static uint64_t clock_ns;
static bool is_libc;

void glibc_resolve(void)
{
    assert(!"a wait was left to glibc");
}

/* Outside the library, a thread's variables are plain thread-local ones. */
bool per_thread_claim(void)
{
    return true;
}

void blame_note_wake(const volatile void *lock)
{
    (void)lock;
}

/* Only word_wait_plainly() calls it, to sleep. */
long system_call(long number, long a, long b, long c, long d, long e, long f)
{
    (void)number, (void)b, (void)d, (void)e, (void)f;
    return -model_sleep((_Atomic uint32_t *)a, (uint32_t)c, FUTEX_ANYONE, false);
}

uint64_t system_now(void)
{
    return clock_ns += model_random(PRE_EMPTION_ODDS) ? GRACE_NS / 2 : STARVING_NS;
}

bool system_has_passed(const struct deadline *deadline)
{
    (void)deadline;
    return false;
}

int futex_sleep(_Atomic uint32_t *word, uint32_t expected, bool shared, uint32_t bits,
                const struct deadline *deadline)
{
    (void)shared;
    return model_sleep(word, expected, bits, deadline != NULL);
}

int futex_sleep_for(_Atomic uint32_t *word, uint32_t expected, bool shared, uint32_t bits,
                    uint64_t duration_ns)
{
    (void)shared;
    int error = model_sleep(word, expected, bits, true);
    clock_ns += error == ETIMEDOUT ? duration_ns : 0;
    return error;
}

bool futex_wake_one(_Atomic uint32_t *word, bool shared, uint32_t bits)
{
    (void)shared;
    return model_wake(word, bits);
}

void system_nap(uint64_t duration_ns)
{
    clock_ns += duration_ns;
    model_yield();
}

void system_yield(void)
{
    model_yield();
}

/*
 * "naps" is the same word with no sleep, as a spinlock has it, under a host that inlines locking.
 * "libc" is one of glibc's own locks, where one thread waits as glibc does.
 */
bool subject_choose(const char *backend, const char *host)
{
    char error[SPEC_ERROR_MAX];
    protocol = mutex_protocol;
    if (strcmp(host, "naps") == 0) {
        protocol.sleep = NULL;
        protocol.shortest_nap_ns = SPIN_NS;
        protocol.longest_nap_ns = STARVING_NS;
        protocol.hides_acquisitions = true;
    } else if (strcmp(host, "libc") == 0) {
        protocol = word_protocol;
        is_libc = true;
    } else if (strcmp(host, "shared") == 0) {
        mutex.__data.__kind = MUTEX_SHARED;
    } else if (strcmp(host, "private") != 0) {
        return false;
    }
    bucket_table = &table;
    return spec_parse(backend, &spec, error);
}

void subject_reset(void)
{
    mutex.__data.__nusers = 0;
    clock_ns = SECOND;
    unlock_way = spec.option[OPTION_UNLOCK] == UNLOCK_STORE ? UNLOCK_STORES : UNLOCK_NEVER_STORED;
    /* A plain write sets the first value that the simulator finds. */
    bucket_for(1)->adaptive.trial.backs_off = model_random(2);
}

static void lock(unsigned thread)
{
    if (!is_reserved(&mutex, false) && mutex_try(&mutex, false))
        return;
    struct waiter waiter = {.protocol = &protocol,
                            .lock = &mutex,
                            .identity = 1,
                            .reservation = is_libc ? NULL : reservation_for(&mutex, false),
                            .spec = spec,
                            .started_ns = system_now(),
                            .random = model_random(UINT16_MAX),
                            .numa_node = thread % 2,
                            .thread = thread};
    backends[is_libc && thread == 1 ? BACKEND_native : spec.backend]->wait(&waiter);
    assert(waiter.status == 0 && !waiter.gave_up);
    /* Such a lock has no owner. This stands in for the count of users that is checked below. */
    mutex.__data.__nusers += is_libc;
}

void subject_run(unsigned thread)
{
    const bool shared = mutex.__data.__kind & MUTEX_SHARED;
    for (unsigned i = 0; i < SECTIONS; i++) {
        thread_acquisitions += OTHER_ACQUISITIONS;
        lock(thread);
        model_section();
        assert(mutex.__data.__nusers == 1);
        if (mutex_release(&mutex, shared))
            futex_wake_one(mutex_word(&mutex), shared, FUTEX_ANYONE);
    }
}
