#include "backends/pace.h"

enum {
    /* Long against a patient waiter's turn, short against a change in the program. */
    EPOCH_NS = 4000000,
    /* A thread reports this seldom, so that the trial's cache line is no second hot spot. */
    REPORT_NS = 100000,
    RATE_SHIFT = 20,
    /* With under one wait in 20 us, eager waiting costs too little for another pace to win. */
    HOT_WAITS = EPOCH_NS / 20000,
    /* In epochs. A pace that loses by half sits out at least a quarter of this. */
    LONGEST_TRIAL_INTERVAL = 128,
    /* A thread's count from before this is left out. It allows for a long wait for a CPU. */
    STALE_EPOCHS = 64,
    /* After so long without a report, what was learnt is forgotten. */
    COOLING_EPOCHS = 16,
    /* A slower pace delays waiters, so it has to win by 1/16. */
    MARGIN_SHIFT = 4,
    /* A rate that has moved by 1/4 means that the program has, and not just the noise. */
    CHANGE_SHIFT = 2,
    /* A lock with over a quarter of a thread's waits always has one of its tallies. */
    TALLIES = 3,
    /* So many waits elsewhere displace a lock that has gone quiet. */
    TOP_SCORE = 16
};

THREAD_LOCAL uint32_t thread_acquisitions;

/*
 * What a thread has yet to report to one trial. Each trial hears of all the thread's acquisitions:
 * shared out among trials, they would go wherever a pace moves the waits, and not count for it.
 */
struct tally {
    const struct pace_trial *trial;
    uint64_t reported_ns;
    uint32_t reported;
    uint16_t waits;
    uint16_t score;
};

static THREAD_LOCAL struct tally tallies[TALLIES];
static THREAD_LOCAL uint32_t acquisitions_at_last_wait;

/* Misra and Gries's count of frequent items. NULL for a lock that is not among them. */
static struct tally *tally_for(const struct pace_trial *trial)
{
    struct tally *vacant = NULL;
    for (struct tally *tally = tallies; tally < tallies + TALLIES; tally++) {
        if (tally->trial == trial) {
            if (tally->score < TOP_SCORE)
                tally->score++;
            return tally;
        }
        vacant = tally->score == 0 ? tally : vacant;
    }
    if (vacant)
        *vacant = (struct tally){.trial = trial, .score = 1};
    for (struct tally *tally = tallies; !vacant && tally < tallies + TALLIES; tally++)
        tally->score--;
    return vacant;
}

static uint32_t best_pace(const struct pace_trial *trial)
{
    uint32_t best = PACE_EAGER;
    uint32_t to_beat = RELAXED_LOAD(&trial->rates[PACE_EAGER]);
    to_beat += to_beat >> MARGIN_SHIFT;
    for (uint32_t pace = PACE_EAGER + 1; pace < PACE_COUNT; pace++) {
        uint32_t rate = RELAXED_LOAD(&trial->rates[pace]);
        if (rate > to_beat) {
            best = pace;
            to_beat = rate;
        }
    }
    return best;
}

/* Longer while trials confirm the winner, and the more the worst pace costs to try. */
static uint32_t next_interval(const struct pace_trial *trial, uint32_t winner, bool confirmed)
{
    const uint64_t top = RELAXED_LOAD(&trial->rates[winner]);
    uint64_t interval = confirmed ? RELAXED_LOAD(&trial->trial_interval) * UINT64_C(2) + 2 : 0;
    for (unsigned pace = 0; pace < PACE_COUNT; pace++) {
        uint64_t rate = RELAXED_LOAD(&trial->rates[pace]);
        uint64_t by_cost = rate < top ? (top - rate) * (LONGEST_TRIAL_INTERVAL / 2) / top : 0;
        interval = by_cost > interval ? by_cost : interval;
    }
    return interval < LONGEST_TRIAL_INTERVAL ? (uint32_t)interval : LONGEST_TRIAL_INTERVAL;
}

static bool is_well_above(uint32_t high, uint32_t low)
{
    return high > low && high - low > low >> CHANGE_SHIFT;
}

/*
 * Counts down to the next trial, and says whether it is due. A program that is warming up favours
 * whichever pace is tried last, so a rise voids the result at once. A fall is more often a passing
 * disturbance, and only keeps the old rates out of the next trial.
 */
