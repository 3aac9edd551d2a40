/* Feeds the learner a simulated program, whose speed under each pace is given. */
#include "backends/pace.h"
#include "tests/support/unit.h"

enum {
    STEPS = 200000
};

static uint64_t now = SECOND;

/* Waits every `step_ns`. Returns the percentage of waits that went at the `expected` pace. */
static unsigned simulate(struct pace_trial *trial, const uint32_t acquisitions[PACE_COUNT],
                         uint64_t step_ns, enum pace expected)
{
    unsigned hits = 0;
    for (unsigned step = 0; step < STEPS; step++) {
        uint32_t run;
        enum pace pace = pace_for_wait(trial, now, &run);
        hits += pace == expected;
        thread_acquisitions += acquisitions[pace];
        now += step_ns;
    }
    return hits * 100 / STEPS;
}

static void it_finds_the_fastest_pace_and_follows_a_change(void **state)
{
    (void)state;
    struct pace_trial trial = {0};
    assert_in_range(simulate(&trial, (uint32_t[]){10, 20, 30}, 10000, PACE_PATIENT), 90, 100);
    assert_in_range(simulate(&trial, (uint32_t[]){30, 20, 10}, 10000, PACE_EAGER), 65, 100);
    assert_in_range(simulate(&trial, (uint32_t[]){10, 30, 20}, 10000, PACE_MODERATE), 65, 100);
}

static void a_near_tie_goes_to_the_eager_pace(void **state)
{
    (void)state;
    struct pace_trial trial = {0};
    assert_in_range(simulate(&trial, (uint32_t[]){100, 102, 103}, 10000, PACE_EAGER), 90, 100);
}

static void a_lock_that_is_seldom_contended_is_never_experimented_on(void **state)
{
    (void)state;
    struct pace_trial trial = {0};
    assert_int_equal(simulate(&trial, (uint32_t[]){10, 20, 30}, 100000, PACE_EAGER), 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_finds_the_fastest_pace_and_follows_a_change),
        cmocka_unit_test(a_near_tie_goes_to_the_eager_pace),
        cmocka_unit_test(a_lock_that_is_seldom_contended_is_never_experimented_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
