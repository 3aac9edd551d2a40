/* Feeds the learner a simulated program, whose speed under each pace is given. */
#include "backends/pace.h"
#include "tests/support/unit.h"

enum {
    STEPS = 200000,
    WARM_UP_STEPS = 3000,
    INNER_LOCKS = 17
};

static uint64_t now = SECOND;

/* Waits every `step_ns`. Returns the percentage of waits that went at the `expected` pace. */
static unsigned simulate(struct pace_trial *trial, const uint32_t acquisitions[PACE_COUNT],
                         uint64_t step_ns, enum pace expected)
{
    unsigned hits = 0;
    for (unsigned step = 0; step < STEPS; step++) {
        enum pace pace = pace_for_wait(trial, now).pace;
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

static void a_program_that_is_warming_up_does_not_fool_it(void **state)
{
    (void)state;
    struct pace_trial trial = {0};
    unsigned eager = 0;
    for (unsigned step = 0; step < 4 * WARM_UP_STEPS; step++) {
        const bool is_eager = pace_for_wait(&trial, now).pace == PACE_EAGER;
        const unsigned warmth = step < WARM_UP_STEPS ? step : WARM_UP_STEPS;
        thread_acquisitions += warmth * (is_eager ? 5 : 4) / 100;
        now += 10000;
        eager += is_eager && step >= 2 * WARM_UP_STEPS;
    }
    assert_in_range(eager * 100 / (2 * WARM_UP_STEPS), 80, 100);
}

/* Eager waiting is the fastest, and it alone brings waits for the locks inside the outer one. */
static void waits_for_other_locks_take_no_credit_from_a_pace(void **state)
{
    (void)state;
    static struct pace_trial outer;
    static struct pace_trial inner[INNER_LOCKS];
    unsigned eager = 0;
    unsigned main_inner = 0;
    for (unsigned step = 0; step < STEPS; step++) {
        const bool is_eager = pace_for_wait(&outer, now).pace == PACE_EAGER;
        thread_acquisitions += is_eager ? 30 : 20;
        now += 7000;
        if (is_eager && step % 4 != 0)
            main_inner += pace_for_wait(&inner[step % INNER_LOCKS], now).is_main_lock;
        eager += is_eager;
    }
    assert_in_range(eager * 100 / STEPS, 90, 100);
    assert_int_equal(main_inner, 0);
    assert_true(pace_for_wait(&outer, now).is_main_lock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_finds_the_fastest_pace_and_follows_a_change),
        cmocka_unit_test(a_near_tie_goes_to_the_eager_pace),
        cmocka_unit_test(a_lock_that_is_seldom_contended_is_never_experimented_on),
        cmocka_unit_test(a_program_that_is_warming_up_does_not_fool_it),
        cmocka_unit_test(waits_for_other_locks_take_no_credit_from_a_pace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