static bool trial_is_due(struct pace_trial *trial, uint32_t best)
{
    const uint32_t rate = RELAXED_LOAD(&trial->rates[best]);
    const uint32_t winning_rate = RELAXED_LOAD(&trial->winning_rate);
    const uint32_t left = RELAXED_LOAD(&trial->epochs_to_trial);
    const bool has_risen = is_well_above(rate, winning_rate);
    if (!has_risen && left > 0 && left <= LONGEST_TRIAL_INTERVAL) {
        RELAXED_STORE(&trial->epochs_to_trial, left - 1);
        return false;
    }
    for (unsigned pace = 0; pace < PACE_COUNT; pace++) {
        if (pace != best && (has_risen || is_well_above(winning_rate, rate)))
            RELAXED_STORE(&trial->rates[pace], 0);
    }
    return true;
}

/* A round of trials gives one epoch to each pace after the best, in a circle. */
static void next_epoch(struct pace_trial *trial, uint32_t rate, uint32_t waits)
{
    const uint32_t current = RELAXED_LOAD(&trial->current) % PACE_COUNT;
    const uint32_t best = RELAXED_LOAD(&trial->best) % PACE_COUNT;
    const uint32_t old_rate = RELAXED_LOAD(&trial->rates[current]);
    const uint32_t following = (current + 1) % PACE_COUNT;
    RELAXED_STORE(&trial->rates[current], old_rate ? old_rate / 2 + rate / 2 : rate);
    if (current == best &&
        (!trial_is_due(trial, best) || (best == PACE_EAGER && waits < HOT_WAITS)))
        return;
    if (following != best) {
        RELAXED_STORE(&trial->current, following);
    } else {
        const uint32_t winner = best_pace(trial);
        const uint32_t interval = next_interval(trial, winner, winner == best);
        RELAXED_STORE(&trial->trial_interval, interval);
        RELAXED_STORE(&trial->epochs_to_trial, interval);
        RELAXED_STORE(&trial->winning_rate, RELAXED_LOAD(&trial->rates[winner]));
        RELAXED_STORE(&trial->best, winner);
        RELAXED_STORE(&trial->current, winner);
    }
}

static void forget(struct pace_trial *trial)
{
    RELAXED_STORE(&trial->current, PACE_EAGER);
    RELAXED_STORE(&trial->best, PACE_EAGER);
    RELAXED_STORE(&trial->trial_interval, 0);
    RELAXED_STORE(&trial->epochs_to_trial, 0);
    for (unsigned pace = 0; pace < PACE_COUNT; pace++)
        RELAXED_STORE(&trial->rates[pace], 0);
}

static void report(struct pace_trial *trial, struct tally *tally, uint64_t now)
{
    if (now - tally->reported_ns < STALE_EPOCHS * (uint64_t)EPOCH_NS) {
        atomic_fetch_add_explicit(&trial->acquisitions, thread_acquisitions - tally->reported,
                                  memory_order_relaxed);
        atomic_fetch_add_explicit(&trial->waits, tally->waits, memory_order_relaxed);
    }
    tally->reported_ns = now;
    tally->reported = thread_acquisitions;
    tally->waits = 0;

    uint64_t started = RELAXED_LOAD(&trial->epoch_started_ns);
    if ((now - started < EPOCH_NS || started - now < EPOCH_NS) ||
        !atomic_compare_exchange_strong_explicit(&trial->epoch_started_ns, &started, now,
                                                 memory_order_relaxed, memory_order_relaxed))
        return;
    uint64_t acquisitions = atomic_exchange_explicit(&trial->acquisitions, 0, memory_order_relaxed);
    uint32_t waits = atomic_exchange_explicit(&trial->waits, 0, memory_order_relaxed);
    if (now - started > COOLING_EPOCHS * (uint64_t)EPOCH_NS)
        forget(trial); /* the lock has cooled down */
    else
        next_epoch(trial, (uint32_t)((acquisitions << RATE_SHIFT) / (now - started)), waits);
}

struct pacing pace_for_wait(struct pace_trial *trial, uint64_t now)
{
    struct pacing pacing = {.pace = PACE_EAGER,
                            .run = thread_acquisitions - acquisitions_at_last_wait};
    acquisitions_at_last_wait = thread_acquisitions;
    struct tally *tally = tally_for(trial);
    if (!tally)
        return pacing;
    tally->waits++;
    if (now - tally->reported_ns >= REPORT_NS)
        report(trial, tally, now);
    pacing.pace = (enum pace)(RELAXED_LOAD(&trial->current) % PACE_COUNT);
    pacing.is_main_lock = tally->score == TOP_SCORE;
    return pacing;
}
