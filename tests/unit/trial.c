/* Feeds adaptive's trial a simulated program, whose speed under each policy is given. */
#include "backends/adaptive/trial.h"

#include "backends/adaptive/constants.h"
#include "tests/support/unit.h"

enum {
    STEP_NS = 10000,
    STEPS = 400000,
    IDENTITY = 64
};

struct program {
    uint32_t acquisitions[2]; /* in a step, spinning and backing off */
    unsigned steps_per_wait;
    uint32_t growth;     /* of the acquisitions, in each 2,000 steps */
    uint64_t late_by_ns; /* every seventh waiter was pre-empted after it read the clock */
};

static uint64_t now = SECOND;
static uint32_t count;
static uint32_t untold; /* waits that take the short cut for each one that asks */

static uint32_t acquisitions(const struct waiter *waiter)
{
    (void)waiter;
    return count;
}

static bool ask(struct trial *trial, uintptr_t identity, uint64_t started_ns)
{
    static const struct protocol protocol = {.acquisitions = acquisitions};
    static uint32_t random;
    random += UINT32_C(0x9e3779b9);
    const struct waiter waiter = {
        .protocol = &protocol, .identity = identity, .started_ns = started_ns, .random = random};
    return trial_says_back_off(trial, &waiter, untold);
}

/* The percentage of steps in which waiters backed off. */
static unsigned simulate(struct trial *trial, struct program program)
{
    unsigned backed_off = 0;
    bool backs_off = false;
    for (unsigned step = 0; step < STEPS; step++) {
        now += STEP_NS;
        count += program.acquisitions[backs_off] + program.growth * step / 2000;
        if (step % program.steps_per_wait == 0)
            backs_off = ask(trial, IDENTITY, step % 7 == 6 ? now - program.late_by_ns : now);
        backed_off += backs_off;
    }
    return backed_off * 100 / STEPS;
}

static void it_follows_the_faster_policy(void **state)
{
    (void)state;
    struct trial trial = {0};
    assert_in_range(simulate(&trial, (struct program){{100, 110}, 1, 0, 0}), 97, 100);
    assert_in_range(simulate(&trial, (struct program){{110, 100}, 1, 0, 0}), 0, 16);
    assert_in_range(simulate(&trial, (struct program){{100, 300}, 1, 0, 0}), 84, 100);
}

static void waits_that_took_the_short_cut_make_a_lock_hot(void **state)
{
    (void)state;
    struct trial trial = {0};
    untold = 9;
    const unsigned backed_off = simulate(&trial, (struct program){{100, 300}, 10, 0, 0});
    untold = 0;
    assert_in_range(backed_off, 84, 100);
}

static void a_lock_with_few_waits_is_left_alone(void **state)
{
    (void)state;
    struct trial trial = {0};
    assert_int_equal(simulate(&trial, (struct program){{100, 300}, 10, 0, 0}), 0);
    assert_int_equal(trial.rate_before, 0);
}

static void warming_up_favours_neither(void **state)
{
    (void)state;
    struct trial trial = {0};
    assert_in_range(simulate(&trial, (struct program){{1100, 1000}, 1, 20, 0}), 0, 3);
}

static void a_waiter_from_the_past_wipes_nothing(void **state)
{
    (void)state;
    for (uint64_t late = MILLISECOND; late <= 128 * MILLISECOND; late *= 2) {
        struct trial trial = {0};
        assert_in_range(simulate(&trial, (struct program){{100, 200}, 1, 0, late}), 97, 100);
    }
}

static void a_pre_empted_holder_in_the_first_trial_is_soon_forgotten(void **state)
{
    (void)state;
    struct trial trial = {0};
    while (!ask(&trial, IDENTITY, now += STEP_NS))
        count += 100;
    while (ask(&trial, IDENTITY, now += STEP_NS))
        continue;
    assert_true(trial.lead < 0);
    const uint64_t stalled_ns = now;
    while (trial.lead <= 0)
        count += ask(&trial, IDENTITY, now += STEP_NS) ? 300 : 100;
    assert_in_range(now - stalled_ns, 0, 16 * EPOCH_NS);
}

static void a_small_gain_is_not_worth_the_delay(void **state)
{
    (void)state;
    struct trial trial = {0};
    assert_in_range(simulate(&trial, (struct program){{1000, 1010}, 1, 0, 0}), 0, 3);
}

static void another_lock_in_the_bucket_has_its_own_trial_once_the_first_is_quiet(void **state)
{
    (void)state;
    struct trial trial = {0};
    (void)simulate(&trial, (struct program){{100, 200}, 1, 0, 0});
    assert_false(ask(&trial, IDENTITY + 1, now));
    assert_int_equal(trial.identity, IDENTITY);
    assert_false(ask(&trial, IDENTITY + 1, now + SECOND));
    assert_int_equal(trial.identity, IDENTITY + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_gain_is_not_worth_the_delay),
        cmocka_unit_test(another_lock_in_the_bucket_has_its_own_trial_once_the_first_is_quiet),
        cmocka_unit_test(a_pre_empted_holder_in_the_first_trial_is_soon_forgotten),
        cmocka_unit_test(it_follows_the_faster_policy),
        cmocka_unit_test(waits_that_took_the_short_cut_make_a_lock_hot),
        cmocka_unit_test(a_lock_with_few_waits_is_left_alone),
        cmocka_unit_test(warming_up_favours_neither),
        cmocka_unit_test(a_waiter_from_the_past_wipes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
