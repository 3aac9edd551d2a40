/* The statistics behind `ab` and `bench`. docs/ab.md explains the method. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_STATISTICS_H
#define SPINSHIM_TOOLS_EXPERIMENTS_STATISTICS_H

#include <stddef.h>
#include <stdint.h>

enum {
    /* Finds a 20% difference under 10% noise nine times in ten, with up to three challengers. */
    ROUNDS_DEFAULT = 12
};

/* A geometric mean with its confidence interval. What cannot be known is NAN. */
struct estimate {
    size_t count;
    double mean;
    double low;
    double high;
};

enum verdict {
    VERDICT_INCONCLUSIVE,
    VERDICT_BETTER,
    VERDICT_WORSE
};

extern const char *const verdict_names[];

/* The t for which Student's distribution has `tails` of its weight beyond -t and t together. */
double student_quantile(double tails, size_t degrees);

/*
 * Student's interval on the logarithms of positive values, with Bonferroni's correction: all of
 * `comparisons` such intervals hold their true means at once with 95% confidence.
 */
struct estimate estimate_mean(const double *values, size_t count, size_t comparisons);

/* For an estimate of ratios. */
enum verdict estimate_verdict(const struct estimate *ratio);

/* How far from 1 the mean would have had to be for a verdict: 0.05 is 5%. */
double estimate_resolution(const struct estimate *ratio);

/* Sorts the values. NAN if there are none. */
double median(double *values, size_t count);

/* Uniform bits. Any `state` is a good seed. */
uint64_t random_next(uint64_t *state);

/* Fills `order` with the numbers below `count`, in random order. */
void random_order(size_t *order, size_t count, uint64_t *state);

#endif
