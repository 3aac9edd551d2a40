/* The blame meters, on a simulated clock. */
#include "interpose/record/blame.h"
#include "backends/system.h"
#include "tests/support/unit.h"

static uint64_t now = SECOND;

uint64_t system_now(void)
{
    return now;
}

static struct meter *wait_for(const char *lock, uint64_t duration_ns, bool acquired)
{
    struct meter *meter = blame_arrive(lock, now);
    now += duration_ns;
    blame_depart(meter, now, acquired);
    return meter;
}

static void a_holder_is_not_charged_for_another_lock_on_its_meter(void **state)
{
    (void)state;
    static const char locks[1 << 16];
    const struct meter *shared = wait_for(locks, 0, true);
    const char *other = locks + 1;
    while (wait_for(other, 0, true) != shared)
        other++;

    const uint64_t reading = blame_reading(locks);
    wait_for(other, 10 * SECOND, true);
    struct meter *meter = blame_arrive(locks, now);
    now += MILLISECOND;
    assert_int_equal(blame_since(locks, &reading), MILLISECOND);
    blame_depart(meter, now, true);
}

static void waiters_that_time_out_stay_charged_to_an_unsampled_holder(void **state)
{
    (void)state;
    static const char lock;
    wait_for(&lock, SECOND, true);
    for (unsigned tries = 0; tries < 5; tries++)
        wait_for(&lock, MILLISECOND, false);
    assert_int_equal(blame_since(&lock, NULL), 5 * MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_holder_is_not_charged_for_another_lock_on_its_meter),
        cmocka_unit_test(waiters_that_time_out_stay_charged_to_an_unsampled_holder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
