/* Puts a profile in its final order, once all its sites are there. */
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/assembly.h"

static int oldest_first(const void *left, const void *right)
{
    const struct profile_wait *a = left;
    const struct profile_wait *b = right;
    return FIRST_DIFFERENCE(order_numbers(a->class, b->class), order_numbers(b->age_ns, a->age_ns),
                            order_numbers((uint32_t)a->thread, (uint32_t)b->thread));
}

/* The segment tells only that stacks were on at some time, which may be before the window. */
static bool window_used_stacks(const struct profile *profile)
{
    bool used = profile->stacks_on || profile->dropped_stacks > 0;
    for (size_t i = 0; i < profile->site_count; i++)
        used |= profile->sites[i].stack_count > 0;
    return used;
}

void profile_finish(struct profile *profile)
{
    if (profile->window)
        profile->stacks_used &= window_used_stacks(profile);
    profile_merge_sites(profile);
    profile_find_holders(profile);
    profile_settle_stalls(profile);
    blocking_log_settle(&profile->blocking);
    sort(profile->ongoing, profile->ongoing_count, sizeof *profile->ongoing, oldest_first);
}
