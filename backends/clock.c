#include "backends/clock.h"

#include <string.h>

#include "backends/arch/arch.h"
#include "backends/system.h"

enum {
    /* So short that NTP, which slews by 0.05% at most, cannot move the clock by a microsecond. */
    SPAN_NS = 1000000,
    /* Two measurements of the counter's rate must agree to one part in so many. */
    AGREEMENT = 1024,
    SCALE_SHIFT = 24
};

static _Atomic bool counter_is_trusted; /* relaxed: either way of reading is right at any time */

/* Atomic only because a signal handler may read the clock too. */
static THREAD_LOCAL struct {
    _Atomic uint64_t ticks; /* with `ns`, one reading of both clocks */
    _Atomic uint64_t ns;
    _Atomic uint32_t scale; /* nanoseconds a tick, shifted; measured between two such readings */
    _Atomic uint32_t span;  /* for how many ticks they may be used; 0 while they may not */
    _Atomic uint64_t latest_ns;
} anchor;

void clock_start(const char *source)
{
    RELAXED_STORE(&counter_is_trusted, ARCH_HAS_TICKS && strcmp(source, "tsc\n") == 0);
}

static uint64_t libc_now(void)
{
    struct timespec now;
    (void)system_state.read_clock(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/*
 * A suspend, a migration, a counter that the kernel has given up, or a pre-emption between the two
 * readings gives a rate unlike the last one. The counter then rests until two rates agree again.
 */
static __attribute__((noinline)) uint64_t renew_anchor(uint64_t ticks)
{
    const uint64_t ns = libc_now();
    const uint64_t passed_ns = ns - RELAXED_LOAD(&anchor.ns);
    const uint64_t passed_ticks = ticks - RELAXED_LOAD(&anchor.ticks);
    RELAXED_STORE(&anchor.span, 0);
    if (passed_ns < SPAN_NS / 2)
        return ns;
    const bool is_prompt = arch_ticks() - ticks < passed_ticks / passed_ns * (SPAN_NS / AGREEMENT);
    const uint64_t last = RELAXED_LOAD(&anchor.scale);
    const uint64_t scale =
        passed_ticks && passed_ns < 1000 * SECOND ? (passed_ns << SCALE_SHIFT) / passed_ticks : 0;
    atomic_signal_fence(memory_order_seq_cst);
    RELAXED_STORE(&anchor.ticks, ticks);
    RELAXED_STORE(&anchor.ns, ns);
    RELAXED_STORE(&anchor.scale, (uint32_t)scale);
    atomic_signal_fence(memory_order_seq_cst);
    if (is_prompt && (scale > last ? scale - last : last - scale) < scale / AGREEMENT)
        RELAXED_STORE(&anchor.span, (uint32_t)(((uint64_t)SPAN_NS << SCALE_SHIFT) / scale));
    return ns;
}

uint64_t system_now(void)
{
    if (!RELAXED_LOAD(&counter_is_trusted))
        return libc_now();
    const uint64_t base = RELAXED_LOAD(&anchor.ticks);
    atomic_signal_fence(memory_order_seq_cst);
    const uint64_t ticks = arch_ticks();
    const bool is_fresh = ticks - base < RELAXED_LOAD(&anchor.span);
    uint64_t now =
        RELAXED_LOAD(&anchor.ns) + ((ticks - base) * RELAXED_LOAD(&anchor.scale) >> SCALE_SHIFT);
    atomic_signal_fence(memory_order_seq_cst);
    if (!is_fresh || base != RELAXED_LOAD(&anchor.ticks))
        now = renew_anchor(arch_ticks());
    const uint64_t latest = RELAXED_LOAD(&anchor.latest_ns);
    /* A fork into another time namespace moves the clock by more than scaling could err. */
    if (now < latest && latest - now < SPAN_NS)
        return latest;
    RELAXED_STORE(&anchor.latest_ns, now);
    return now;
}

int futex_sleep_for(_Atomic uint32_t *word, uint32_t expected, bool shared, uint32_t bits,
                    uint64_t duration_ns)
{
    /* From the clock itself, since the kernel knows no relative form of this wait. */
    uint64_t end = system_now() + duration_ns;
    struct timespec time = {.tv_sec = (time_t)(end / SECOND), .tv_nsec = (long)(end % SECOND)};
    return futex_sleep(word, expected, shared, bits, &(struct deadline){CLOCK_MONOTONIC, &time});
}

void system_nap(uint64_t duration_ns)
{
    _Atomic uint32_t nobody_wakes = 0;
    (void)futex_sleep_for(&nobody_wakes, 0, false, FUTEX_ANYONE, duration_ns);
}
