#include "backends/adaptive/trial.h"

#include "backends/adaptive/constants.h"

enum phase {
    PHASE_RUNNING,
    PHASE_ENTERING, /* threads are still parking or waking, so this epoch is not measured */
    PHASE_TRYING,
    PHASE_LEAVING /* nor is this one */
};

enum {
    /* A lead is a share of the faster policy's rate, in so many parts. */
    WHOLE = 1024,
    /* In epochs. Trying a policy that is half as fast this seldom costs less than the margin. */
    LONGEST_INTERVAL = 2 * MARGIN_RATIO,
    /* One wait in so many is counted, so that the trial's cache line is no second hot spot. */
    WAIT_SAMPLING = 16
};

/*
 * The verdict goes by a moving average, so that one disturbed epoch does not overturn it. Each
 * trial that agrees with it puts the next one off for longer, and the more so the wider the lead,
 * since that is what a trial loses. The lead counts only from the second trial that agrees: a
 * holder that is pre-empted during the first makes any policy look hopeless.
 */
static void judge(struct trial *trial, int64_t rate)
{
    const bool tried_back_off = RELAXED_LOAD(&trial->backs_off);
    const int64_t before = RELAXED_LOAD(&trial->rate_before);
    const int64_t gain = (rate - before) * WHOLE / ((rate > before ? rate : before) + 1);
    const int64_t lead =
        (3 * (int64_t)RELAXED_LOAD(&trial->lead) + (tried_back_off ? gain : -gain)) / 4;
    const bool backs_off = lead > WHOLE / MARGIN_RATIO;
    const bool switches = backs_off == tried_back_off;
    uint64_t interval = RELAXED_LOAD(&trial->interval);
    const uint64_t to_repay = (uint64_t)(lead < 0 ? -lead : lead) * 4 * MARGIN_RATIO / WHOLE;
    if (switches)
        interval = 0;
    else if (gain > WHOLE / MARGIN_RATIO)
        interval /= 4;
    else
        interval = 4 * interval + 4 + (interval > 0 ? to_repay : 0);
    interval = interval < LONGEST_INTERVAL ? interval : LONGEST_INTERVAL;
    RELAXED_STORE(&trial->lead, (int32_t)lead);
    RELAXED_STORE(&trial->backs_off, backs_off);
    RELAXED_STORE(&trial->interval, (uint32_t)interval);
    RELAXED_STORE(&trial->countdown, (uint32_t)interval);
}

static void end_epoch(struct trial *trial, enum phase phase, uint32_t rate, bool is_hot)
{
    const uint32_t countdown = RELAXED_LOAD(&trial->countdown);
    const bool backs_off = RELAXED_LOAD(&trial->backs_off);
    if (phase == PHASE_TRYING) {
        judge(trial, rate);
    } else if (phase == PHASE_RUNNING) {
        if (countdown > 0 && countdown <= LONGEST_INTERVAL) {
            RELAXED_STORE(&trial->countdown, countdown - 1);
            return;
        }
        if (!is_hot && !backs_off)
            return;
        RELAXED_STORE(&trial->rate_before, rate);
        RELAXED_STORE(&trial->backs_off, !backs_off);
    }
    RELAXED_STORE(&trial->phase, phase == PHASE_LEAVING ? PHASE_RUNNING : phase + 1);
}

/* Where waits are further apart than a spin is long, moving the lock costs next to nothing. */
static void measure_epoch(struct trial *trial, const struct waiter *waiter, enum phase phase,
                          uint64_t length_ns)
{
    const uint64_t waits = atomic_exchange_explicit(&trial->waits, 0, memory_order_relaxed);
    const bool is_hot = waits * SPIN_NS >= length_ns;
    if (RELAXED_LOAD(&trial->identity) != waiter->identity || length_ns > PARK_NS) {
        RELAXED_STORE(&trial->identity, waiter->identity);
        RELAXED_STORE(&trial->phase, PHASE_LEAVING);
        RELAXED_STORE(&trial->backs_off, false);
        RELAXED_STORE(&trial->countdown, 0);
        RELAXED_STORE(&trial->interval, 0);
        RELAXED_STORE(&trial->lead, 0);
        return;
    }
    const uint32_t count = waiter->protocol->acquisitions(waiter);
    const uint64_t taken = count - RELAXED_LOAD(&trial->acquisitions);
    RELAXED_STORE(&trial->acquisitions, count);
    end_epoch(trial, phase, (uint32_t)(taken * (EPOCH_NS / 2) / length_ns), is_hot);
}

bool trial_says_back_off(struct trial *trial, const struct waiter *waiter, uint32_t untold)
{
    /* Signed: a thread that was pre-empted after reading the clock comes from the past. */
    uint64_t started = RELAXED_LOAD(&trial->epoch_started_ns);
    const int64_t length = (int64_t)(waiter->started_ns - started);
    if (RELAXED_LOAD(&trial->identity) != waiter->identity && length <= PARK_NS)
        return false;
    untold += waiter->random <= UINT32_MAX / WAIT_SAMPLING ? WAIT_SAMPLING : 0;
    if (untold > 0)
        atomic_fetch_add_explicit(&trial->waits, untold, memory_order_relaxed);
    const enum phase phase = RELAXED_LOAD(&trial->phase) % (PHASE_LEAVING + 1);
    if (length >= (phase == PHASE_ENTERING || phase == PHASE_LEAVING ? EPOCH_NS / 2 : EPOCH_NS) &&
        atomic_compare_exchange_strong_explicit(&trial->epoch_started_ns, &started,
                                                waiter->started_ns, memory_order_relaxed,
                                                memory_order_relaxed))
        measure_epoch(trial, waiter, phase, (uint64_t)length);
    return RELAXED_LOAD(&trial->backs_off);
}
