#include "backends/adaptive/trial.h"

#include "backends/adaptive/constants.h"

/* The last values of `countdown`. */
enum {
    BEFORE_TRIAL,
    ON_TRIAL = RETRY_RATIO + 1,
    AFTER_TRIAL
};

static void switch_policy(struct trial *trial)
{
    RELAXED_STORE(&trial->backs_off, !RELAXED_LOAD(&trial->backs_off));
}

/*
 * The policy on trial has to beat the epochs on both sides of it, so that neither a program that
 * is warming up nor one disturbed epoch decides. The more it loses by, the longer it sits out.
 */
static void judge(struct trial *trial, uint64_t rate_after)
{
    const uint64_t before = RELAXED_LOAD(&trial->rate_before);
    const uint64_t tried = RELAXED_LOAD(&trial->rate_on_trial);
    const uint64_t best = before > rate_after ? before : rate_after;
    uint64_t interval = 0;
    if (tried > best)
        switch_policy(trial);
    else if (tried < before && tried < rate_after)
        interval = 4 * (uint64_t)RELAXED_LOAD(&trial->interval) + 4;
    interval = interval < RETRY_RATIO ? interval : RETRY_RATIO;
    RELAXED_STORE(&trial->interval, (uint32_t)interval);
    RELAXED_STORE(&trial->countdown, (uint32_t)interval);
}

static void end_epoch(struct trial *trial, uint32_t rate, bool is_hot)
{
    const uint32_t countdown = RELAXED_LOAD(&trial->countdown);
    if (countdown == ON_TRIAL) {
        RELAXED_STORE(&trial->rate_on_trial, rate);
        RELAXED_STORE(&trial->countdown, AFTER_TRIAL);
        switch_policy(trial);
    } else if (countdown > ON_TRIAL) {
        judge(trial, rate);
    } else if (countdown != BEFORE_TRIAL) {
        RELAXED_STORE(&trial->countdown, countdown - 1);
    } else if (is_hot || RELAXED_LOAD(&trial->backs_off)) {
        RELAXED_STORE(&trial->rate_before, rate);
        RELAXED_STORE(&trial->countdown, ON_TRIAL);
        switch_policy(trial);
    }
}

void trial_report(struct trial *trial, uint32_t acquisitions, uint32_t waits, uint64_t now)
{
    atomic_fetch_add_explicit(&trial->acquisitions, acquisitions, memory_order_relaxed);
    atomic_fetch_add_explicit(&trial->waits, waits, memory_order_relaxed);
    /* Signed: a thread that was pre-empted after reading the clock reports from the past. */
    uint64_t started = RELAXED_LOAD(&trial->epoch_started_ns);
    const int64_t length = (int64_t)(now - started);
    if (length < EPOCH_NS ||
        !atomic_compare_exchange_strong_explicit(&trial->epoch_started_ns, &started, now,
                                                 memory_order_relaxed, memory_order_relaxed))
        return;
    const uint64_t taken = atomic_exchange_explicit(&trial->acquisitions, 0, memory_order_relaxed);
    const uint64_t waited = atomic_exchange_explicit(&trial->waits, 0, memory_order_relaxed);
    /* Where waits are further apart than a spin is long, moving the lock costs next to nothing. */
    end_epoch(trial, (uint32_t)(taken * EPOCH_NS / (uint64_t)length),
              waited * SPIN_NS >= (uint64_t)length);
}
