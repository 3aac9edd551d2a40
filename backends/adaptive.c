/*
 * The tuned backend. For each lock it learns two things:
 *
 * - How long to watch a held lock before sleeping. Each watch that ends in a sleep shortens the
 *   next, since the holder is slow or off the CPU, and successes restore it.
 * - Whether to take the lock when it is free, or leave it to a thread that is using it back to
 *   back; see backends/pace.h.
 *
 * Nobody stays away for longer than LONGEST_PATIENCE_NS. A sleeper that is woken in vain after
 * STARVING_NS says that it is starving, and those who release the lock then step aside. Threads
 * that share a CPU take turns; see backends/turns.h.
 */
#include "backends/adaptive.h"

#include "backends/station.h"
#include "backends/turns.h"

enum {
    /* About what a sleep and a wake-up cost when the CPU has gone idle. */
    LONGEST_WATCH_NS = 50000,
    /* Enough for any section that neither blocks nor enters the kernel. */
    SHORT_WATCH_NS = 3000,
    /* A watch that fails wastes all of its time, so it takes several successes to make up for. */
    FAILURE_DEBT = 4,
    /* With this much debt, waiters watch only now and then, for 400 ns on average. */
    MOST_DEBT = 3 * FAILURE_DEBT,
    SHORT_RETRY_ONE_IN = 16,
    LONG_RETRY_ONE_IN = 256,
    /* A lock that is retaken this soon gains nothing from a second CPU. */
    GRACE_NS = 300,
    /* Long against a cache miss, which is what each look costs the holder. */
    FIRST_ABSENCE_NS = 1000,
    /* The longest that a lock can lie idle unnoticed. Napping instead was measured to lose. */
    LONGEST_ABSENCE_NS = 32000,
    /* A thread stays away in proportion to its own use, so a light user is never held up long. */
    PATIENCE_PER_ACQUISITION_NS = 10000,
    LONGEST_PATIENCE_NS = 125000,
    /* Longer than a time slice: a waiter that only lacked a CPU is not helped by an idle lock. */
    STARVING_NS = 5000000,
    /* A starving waiter that has not come by then has been killed or stopped. */
    STEP_ASIDE_NS = 2000000,
    STEP_ASIDE_NAP_NS = 20000,
    /* The clock costs as much as a spin. */
    SPINS_PER_CLOCK = 4
};

static uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Keeps the reading, so that a wait's length is known at its end without another. */
static uint64_t read_clock(struct waiter *waiter)
{
    return waiter->seen_ns = system_now();
}

static uint64_t waited_ns(struct waiter *waiter)
{
    return read_clock(waiter) - waiter->started_ns;
}

static void stay_away(struct waiter *waiter, uint64_t bound_ns)
{
    const uint64_t end = read_clock(waiter) + waiter_jitter(waiter, (uint32_t)bound_ns);
    while (waiter_spins_left(waiter) > 0 && waiter->seen_ns < end) {
        waiter_spin(waiter, SPINS_PER_CLOCK);
        read_clock(waiter);
    }
}

/* Spins until `look` gives `wanted`; false if it does not in that time. */
static bool watch(struct waiter *waiter, bool (*look)(struct waiter *), bool wanted,
                  uint64_t duration_ns)
{
    uint64_t end = 0;
    for (unsigned looks = 1; look(waiter) != wanted; looks++) {
        if (duration_ns == 0 || waiter_spins_left(waiter) == 0)
            return false;
        waiter_spin(waiter, 1);
        if (looks % SPINS_PER_CLOCK != 0)
            continue;
        uint64_t now = read_clock(waiter);
        if (end == 0)
            end = now + duration_ns;
        else if (now >= end)
            return false;
    }
    return true;
}

static bool looks_free(struct waiter *waiter)
{
    return waiter->protocol->looks_free(waiter);
}

static uint64_t watch_ns_for(const struct waiter *waiter, uint32_t debt)
{
    const uint32_t dice = waiter->random >> 16;
    if (RELAXED_LOAD(&system_state.cpus) == 1)
        return 0;
    if (debt < MOST_DEBT)
        return LONGEST_WATCH_NS >> (2 * (debt / FAILURE_DEBT));
    if (dice % LONG_RETRY_ONE_IN == 0)
        return LONGEST_WATCH_NS;
    /* Nothing cuts a nap short, so one taken in error costs far more than a sleep. */
    return !waiter->protocol->sleep || dice % SHORT_RETRY_ONE_IN == 0 ? SHORT_WATCH_NS : 0;
}

