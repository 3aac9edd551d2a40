#include "interpose/record/hold_sampling.h"

enum {
    /*
     * Two clock readings cost several times a lock and unlock. So every hold is timed only at
     * first, and while holds are long enough for that not to matter. Otherwise one in so many is.
     */
    TIMED_AT_FIRST = 1024,
    LONG_HOLD_NS = 2000,
    HOLD_SAMPLING = 64,
    /*
     * Walking the stack at every acquisition would slow a thread that takes 100,000 mutexes a
     * second by a third. Such a thread does it for one hold in 16.
     */
    LAP_HOLDS = 64,
    BUSY_HOLD_GAP_NS = 10000,
    CALLER_SAMPLING = 16
};

THREAD_LOCAL uint8_t timing_skips;
THREAD_LOCAL uint8_t caller_skips;

bool timing_is_sampled(const struct record *record)
{
    const uint64_t count = record_figure(record, FIGURE_ACQUISITIONS);
    return count >= TIMED_AT_FIRST && record_figure(record, FIGURE_HOLD_NS) < count * LONG_HOLD_NS;
}

/* At random, so that no pattern in the program's holds can keep in step with the samples. */
static uint8_t skips_for(unsigned sampling)
{
    return (uint8_t)(thread_random() % (2 * sampling - 1));
}

bool callers_are_due(void)
{
    static PER_THREAD uint64_t lap_started_ns;
    static PER_THREAD uint32_t lap_holds;
    static PER_THREAD bool busy;
    if (caller_skips > 0) {
        caller_skips--;
        return false;
    }
    if (OWN(lap_holds) >= LAP_HOLDS) {
        const uint64_t now = system_now();
        OWN(busy) = now - OWN(lap_started_ns) < (uint64_t)OWN(lap_holds) * BUSY_HOLD_GAP_NS;
        OWN(lap_started_ns) = now;
        OWN(lap_holds) = 0;
    }
    caller_skips = OWN(busy) ? skips_for(CALLER_SAMPLING) : 0;
    OWN(lap_holds) += caller_skips + 1U;
    return true;
}

uint8_t next_timing_weight(void)
{
    if (timing_skips > 0) {
        timing_skips--;
        return 0;
    }
    timing_skips = skips_for(HOLD_SAMPLING);
    return HOLD_SAMPLING;
}
