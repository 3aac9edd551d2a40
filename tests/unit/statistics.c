#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tools/experiments/statistics.h"

enum {
    TRIALS = 1000,
    CHALLENGERS_MAX = 8
};

typedef double noise_source(uint64_t *random);

static double uniform(uint64_t *random)
{
    return ((double)(random_next(random) >> 11) + 0.5) / 0x1p53;
}

static double ten_percent(uint64_t *random)
{
    double radius = sqrt(-2 * log(uniform(random)));
    return 1 + 0.1 * radius * cos(2 * M_PI * uniform(random));
}

/* One run in ten meets a busy neighbour. */
static double with_outliers(uint64_t *random)
{
    double factor = uniform(random) < 0.1 ? 0.5 : 1;
    return factor * ten_percent(random);
}

/* Counts trials with any winner, or with the right verdict on the one arm that has the gain. */
static unsigned count_trials(noise_source *noise, double gain, size_t challengers, bool any_winner)
{
    uint64_t random = 1;
    unsigned count = 0;
    for (unsigned trial = 0; trial < TRIALS; trial++) {
        double ratios[CHALLENGERS_MAX][ROUNDS_DEFAULT];
        for (size_t round = 0; round < ROUNDS_DEFAULT; round++) {
            double baseline = noise(&random);
            for (size_t arm = 0; arm < challengers; arm++)
                ratios[arm][round] = (arm == 0 ? gain : 1) * noise(&random) / baseline;
        }
        bool found = false;
        for (size_t arm = 0; arm < challengers; arm++) {
            struct estimate ratio = estimate_mean(ratios[arm], ROUNDS_DEFAULT, challengers);
            enum verdict verdict = estimate_verdict(&ratio);
            if (any_winner)
                found |= verdict != VERDICT_INCONCLUSIVE;
            else if (arm == 0)
                found = verdict == (gain > 1 ? VERDICT_BETTER : VERDICT_WORSE);
        }
        count += found;
    }
    print_message("gain %.2f, %zu challengers: %u of %d\n", gain, challengers, count, TRIALS);
    return count;
}

static void noise_rarely_wins(void **state)
{
    (void)state;
    /* 50 are expected, give or take 7. Far fewer would mean intervals that are too wide. */
    assert_in_range(count_trials(ten_percent, 1, 1, true), 35, 62);
    assert_in_range(count_trials(ten_percent, 1, 3, true), 25, 62);
    assert_in_range(count_trials(ten_percent, 1, CHALLENGERS_MAX, true), 20, 62);
    assert_in_range(count_trials(with_outliers, 1, 1, true), 0, 62);
}

static void a_planted_difference_is_found(void **state)
{
    (void)state;
    assert_in_range(count_trials(ten_percent, 1.2, 1, false), 900, TRIALS);
    assert_in_range(count_trials(ten_percent, 0.8, 1, false), 900, TRIALS);
    assert_in_range(count_trials(ten_percent, 1.2, 3, false), 900, TRIALS);
}

static void quantiles_match_the_published_table(void **state)
{
    (void)state;
    static const struct {
        double tails;
        size_t degrees;
        double t;
    } table[] = {{0.05, 1, 12.706},   {0.05, 2, 4.303},   {0.05, 3, 3.182},   {0.05, 4, 2.776},
                 {0.05, 9, 2.262},    {0.05, 11, 2.201},  {0.05, 30, 2.042},  {0.05, 100, 1.984},
                 {0.05, 9999, 1.960}, {0.01, 1, 63.657},  {0.01, 5, 4.032},   {0.01, 10, 3.169},
                 {0.002, 7, 4.785},   {0.002, 20, 3.552}, {0.001, 11, 4.437}, {0.2, 6, 1.440}};
    for (size_t i = 0; i < sizeof table / sizeof table[0]; i++)
        assert_true(fabs(student_quantile(table[i].tails, table[i].degrees) - table[i].t) < 6e-4);
}

static void an_interval_worked_out_in_closed_form(void **state)
{
    (void)state;
    /* Base-2 logarithms 0, 1, 2: mean 1, standard error 1/sqrt(3), and t is 4.303. */
    struct estimate estimate = estimate_mean((double[]){1, 2, 4}, 3, 1);
    assert_true(fabs(estimate.mean - 2) < 1e-12);
    assert_true(fabs(log2(estimate.high) - (1 + 4.303 / sqrt(3))) < 1e-3);
    assert_true(fabs(log2(estimate.low) - (1 - 4.303 / sqrt(3))) < 1e-3);
    assert_int_equal(estimate_verdict(&estimate), VERDICT_INCONCLUSIVE);
}

static void too_little_data_names_no_winner(void **state)
{
    (void)state;
    for (size_t count = 0; count < 2; count++) {
        struct estimate estimate = estimate_mean((double[]){9}, count, 1);
        assert_int_equal(estimate_verdict(&estimate), VERDICT_INCONCLUSIVE);
        assert_true(isnan(estimate.low) && isnan(estimate_resolution(&estimate)));
    }
}

static void every_order_is_as_likely(void **state)
{
    (void)state;
    unsigned seen[3][3] = {{0}};
    uint64_t random = 1;
    for (unsigned i = 0; i < 6000; i++) {
        size_t order[3];
        random_order(order, 3, &random);
        assert_int_equal(1 << order[0] | 1 << order[1] | 1 << order[2], 7);
        seen[order[0]][order[1]]++;
    }
    for (size_t first = 0; first < 3; first++) {
        assert_in_range(seen[first][(first + 1) % 3], 900, 1100);
        assert_in_range(seen[first][(first + 2) % 3], 900, 1100);
    }
}

static void medians(void **state)
{
    (void)state;
    assert_true(median((double[]){9, 1, 2}, 3) == 2);
    assert_true(median((double[]){9, 1, 4, 2}, 4) == 3);
    assert_true(isnan(median(NULL, 0)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_rarely_wins),
        cmocka_unit_test(a_planted_difference_is_found),
        cmocka_unit_test(quantiles_match_the_published_table),
        cmocka_unit_test(an_interval_worked_out_in_closed_form),
        cmocka_unit_test(too_little_data_names_no_winner),
        cmocka_unit_test(every_order_is_as_likely),
        cmocka_unit_test(medians),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
