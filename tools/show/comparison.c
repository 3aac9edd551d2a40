/* Sites are paired by function and lock name, since lines and addresses move between builds. */
#include "tools/show/comparison.h"

#include <math.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"

const struct profile_site *pair_site(const struct pair *pair)
{
    return pair->sites[AFTER] ? pair->sites[AFTER] : pair->sites[BEFORE];
}

total_t pair_wait_ns(const struct pair *pair, enum side side)
{
    return pair->sites[side] ? site_wait_ns(pair->sites[side]) : 0;
}

uint64_t pair_waits(const struct pair *pair, enum side side)
{
    return pair->sites[side] ? pair->sites[side]->waits : 0;
}

uint64_t pair_percentile(const struct pair *pair, enum side side, double fraction)
{
    return pair->sites[side] ? site_percentile(pair->sites[side], fraction) : UNMEASURED;
}

total_t compared_ns(const struct profile *profile)
{
    return profile->wait_ns + profile_class(profile, CLASS_UNKNOWN).wait_ns;
}

double comparison_growth(const struct comparison *comparison)
{
    const total_t *ns = comparison->compared_ns;
    if (ns[BEFORE] == 0)
        return ns[AFTER] > 0 ? INFINITY : 0;
    return (double)ns[AFTER] / (double)ns[BEFORE] - 1;
}

/* A rate is rounded up, so that a little waiting in a long time is not taken for none. */
static total_t measure(const struct comparison *comparison, enum side side, total_t ns)
{
    const uint64_t duration_ns = comparison->profiles[side]->duration_ns;
    return comparison->by_rate ? (total_t)ceil((double)ns * NS_PER_SECOND / (double)duration_ns)
                               : ns;
}

static total_t change_of(const struct pair *pair)
{
    return distance(pair->compared_ns[BEFORE], pair->compared_ns[AFTER]);
}

static int by_site(const void *a, const void *b)
{
    return sites_compare(pair_site(a), pair_site(b), GROUP_BY_FUNCTION);
}

static int largest_change_first(const void *a, const void *b)
{
    return FIRST_DIFFERENCE(
        order_numbers(pair_site(a)->class == CLASS_IDLE, pair_site(b)->class == CLASS_IDLE),
        order_numbers(change_of(b), change_of(a)), by_site(a, b));
}

void comparison_pair(struct comparison *comparison)
{
    struct profile *const *profiles = comparison->profiles;
    struct pair *pairs =
        allocate(profiles[BEFORE]->site_count + profiles[AFTER]->site_count, sizeof *pairs);
    size_t count = 0;
    for (unsigned side = 0; side < SIDES; side++) {
        comparison->compared_ns[side] = measure(comparison, side, compared_ns(profiles[side]));
        for (size_t i = 0; i < profiles[side]->site_count; i++) {
            if (site_waited(&profiles[side]->sites[i]))
                pairs[count++].sites[side] = &profiles[side]->sites[i];
        }
    }
    sort(pairs, count, sizeof *pairs, by_site);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        enum side side = pairs[i].sites[BEFORE] ? BEFORE : AFTER;
        if (kept > 0 && by_site(&pairs[kept - 1], &pairs[i]) == 0) {
            pairs[kept - 1].sites[side] = pairs[i].sites[side];
            continue;
        }
        comparison->contended_count += pair_site(&pairs[i])->class != CLASS_IDLE;
        pairs[kept++] = pairs[i];
    }
    for (size_t i = 0; i < kept; i++) {
        for (unsigned side = 0; side < SIDES; side++)
            pairs[i].compared_ns[side] = measure(comparison, side, pair_wait_ns(&pairs[i], side));
    }
    sort(pairs, kept, sizeof *pairs, largest_change_first);
    comparison->pairs = pairs;
    comparison->count = kept;
}
