/*
 * The little that waiting needs from the kernel. Everything sleeps through futex, the one system
 * call that a program with locks is sure to be allowed. Nothing here changes errno or is a
 * cancellation point.
 */
#ifndef SPINSHIM_BACKENDS_SYSTEM_H
#define SPINSHIM_BACKENDS_SYSTEM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

#define HIDDEN __attribute__((visibility("hidden")))

/*
 * Initial-exec, since the other models may call malloc at a thread's first access. The library may
 * have only 128 bytes of this, so it is for what an uncontended lock needs.
 */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/*
 * For the rest of a thread's state: declare `static PER_THREAD int count;` and use `OWN(count)`. It
 * starts as zeroes. interpose/platform/per_thread.h says when a thread has its own copy.
 */
extern HIDDEN THREAD_LOCAL uintptr_t own_offset;
#ifdef IN_LIBRARY
#define PER_THREAD __attribute__((section("per_thread")))
#define OWN(variable) (*(__typeof__(variable) *)own_copy(&(variable)))

static inline void *own_copy(void *variable)
{
    __asm__("" : "+r"(variable)); /* or the compiler takes the sum to lie within the variable */
    return (void *)((uintptr_t)variable + own_offset);
}
#else
#define PER_THREAD THREAD_LOCAL
#define OWN(variable) (variable)
#endif

#define FUTEX_ANYONE UINT32_MAX

/* Flags, hints and figures that no other memory depends on. Each use says why that is so. */
#define RELAXED_LOAD(object) atomic_load_explicit(object, memory_order_relaxed)
#define RELAXED_STORE(object, value) atomic_store_explicit(object, value, memory_order_relaxed)

struct deadline {
    clockid_t clock; /* CLOCK_REALTIME or CLOCK_MONOTONIC */
    const struct timespec *time;
};

enum {
    SYSTEM_CALL_WORDS = 8
};

struct system {
    /* libc's own, because an interposed clock may lie, or take a lock. */
    int (*read_clock)(clockid_t, struct timespec *);
    /* A bit for each system call that a seccomp filter may punish. Only start-up clears any. */
    _Atomic uint64_t forbidden[SYSTEM_CALL_WORDS];
    /* How many CPUs the program could use when it started. It is only reported. */
    uint32_t cpus;
    /* Every thread is taken to share one CPU. A stale value costs one spin or one sleep. */
    _Atomic bool one_cpu;
};

extern struct system system_state;

/*
 * Ask this before any system call but futex, as in system_allows(SYS_sched_yield). Under a filter
 * it is true only for calls that passed a trial in interpose/platform/filter_probe.c. Relaxed: the
 * gate closes the gap between the question and the call.
 */
static inline bool system_allows(long number)
{
    return !(RELAXED_LOAD(&system_state.forbidden[number / 64]) >> number % 64 & 1);
}

/*
 * A thread that installs a filter shuts the gate, and then waits until nobody is inside. Both are
 * sequentially consistent, so one side sees that it has to give way.
 */
struct system_gate {
    _Alignas(64) _Atomic unsigned inside;
    _Atomic bool shut;
};

extern struct system_gate system_gate;

/* False if it is shut. Otherwise lower `inside` afterwards. */
bool system_gate_enter(void);

/* Returns -errno on failure. Once the gate is shut, all but futex give -ENOSYS. */
long system_call(long number, long a, long b, long c, long d, long e, long f);

/* CLOCK_MONOTONIC; see backends/clock.h. */
uint64_t system_now(void);

bool system_has_passed(const struct deadline *deadline);

/*
 * Sleeps while `*word` is `expected`. Returns 0 when woken, else ETIMEDOUT, EAGAIN or EINTR.
 * `deadline` may be NULL. A wake reaches only sleepers whose `bits` overlap its own.
 */
int futex_sleep(_Atomic uint32_t *word, uint32_t expected, bool shared, uint32_t bits,
                const struct deadline *deadline);
int futex_sleep_for(_Atomic uint32_t *word, uint32_t expected, bool shared, uint32_t bits,
                    uint64_t duration_ns);
/* True if somebody was asleep. */
bool futex_wake_one(_Atomic uint32_t *word, bool shared, uint32_t bits);

/* Whether the word could be read without a fault. */
bool system_can_read(uintptr_t address);

void system_nap(uint64_t duration_ns);
void system_yield(void);

/* Which CPU the thread is on; any number if that is not known. */
uint32_t system_cpu(void);

#endif
