/* The rule of blame, on a simulated clock. */
#include <string.h>

#include "interpose/record/meter.c" // NOLINT(bugprone-suspicious-include)
#include "interpose/record/turns.c" // NOLINT(bugprone-suspicious-include)
#include "tests/support/unit.h"

/* Whole numbers of the meter's ticks, and about a microsecond and a millisecond. */
#define US UINT64_C(1024)
#define MS (1000 * US)

enum {
    LOCK = 0x1000
};

static struct meter table[1 << METER_SET_BITS][METER_WAYS];
static uint64_t now;

static int start(void **state)
{
    (void)state;
    memset(table, 0, sizeof table);
    meters = table;
    now = 1000 * MS;
    return 0;
}

static struct meter *arrive(unsigned waiters)
{
    while (waiters-- > 0)
        (void)meter_arrive(LOCK, 1, now);
    return meter_find(LOCK);
}

static uint64_t release_after(uint64_t ns)
{
    return meter_release(meter_find(LOCK), now += ns).ns;
}

static void a_long_hold_pays_for_its_queue_and_the_wakers_do_not(void **state)
{
    (void)state;
    const uint64_t arrived = now;
    struct meter *meter = arrive(3);
    assert_int_equal(release_after(30 * MS), 90 * MS);
    for (uint64_t left = 3; left > 0; left--) {
        assert_int_equal(meter_depart(meter, arrived, true, now += MS), left * MS);
        assert_int_equal(release_after(200 * US), (left - 1) * 200 * US);
    }
}

static void slices_that_time_out_stay_with_the_holder(void **state)
{
    (void)state;
    for (unsigned slices = 0; slices < 5; slices++) {
        struct meter *meter = arrive(1);
        assert_int_equal(meter_depart(meter, now, false, now + 5 * MS), 0);
        now += 5 * MS + US;
    }
    assert_int_equal(release_after(0), 25 * MS);
}

static void the_debt_of_an_unseen_holder_goes_to_nobody(void **state)
{
    (void)state;
    struct meter *meter = arrive(1);
    assert_int_equal(meter_depart(meter, now, true, now + 50 * MS), 0);
    now += 50 * MS;
    (void)meter_depart(arrive(1), now, false, now + 70 * MS);
    now += 1000 * MS;
    arrive(1);
    assert_int_equal(release_after(MS), MS);
}

static void a_thread_that_barges_in_pays_from_the_wake_that_it_spoilt(void **state)
{
    (void)state;
    struct meter *meter = arrive(2);
    (void)release_after(MS);
    assert_int_equal(meter_wake(meter, now += 3 * MS), 6 * MS);
    assert_int_equal(meter_wake(meter, now += MS), 0);
    assert_int_equal(release_after(MS), 4 * MS);
}

static void short_holds_are_sampled_fairly_and_nothing_is_lost(void **state)
{
    (void)state;
    uint64_t paid[2] = {0};
    uint64_t caused[2] = {0};
    uint64_t charges = 0;
    uint32_t random = 1;
    arrive(1);
    for (unsigned i = 0; i < 100000; i++) {
        random = random * 1664525 + 1013904223;
        const unsigned holder = random >> 31;
        const uint64_t ns = holder ? 9 * US : 3 * US;
        const uint64_t debt = release_after(ns);
        caused[holder] += ns;
        paid[holder] += debt;
        charges += debt > 0;
    }
    assert_in_range(caused[0] + caused[1] - paid[0] - paid[1], 0, METER_STEP_NS);
    assert_in_range(100 * paid[1] / caused[1], 97, 103);
    assert_in_range(charges, 1, 10000);
}

static void a_recount_forgets_dead_waiters(void **state)
{
    (void)state;
    struct meter *meter = arrive(2);
    assert_false(meter_recount_is_due(meter, now += MS));
    assert_true(meter_recount_is_due(meter, now += 200 * MS));
    const uint64_t word = meter->word;
    assert_false(meter_recount(meter, word, 2, now));
    arrive(1);
    assert_false(meter_recount(meter, word, 1, now));
    assert_true(meter_recount(meter, meter->word, 1, now));
    assert_int_equal(release_after(MS), MS);
}

static void a_full_table_takes_new_locks_and_keeps_those_with_waiters(void **state)
{
    (void)state;
    arrive(1);
    const uint64_t arrived = now;
    for (uint64_t key = LOCK + 8; key < 1000000; key += 8) {
        struct meter *meter = meter_arrive(key, 1, now += US);
        assert_int_equal(meter_release(meter, now += US).ns, US);
        (void)meter_depart(meter, now - US, true, now);
    }
    assert_int_equal(release_after(0), now - arrived);
}

static void note(void *context, const struct turn *turn, uint64_t ns, uint64_t until_ns)
{
    assert_true(until_ns <= now);
    ((uint64_t *)context)[turn->thread] += ns;
}

static void turns_share_out_the_time_before_a_wake(void **state)
{
    (void)state;
    struct turns turns = {0};
    uint64_t paid[3] = {0};
    turns_add(&turns, &(struct turn){.thread = 1, .held_ns = 30 * MS});
    turns_add_pause(&turns, MS);
    turns_add(&turns, &(struct turn){.thread = 2, .held_ns = 10 * MS});
    struct turns cut = turns;
    assert_int_equal(turns_share(&cut, 16 * MS, now, note, paid), MS);
    assert_int_equal(paid[1], 5 * MS);
    assert_int_equal(paid[2], 10 * MS);

    /* A long queue of innocent holders pushes neither out. */
    for (unsigned i = 0; i < 100; i++)
        turns_add(&turns, &(struct turn){.thread = 0, .held_ns = US});
    memset(paid, 0, sizeof paid);
    assert_int_equal(turns_share(&turns, 41 * MS + 100 * US, now, note, paid), MS);
    assert_int_equal(paid[0], 100 * US);
    assert_int_equal(paid[1], 30 * MS);
    assert_int_equal(paid[2], 10 * MS);
}

static void in_a_queue_that_never_empties_old_turns_fade_and_pauses_keep_their_part(void **state)
{
    (void)state;
    struct turns turns = {0};
    uint64_t paid[3] = {0};
    uint64_t paused = 0;
    turns_add(&turns, &(struct turn){.thread = 0, .held_ns = 30 * MS});
    for (unsigned i = 0; i < 20000; i++) {
        if (i == 1000) {
            memset(paid, 0, sizeof paid);
            paused = 0;
        }
        paused += turns_share(&turns, 30 * MS, now, note, paid);
        turns_add(&turns, &(struct turn){.thread = 1 + i % 2,
                                         .held_ns = (i % 2 ? 450 : 1350) * US + i % 997});
        turns_add_pause(&turns, 100 * US);
    }
    assert_int_equal(paid[0], 0);
    assert_in_range(100 * paid[1] / (paid[1] + paid[2]), 70, 80);
    assert_in_range(100 * paused / (paused + paid[1] + paid[2]), 8, 12);
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_long_hold_pays_for_its_queue_and_the_wakers_do_not),
        TEST(slices_that_time_out_stay_with_the_holder),
        TEST(the_debt_of_an_unseen_holder_goes_to_nobody),
        TEST(a_thread_that_barges_in_pays_from_the_wake_that_it_spoilt),
        TEST(short_holds_are_sampled_fairly_and_nothing_is_lost),
        TEST(a_recount_forgets_dead_waiters),
        TEST(a_full_table_takes_new_locks_and_keeps_those_with_waiters),
        TEST(turns_share_out_the_time_before_a_wake),
        TEST(in_a_queue_that_never_empties_old_turns_fade_and_pauses_keep_their_part),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
