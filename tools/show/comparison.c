/* Sites are paired by function and lock name, since lines and addresses move between builds. */
#include "tools/show/comparison.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"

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

static int by_site(const void *a, const void *b)
{
    return sites_compare(pair_site(a), pair_site(b), GROUP_BY_FUNCTION);
}

static int largest_change_first(const void *a, const void *b)
{
    return FIRST_DIFFERENCE(
        order_numbers(pair_site(a)->class == CLASS_IDLE, pair_site(b)->class == CLASS_IDLE),
        order_numbers(distance(pair_wait_ns(b, BEFORE), pair_wait_ns(b, AFTER)),
                      distance(pair_wait_ns(a, BEFORE), pair_wait_ns(a, AFTER))),
        by_site(a, b));
}

void comparison_pair(struct comparison *comparison)
{
    struct profile *const *profiles = comparison->profiles;
    struct pair *pairs =
        allocate(profiles[BEFORE]->site_count + profiles[AFTER]->site_count, sizeof *pairs);
    size_t count = 0;
    for (unsigned side = 0; side < SIDES; side++) {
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
    sort(pairs, kept, sizeof *pairs, largest_change_first);
    comparison->pairs = pairs;
    comparison->count = kept;
}
