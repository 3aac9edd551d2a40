/*
 * The tuned backend, in four rules:
 *
 * 1. A waiter spins for SPIN_NS and then sleeps. A thread whose spins on a lock keep failing skips
 *    ever more of them, and only a few threads spin on one lock at once.
 * 2. Where that is measured to be faster (trial.h), a waiter first backs off: it leaves the lock to
 *    a thread that is retaking it back to back, for as long as a slice.
 * 3. Of the waiters that back off, one stays awake and the rest are parked (parking.h).
 * 4. A waiter that is starving reserves the lock (backends/handoff.h).
 *
 * A thread whose spin has just succeeded keeps to that for half a slice, without asking the rules.
 */
#include "backends/adaptive/constants.h"
#include "backends/adaptive/parking.h"
#include "backends/buckets.h"

enum {
    /* A thread spins in every wait until failures have wasted a slice, and in the end in 1 of 256.
     */
    FREE_DEBT = SLICE_NS / SPIN_NS * FAILURE_RATIO,
    MOST_DEBT = FREE_DEBT + 8,
    /* A thread is a heavy user of a lock if it has taken this many since it last had to wait. */
    HEAVY_USE = SLICE_NS / LOOK_NS / 4,
    DEBT_SLOTS = 16,
    SPINNER_BITS = 8
};

/* A signal handler that waits in the middle of a change can spoil only a guess. */
static PER_THREAD struct {
    uint8_t debts[DEBT_SLOTS]; /* by lock: failed spins, less those that succeeded */
    uint32_t acquisitions;     /* at the last wait */
    uint32_t streak;           /* how many waits in a row were for one lock */
    uintptr_t identity;        /* of that lock */
    uint64_t brief_until_ns;   /* its waits for that lock take the short cut until then */
    uint32_t brief_waits;      /* those that did, and that the trial has yet to hear of */
} self;

static bool looks_free(struct waiter *waiter)
{
    return waiter->protocol->looks_free(waiter);
}

/* Spins until `look` gives `wanted`; false if it does not in that time. */
static inline bool watch(struct waiter *waiter, bool (*look)(struct waiter *), bool wanted,
                         uint64_t duration_ns)
{
    uint64_t end = 0;
    while (look(waiter) != wanted) {
        if (waiter_spins_left(waiter) == 0)
            return false;
        waiter_spin(waiter, 1);
        if (look(waiter) == wanted)
            break;
        const uint64_t now = system_now();
        if (end == 0)
            end = now + duration_ns;
        else if (now >= end)
            return false;
    }
    return true;
}

/* The count starts afresh in each period, so a spinner that dies or loses its CPU drops out. */
static bool spin_among_few(struct waiter *waiter, _Atomic uint32_t *spinners)
{
    const uint32_t period = (uint32_t)(system_now() / SPIN_NS) << SPINNER_BITS;
    uint32_t count = RELAXED_LOAD(spinners) - period;
    count = count >> SPINNER_BITS ? 0 : count;
    /* Nothing cuts a nap short, so one that is taken in error costs far more than a sleep. */
    if (count >= SPINNER_RATIO && waiter->protocol->sleep)
        return false;
    RELAXED_STORE(spinners, period + count + 1);
    const bool over = watch(waiter, handoff_poll, true, SPIN_NS - LOOK_NS);
    count = RELAXED_LOAD(spinners) - period;
    if (count > 0 && count >> SPINNER_BITS == 0)
        RELAXED_STORE(spinners, period + count - 1);
    return over;
}

static bool spinning_pays(struct waiter *waiter, uint8_t debt)
{
    return waiter->spec.spins > 0 &&
           (debt <= FREE_DEBT ||
            waiter_jitter(waiter, UINT32_MAX) % (1U << (debt - FREE_DEBT)) == 0);
}

/* One success ends the skipping, or a thread that seldom spins would need thousands of waits. */
static void repay(uint8_t *debt)
{
    if (*debt > 0)
        *debt = *debt > FREE_DEBT ? FREE_DEBT : *debt - 1;
}

/* Rule 1. Most spins are over within LOOK_NS, and those write nothing that is shared. */
static bool spin(struct waiter *waiter, struct adaptive_state *state, uint8_t *debt)
{
    if (watch(waiter, handoff_poll, true, LOOK_NS) || spin_among_few(waiter, &state->spinners)) {
        repay(debt);
        return true;
    }
    if (!waiter->protocol->hands_to_sleepers)
        *debt = (uint8_t)(*debt + FAILURE_RATIO < MOST_DEBT ? *debt + FAILURE_RATIO : MOST_DEBT);
    return false;
}

/* Rules 2 and 3. It returns, and never takes the lock, so it has no wake-up to make while holding.
 */