static bool wait_moderately(struct waiter *waiter, uint64_t patience_ns)
{
    for (uint64_t absence = FIRST_ABSENCE_NS;
         absence <= lesser(patience_ns, LONGEST_ABSENCE_NS / 2); absence *= 2) {
        stay_away(waiter, absence);
        if (waiter_poll(waiter))
            return true;
    }
    return false;
}

/* False when patience runs out, or the lock is not changing hands after all. */
static bool wait_patiently(struct waiter *waiter, uint64_t patience_ns)
{
    const uint64_t end = read_clock(waiter) + patience_ns;
    uint64_t absence = FIRST_ABSENCE_NS;
    while (waiter->seen_ns < end && waiter_spins_left(waiter) > 0) {
        stay_away(waiter, lesser(absence, end - waiter->seen_ns));
        if (!watch(waiter, looks_free, true, SHORT_WATCH_NS))
            return false;
        if (!watch(waiter, looks_free, false, GRACE_NS) && waiter_poll(waiter))
            return true;
        absence = lesser(4 * absence, LONGEST_ABSENCE_NS);
    }
    return false;
}

static bool wait_at_pace(struct waiter *waiter, struct station *station, uint64_t watch_ns)
{
    /* Where no pace can be measured, the patient one checks for itself. */
    struct pacing pacing = {.pace = PACE_PATIENT, .run = UINT32_MAX, .is_main_lock = true};
    if (!waiter->protocol->hides_acquisitions)
        pacing = pace_for_wait(&station->trial, waiter->started_ns);
    const enum pace pace = pacing.pace;
    const uint64_t patience_ns =
        lesser((uint64_t)pacing.run * PATIENCE_PER_ACQUISITION_NS, LONGEST_PATIENCE_NS);
    if (watch_ns <= SHORT_WATCH_NS || waiter->deadline)
        return watch(waiter, waiter_poll, true, watch_ns);
    /* A wait for another lock may come with the main one held, which is no time to yield. */
    const uint64_t began_ns = waiter->seen_ns =
        pacing.is_main_lock ? turn_check(waiter->started_ns) : waiter->started_ns;
    const bool over = (pace == PACE_MODERATE && wait_moderately(waiter, patience_ns)) ||
                      (pace == PACE_PATIENT && wait_patiently(waiter, patience_ns)) ||
                      watch(waiter, waiter_poll, true, watch_ns);
    turn_add_spinning(waiter->seen_ns - began_ns);
    return over;
}

bool adaptive_has_starving(uintptr_t identity)
{
    return RELAXED_LOAD(&station_for(identity)->starving_identity) == identity;
}

/* Naps, since the starving waiter may need this very CPU. */
static void step_aside(struct waiter *waiter, struct station *station)
{
    while (adaptive_has_starving(waiter->identity) && looks_free(waiter)) {
        waiter_count_sleep(waiter);
        system_nap(STEP_ASIDE_NAP_NS);
        if (waited_ns(waiter) > STEP_ASIDE_NS)
            RELAXED_STORE(&station->starving_identity, 0);
    }
}

static void sleep_until_over(struct waiter *waiter, struct station *station, uint64_t watch_ns)
{
    bool starving = false;
    while (!waiter_sleep(waiter) && !watch(waiter, waiter_poll, true, watch_ns)) {
        starving = waiter->protocol->sleep && waited_ns(waiter) > STARVING_NS;
        if (starving)
            RELAXED_STORE(&station->starving_identity, waiter->identity);
    }
    if (starving)
        RELAXED_STORE(&station->starving_identity, 0);
}

static void adaptive_wait(struct waiter *waiter)
{
    struct station *station = station_for(waiter->identity);
    const uint32_t debt = RELAXED_LOAD(&station->spin_debt);
    const uint64_t watch_ns = watch_ns_for(waiter, debt);
    if (waiter->steps_aside)
        step_aside(waiter, station);
    const bool over = wait_at_pace(waiter, station, watch_ns);
    const uint32_t new_debt =
        over ? debt - (debt > 0) : (uint32_t)lesser(debt + FAILURE_DEBT, MOST_DEBT);
    if (watch_ns > 0 && new_debt != debt)
        RELAXED_STORE(&station->spin_debt, new_debt);
    if (!over)
        sleep_until_over(waiter, station, lesser(watch_ns, SHORT_WATCH_NS));
}

static void adaptive_delay(struct waiter *waiter)
{
    if (RELAXED_LOAD(&system_state.cpus) == 1)
        waiter->spec.spins = 0;
    backoff_backend.delay(waiter);
}

const struct backend adaptive_backend = {.wait = adaptive_wait, .delay = adaptive_delay};
