#include "tools/segment/holds.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/assembly.h"

struct stall_copy stall_of_wait(const struct segment_copy *copy, const struct wait_copy *wait)
{
    const struct thread_copy *owner = &copy->threads[wait->owner];
    return (struct stall_copy){.tally = wait->tally,
                               .detail = wait->detail,
                               .pid = owner->pid,
                               .thread = owner->thread,
                               .holder = wait->holder,
                               .lock = wait->lock,
                               .started_ns = wait->started_ns - wait->earlier_ns,
                               .ns = wait->age_ns == UNSEEN ? 0 : wait->earlier_ns + wait->age_ns};
}

static uint64_t end_of(const struct stall_copy *stall)
{
    return stall->started_ns + stall->ns;
}

static int by_lock(const void *left, const void *right)
{
    return order_numbers(((const struct stall_copy *)left)->lock,
                         ((const struct stall_copy *)right)->lock);
}

struct timeline timeline_of(const struct segment_copy *copy)
{
    const size_t count = copy->stall_count + copy->wait_count;
    struct timeline timeline = {allocate(count, sizeof *timeline.items), count};
    for (size_t i = 0; i < count; i++)
        timeline.items[i] = i < copy->stall_count
                                ? copy->stalls[i]
                                : stall_of_wait(copy, &copy->waits[i - copy->stall_count]);
    sort(timeline.items, count, sizeof *timeline.items, by_lock);
    return timeline;
}

/* The part of the timeline that has the stall's address. */
static struct timeline part_for(const struct timeline *timeline, const struct stall_copy *stall)
{
    struct stall_copy *first =
        stall->lock && timeline->count
            ? bsearch(stall, timeline->items, timeline->count, sizeof *stall, by_lock)
            : NULL;
    struct stall_copy *end = first;
    while (first && first > timeline->items && first[-1].lock == stall->lock)
        first--;
    while (end && end < timeline->items + timeline->count && end->lock == stall->lock)
        end++;
    return (struct timeline){first, first ? (size_t)(end - first) : 0};
}

/* Forks have their private locks at equal addresses. */
static bool is_same_lock(const struct stall_copy *a, const struct stall_copy *b)
{
    return a->pid == b->pid || a->shared || b->shared;
}

/* How much of the time from `from_ns` to `until_ns` the stall covers. */
static uint64_t overlap(const struct stall_copy *stall, uint64_t from_ns, uint64_t until_ns)
{
    from_ns = stall->started_ns > from_ns ? stall->started_ns : from_ns;
    until_ns = end_of(stall) < until_ns ? end_of(stall) : until_ns;
    return until_ns > from_ns ? until_ns - from_ns : 0;
}

const struct stall_copy *timeline_chief_hold(const struct timeline *timeline,
                                             const struct stall_copy *stall)
{
    const struct timeline part = part_for(timeline, stall);
    const struct stall_copy *chief = NULL;
    uint64_t most_ns = 0;
    for (size_t i = 0; i < part.count; i++) {
        const struct stall_copy *hold = &part.items[i];
        const uint64_t ns = overlap(hold, stall->started_ns, end_of(stall));
        if (hold->blamed_ns > 0 && ns > most_ns && is_same_lock(hold, stall)) {
            chief = hold;
            most_ns = ns;
        }
    }
    return chief;
}

/* A waiter may see the holder as it begins, and becomes the holder when a release wakes it. */
int32_t timeline_present_holder(const struct timeline *timeline, const struct stall_copy *stall)
{
    const struct timeline part = part_for(timeline, stall);
    int32_t holder = stall->holder;
    uint64_t seen_ns = stall->started_ns;
    for (size_t i = 0; i < part.count; i++) {
        const struct stall_copy *other = &part.items[i];
        const bool is_release = other->blamed_ns > 0;
        const uint64_t at_ns =
            is_release || other->holder_record ? end_of(other) : other->started_ns;
        if (at_ns > seen_ns && is_same_lock(other, stall) && (is_release || other->holder)) {
            holder = is_release ? 0 : other->holder_record ? other->thread : other->holder;
            seen_ns = at_ns;
        }
    }
    for (size_t i = 0; i < part.count; i++) {
        if (part.items[i].thread == holder && part.items[i].started_ns >= seen_ns)
            return 0; /* it was woken in vain */
    }
    return holder;
}

/* The part of a hold's blame that was waited before `since_ns`. Long waits show how it grew. */
static total_t blame_before(const struct timeline *timeline, const struct stall_copy *hold,
                            uint64_t since_ns)
{
    const struct timeline part = part_for(timeline, hold);
    const uint64_t cut_ns = since_ns < end_of(hold) ? since_ns : end_of(hold);
    total_t before_ns = 0;
    total_t after_ns = 0;
    for (size_t i = 0; i < part.count; i++) {
        if (part.items[i].blamed_ns == 0 && is_same_lock(&part.items[i], hold)) {
            before_ns += overlap(&part.items[i], hold->started_ns, cut_ns);
            after_ns += overlap(&part.items[i], cut_ns, end_of(hold));
        }
    }
    /* Where the rings have lost most of those waits, their number is taken to have been steady. */
    if (2 * (before_ns + after_ns) < hold->blamed_ns)
        return share_of(hold->blamed_ns, cut_ns - hold->started_ns, hold->ns);
    return share_of(hold->blamed_ns, before_ns, before_ns + after_ns);
}

static void forgive(struct profile_site *site)
{
    for (unsigned i = 0; i < FIGURE_COUNT; i++)
        site->figures[i] = figure_has(i, TRAIT_BLAME) ? 0 : site->figures[i];
    for (size_t i = 0; i < site->detail_count; i++) {
        if (site->details[i].role == STACK_HOLDER)
            site->details[i].ns = site->details[i].count = 0;
    }
}

void sites_join_holders(struct profile_site *sites, const struct segment_copy *copy)
{
    const struct timeline timeline = timeline_of(copy);
    for (size_t at = 0; at < copy->stall_count; at++) {
        const struct stall_copy *hold = &copy->stalls[at];
        if (hold->blamed_ns > 0 && hold->started_ns < copy->since_ns &&
            hold->blamed_at_ns > copy->since_ns)
            sites[hold->tally].figures[FIGURE_BLAMED_EARLIER_NS] +=
                blame_before(&timeline, hold, copy->since_ns);
    }
    free(timeline.items);
    for (size_t i = 0; i < copy->tally_count; i++) {
        struct profile_site *site = &sites[i];
        const ref_t ref = copy->tallies[i].site.victim;
        const struct tally *tally = ref ? interval_tally(copy, ref) : NULL;
        if (tally) {
            const struct profile_site *victim = &sites[tally - copy->tallies];
            site->class = victim->class;
            site->lock = victim->lock;
            site->lock_name = victim->lock_name;
        } else if (ref) {
            site->class = kind_has(site->kind, ABILITY_IDLE) ? CLASS_IDLE : CLASS_CONTENTION;
        }
        if (site->class == CLASS_IDLE)
            forgive(site);
    }
}
