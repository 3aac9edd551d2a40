#include "profile/histogram.h"
#include "tests/support/unit.h"

static void buckets_meet_without_gaps(void **state)
{
    (void)state;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS - 1; bucket++) {
        assert_int_equal(histogram_bucket(histogram_bound(bucket)), bucket);
        assert_int_equal(histogram_bucket(histogram_bound(bucket) + 1), bucket + 1);
    }
    assert_int_equal(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}

static void a_bound_is_within_15_percent_of_all_in_its_bucket(void **state)
{
    (void)state;
    for (unsigned bucket = 1; bucket < HISTOGRAM_BUCKETS - 1; bucket++)
        assert_true(histogram_bound(bucket) * 100 <= (histogram_bound(bucket - 1) + 1) * 115);
    assert_true(histogram_bound(HISTOGRAM_BUCKETS - 2) > UINT64_C(1800000000000)); /* 30 min */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buckets_meet_without_gaps),
        cmocka_unit_test(a_bound_is_within_15_percent_of_all_in_its_bucket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