static void back_off(struct waiter *waiter, struct adaptive_state *state, uint64_t patience_ns,
                     bool may_park)
{
    uint64_t end = waiter->started_ns + patience_ns;
    const bool is_measured = waiter->protocol->acquisitions;
    uint32_t lease = 0;
    for (uint32_t absence = LOOK_NS; system_now() < end;) {
        if (lease && absence >= SPIN_NS)
            waiter_nap(waiter, SLICE_NS / 4);
        else
            (void)waiter_spin_for(waiter, waiter_jitter(waiter, absence));
        /* Once a trial has spoken, all that a watcher has to ask is whether the lock lies idle. */
        if (watch(waiter, looks_free, true, LOOK_NS)) {
            if (!watch(waiter, looks_free, false, lease && is_measured ? LOOK_NS : GRACE_NS))
                break;
        } else if (!lease && !(may_park && is_measured)) {
            break;
        }
        absence = absence < SPIN_NS ? 2 * absence : absence;
        if (may_park && !lease && !(lease = parking_try(&state->watcher, system_now()))) {
            if (!(lease = parking_wait(&state->watcher, waiter)))
                break;
            end = system_now() + patience_ns;
            absence = SPIN_NS / 2;
        }
    }
    if (lease)
        parking_leave(&state->watcher, lease);
}

/*
 * A lock that counts its acquisitions has a trial. A spinlock cannot, so its waiters always take a
 * first look. A light user backs off for one look for each lock that it took, and is never parked.
 */
static void back_off_if_it_pays(struct waiter *waiter, struct adaptive_state *state, uint32_t use)
{
    const struct protocol *protocol = waiter->protocol;
    if (protocol->acquisitions ? !trial_says_back_off(&state->trial, waiter, OWN(self).brief_waits)
                               : protocol->hands_to_sleepers)
        return;
    uint64_t patience_ns =
        use >= HEAVY_USE || protocol->hides_acquisitions ? SLICE_NS : (uint64_t)use * LOOK_NS;
    if (protocol->patience_ns != 0 && protocol->patience_ns < patience_ns)
        patience_ns = protocol->patience_ns;
    waiter->policy = POLICY_BACK_OFF;
    back_off(waiter, state, patience_ns, use >= HEAVY_USE && patience_ns == SLICE_NS);
}

/* How many locks the thread has taken since its last wait. Where that is hidden, its streak. */
static uint32_t recent_use(const struct waiter *waiter)
{
    const uint32_t taken = thread_acquisitions - OWN(self).acquisitions;
    OWN(self).acquisitions = thread_acquisitions;
    OWN(self).streak = OWN(self).identity == waiter->identity ? OWN(self).streak + 1 : 0;
    OWN(self).brief_waits = OWN(self).identity == waiter->identity ? OWN(self).brief_waits : 0;
    OWN(self).identity = waiter->identity;
    return waiter->protocol->hides_acquisitions ? OWN(self).streak : taken;
}

static void forgo_spinning_on_one_cpu(struct waiter *waiter)
{
    if (RELAXED_LOAD(&system_state.one_cpu))
        waiter->spec.spins = 0;
}

static void adaptive_wait(struct waiter *waiter)
{
    struct bucket *bucket = bucket_for(waiter->identity);
    struct adaptive_state *state = &bucket->adaptive;
    uint8_t *debt = &OWN(self).debts[(bucket - bucket_table->buckets) % DEBT_SLOTS];
    const uint32_t use = recent_use(waiter);

    forgo_spinning_on_one_cpu(waiter);
    bool spins = spinning_pays(waiter, *debt);
    waiter->policy = spins ? POLICY_SPIN : POLICY_SLEEP;
    if (waiter->spec.spins > 0 && !waiter->deadline && !handoff_defers(waiter))
        back_off_if_it_pays(waiter, state, use);
    for (;; spins = spinning_pays(waiter, *debt)) {
        bool over = false;
        if (spins && !handoff_defers(waiter))
            over = spin(waiter, state, debt);
        else if (waiter->protocol->sleep)
            over = handoff_poll(waiter);
        else
            over = watch(waiter, handoff_poll, true, LOOK_NS);
        if (over || handoff_sleep(waiter))
            break;
    }
    /* The lock came free on the way to sleep, so a spin would have succeeded. */
    if (waiter->policy == POLICY_SLEEP && waiter->sleeps == 0)
        repay(debt);
    handoff_finish(waiter);
    const bool was_brief =
        waiter->policy == POLICY_SPIN && waiter->sleeps == 0 && waiter->spins < BRIEF_SPINS;
    OWN(self).brief_until_ns = was_brief ? waiter->started_ns + SLICE_NS / 2 : 0;
    OWN(self).brief_waits = 0;
}

static bool expects_brief_wait(const struct waiter *waiter)
{
    return OWN(self).identity == waiter->identity && waiter->started_ns < OWN(self).brief_until_ns;
}

static bool wait_briefly(struct waiter *waiter)
{
    const bool over = watch(waiter, handoff_poll, true, LOOK_NS);
    OWN(self).brief_waits += over;
    waiter->policy = POLICY_SPIN;
    return over;
}

/* The host makes the attempts and hides their outcome, so there is nothing to learn from. */
static void adaptive_delay(struct waiter *waiter)
{
    forgo_spinning_on_one_cpu(waiter);
    backoff_backend.delay(waiter);
}

const struct backend adaptive_backend = {.wait = adaptive_wait,
                                         .delay = adaptive_delay,
                                         .expects_brief_wait = expects_brief_wait,
                                         .wait_briefly = wait_briefly,
                                         .hands_off = true};
