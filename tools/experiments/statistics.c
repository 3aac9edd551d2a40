#include "tools/experiments/statistics.h"

#include <math.h>
#include <stdlib.h>

#define FALSE_WINNER_RATE 0.05

enum {
    BISECTIONS = 60 /* a double has 53 bits */
};

const char *const verdict_names[] = {"inconclusive", "better", "worse"};

/*
 * The weight between -t and t, where t is sqrt(degrees) * tan(angle). For whole degrees of freedom
 * it is a finite series in the angle's cosine, so this needs no library: GSL and R's are under the
 * GPL, and Boost's is C++.
 */
static double student_weight(double angle, size_t degrees)
{
    double cosine = cos(angle);
    double term = degrees % 2 ? cosine : 1;
    double sum = 0;
    for (size_t power = degrees % 2; power + 2 <= degrees; power += 2) {
        sum += term;
        term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
    }
    return degrees % 2 ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double student_quantile(double tails, size_t degrees)
{
    double low = 0;
    double high = M_PI_2;
    for (unsigned i = 0; i < BISECTIONS; i++) {
        double middle = (low + high) / 2;
        if (student_weight(middle, degrees) < 1 - tails)
            low = middle;
        else
            high = middle;
    }
    return sqrt((double)degrees) * tan(low);
}

struct estimate estimate_mean(const double *values, size_t count, size_t comparisons)
{
    if (count < 2)
        return (struct estimate){count, count ? values[0] : NAN, NAN, NAN};
    /* Measured from the first value, equal values give exactly that value and no spread. */
    double centre = 0;
    for (size_t i = 0; i < count; i++)
        centre += log(values[i] / values[0]) / (double)count;
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += pow(log(values[i] / values[0]) - centre, 2);
    double standard_error = sqrt(squares / (double)(count - 1) / (double)count);
    double reach =
        standard_error * student_quantile(FALSE_WINNER_RATE / (double)comparisons, count - 1);
    double mean = values[0] * exp(centre);
    return (struct estimate){count, mean, mean / exp(reach), mean * exp(reach)};
}

enum verdict estimate_verdict(const struct estimate *ratio)
{
    if (ratio->low > 1)
        return VERDICT_BETTER;
    return ratio->high < 1 ? VERDICT_WORSE : VERDICT_INCONCLUSIVE;
}

double estimate_resolution(const struct estimate *ratio)
{
    return ratio->high / ratio->mean - 1;
}

static int compare_values(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double median(double *values, size_t count)
{
    if (count == 0)
        return NAN;
    qsort(values, count, sizeof *values, compare_values);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* SplitMix64. */
uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

void random_order(size_t *order, size_t count, uint64_t *state)
{
    for (size_t i = 0; i < count; i++) {
        size_t other = random_next(state) % (i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}
