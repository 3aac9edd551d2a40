/* Feeds adaptive's trial a simulated program, whose speed under each policy is given. */
#include "backends/adaptive/trial.h"

#include "backends/adaptive/constants.h"
#include "tests/support/unit.h"

enum {
    STEP_NS = 100000,
    STEPS = 20000,
    HOT_WAITS = 10
};

struct program {
    uint32_t acquisitions[2]; /* in a step, spinning and backing off */
    uint32_t waits;
    uint32_t growth;     /* of the acquisitions, in each epoch */
    uint64_t late_by_ns; /* every seventh report comes from a thread that was pre-empted */
};

static uint64_t now = SECOND;

/* The percentage of steps in which waiters backed off. */
static unsigned simulate(struct trial *trial, struct program program)
{
    unsigned backed_off = 0;
    for (unsigned step = 0; step < STEPS; step++) {
        const bool backs_off = trial->backs_off;
        backed_off += backs_off;
        now += STEP_NS;
        trial_report(trial,
                     program.acquisitions[backs_off] + program.growth * step / (EPOCH_NS / STEP_NS),
                     program.waits, step % 7 == 0 ? now - program.late_by_ns : now);
    }
    return backed_off * 100 / STEPS;
}

static void it_follows_the_faster_policy(void **state)
{
    (void)state;
    struct trial trial = {0};
    assert_in_range(simulate(&trial, (struct program){{100, 110}, HOT_WAITS, 0, 0}), 97, 100);
    assert_in_range(simulate(&trial, (struct program){{110, 100}, HOT_WAITS, 0, 0}), 0, 16);
    assert_in_range(simulate(&trial, (struct program){{100, 300}, HOT_WAITS, 0, 0}), 84, 100);
}

static void a_lock_with_few_waits_is_left_alone(void **state)
{
    (void)state;
    struct trial trial = {0};
    assert_int_equal(simulate(&trial, (struct program){{100, 300}, 1, 0, 0}), 0);
    assert_int_equal(trial.rate_before, 0);
}

static void warming_up_favours_neither(void **state)
{
    (void)state;
    struct trial trial = {0};
    assert_in_range(simulate(&trial, (struct program){{1100, 1000}, HOT_WAITS, 50, 0}), 0, 3);
}

static void a_report_from_the_past_wipes_nothing(void **state)
{
    (void)state;
    for (uint64_t late = MILLISECOND; late <= 128 * MILLISECOND; late *= 2) {
        struct trial trial = {0};
        assert_in_range(simulate(&trial, (struct program){{100, 200}, HOT_WAITS, 0, late}), 97,
                        100);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_follows_the_faster_policy),
                                       cmocka_unit_test(a_lock_with_few_waits_is_left_alone),
                                       cmocka_unit_test(warming_up_favours_neither),
                                       cmocka_unit_test(a_report_from_the_past_wipes_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
