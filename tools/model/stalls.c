/* A profile's stalls. */
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/model/assembly.h"

enum {
    /* One segment's shared rings hold a quarter of this. A group keeps the longest. */
    STALLS_MAX = 8192
};

struct profile_stall *profile_add_stall(struct profile *profile)
{
    profile->stalls = grow(profile->stalls, profile->stall_count, sizeof *profile->stalls);
    return &profile->stalls[profile->stall_count++];
}

static int by_start(const void *left, const void *right)
{
    const struct profile_stall *a = left;
    const struct profile_stall *b = right;
    return FIRST_DIFFERENCE(order_numbers(a->started_unix_us, b->started_unix_us),
                            order_numbers((uint32_t)a->wait.thread, (uint32_t)b->wait.thread),
                            order_numbers(b->wait.age_ns, a->wait.age_ns));
}

int stalls_longest_first(const void *left, const void *right)
{
    const struct profile_stall *a = left;
    const struct profile_stall *b = right;
    return FIRST_DIFFERENCE(order_numbers(b->wait.age_ns, a->wait.age_ns), by_start(a, b));
}

void profile_settle_stalls(struct profile *profile)
{
    uint64_t from_us = profile->window ? profile->started_unix_ns / NS_PER_US : 0;
    size_t kept = 0;
    sort(profile->stalls, profile->stall_count, sizeof *profile->stalls, by_start);
    /* A stall that was on its way from a slot to its ring can have been seen in both. */
    for (size_t i = 0; i < profile->stall_count; i++) {
        const struct profile_stall *stall = &profile->stalls[i];
        const struct profile_stall *last = kept > 0 ? &profile->stalls[kept - 1] : NULL;
        if (stall_end_us(stall) >= from_us &&
            !(last && last->started_unix_us == stall->started_unix_us &&
              last->wait.thread == stall->wait.thread))
            profile->stalls[kept++] = *stall;
    }
    if (kept > STALLS_MAX) {
        sort(profile->stalls, kept, sizeof *profile->stalls, stalls_longest_first);
        for (; kept > STALLS_MAX; kept--) {
            if (stall_end_us(&profile->stalls[kept - 1]) > profile->stalls_lost_until_us)
                profile->stalls_lost_until_us = stall_end_us(&profile->stalls[kept - 1]);
        }
        sort(profile->stalls, kept, sizeof *profile->stalls, by_start);
    }
    profile->stall_count = kept;
    if (profile->stalls_lost_until_us < from_us)
        profile->stalls_lost_until_us = 0;
}
