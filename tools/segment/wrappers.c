/*
 * A record usually knows the callers of its lock wrapper. Where it does not, because wrappers nest
 * too deeply or a busy thread's hold was not measured, only sampled stacks tell them apart. This
 * deals the record out by those samples; nothing is lost or added.
 */
#include "tools/cli/order.h"
#include "tools/segment/steps.h"

enum {
    /* With this many samples, their lengths and their numbers are trusted equally. */
    SAMPLES_TO_TRUST = 64
};

/* The part of what is left that the next caller gets. */
struct portion {
    uint64_t samples;
    total_t ns;
};

/* The first frame beyond the wrappers, or the last frame. */
static const struct frame *caller_of(const struct profile_stack *stack)
{
    size_t at = 0;
    while (at + 1 < stack->depth && stack->frames[at].wrapper)
        at++;
    return &stack->frames[at];
}

static int by_caller(const void *left, const void *right)
{
    const struct profile_stack *a = left;
    const struct profile_stack *b = right;
    return FIRST_DIFFERENCE(order_numbers(a->role, b->role),
                            frames_compare(caller_of(a), caller_of(b), true));
}

static void move(total_t *from, total_t *to, total_t part, total_t whole)
{
    *to = share_of(*from, part, whole);
    *from -= *to;
}

/* Moves exactly `wanted` of a histogram's `all` counts, evenly over its buckets. */
static void move_counts(uint64_t *from, uint64_t *to, total_t wanted, total_t all)
{
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        uint64_t here = from[bucket];
        to[bucket] = (uint64_t)share_of(wanted, here, all);
        from[bucket] -= to[bucket];
        wanted -= to[bucket];
        all -= here;
    }
}

static void move_waits(struct profile_site *from, struct profile_site *to, struct portion part,
                       struct portion whole)
{
    total_t *source = from->figures;
    total_t *target = to->figures;
    uint64_t waits = from->waits;
    total_t seen = waits - source[FIGURE_SPINS_UNSEEN];
    total_t counted = source[FIGURE_COUNTED_WAITS];
    to->waits = (uint64_t)share_of(waits, part.samples, whole.samples);
    from->waits -= to->waits;
    if (to->waits == 0)
        return;
    if (from->waits == 0)
        part = whole;
    for (unsigned i = 0; i < FIGURE_COUNT; i++) {
        if (i == FIGURE_WAIT_NS)
            move(&source[i], &target[i], part.ns, whole.ns);
        else if (!(figure_table[i].traits & (TRAIT_FULL | TRAIT_BLAME | TRAIT_MAXIMUM)))
            move(&source[i], &target[i], to->waits, waits);
    }
    move_counts(from->histograms[HISTOGRAM_WAIT], to->histograms[HISTOGRAM_WAIT], to->waits, waits);
    move_counts(from->histograms[HISTOGRAM_SPIN], to->histograms[HISTOGRAM_SPIN],
                to->waits - target[FIGURE_SPINS_UNSEEN], seen);
    move_counts(from->histograms[HISTOGRAM_DELAY], to->histograms[HISTOGRAM_DELAY],
                target[FIGURE_COUNTED_WAITS], counted);
    target[FIGURE_MAX_NS] = to->estimated ? UNMEASURED : source[FIGURE_MAX_NS];
    if (from->waits == 0)
        source[FIGURE_MAX_NS] = 0;
}

static void move_blame(struct profile_site *from, struct profile_site *to, struct portion part,
                       struct portion whole)
{
    move(&from->figures[FIGURE_BLAMES], &to->figures[FIGURE_BLAMES], part.samples, whole.samples);
    move(&from->figures[FIGURE_BLAMED_NS], &to->figures[FIGURE_BLAMED_NS], part.ns, whole.ns);
}

static struct portion portion_of(const struct profile_stack *stacks, size_t first, size_t end)
{
    struct portion portion = {0};
    for (size_t i = first; i < end; i++) {
        portion.samples += stacks[i].samples;
        portion.ns += stacks[i].ns;
    }
    return portion;
}

/*
 * Gives each stack its own sampled time, and a share of the time that no sample saw. One pre-empted
 * wait can outweigh all the other samples, so while they are few that share goes mostly by number.
 */
static void add_unsampled(struct profile_stack *stacks, size_t first, size_t end, total_t all_ns)
{
    const struct portion sampled = portion_of(stacks, first, end);
    const total_t rest = all_ns > sampled.ns ? all_ns - sampled.ns : 0;
    const total_t by_length =
        sampled.ns ? share_of(rest, sampled.samples, (total_t)sampled.samples + SAMPLES_TO_TRUST)
                   : 0;
    for (size_t i = first; i < end; i++)
        stacks[i].ns += share_of(by_length, stacks[i].ns, sampled.ns) +
                        share_of(rest - by_length, stacks[i].samples, sampled.samples);
}

void profile_look_through(struct profile *profile, size_t wrapper, enum stack_role role)
{
    struct profile_stack *stacks = profile->sites[wrapper].stacks;
    size_t count = profile->sites[wrapper].stack_count;
    sort(stacks, count, sizeof *stacks, by_caller);
    size_t start = 0;
    while (start < count && stacks[start].role != role)
        start++;
    size_t stop = start;
    while (stop < count && stacks[stop].role == role)
        stop++;
    if (start == stop)
        return;

    const struct profile_site *whole = &profile->sites[wrapper];
    add_unsampled(stacks, start, stop, site_role_ns(whole, role));
    struct portion left = portion_of(stacks, start, stop);
    /* Even a lone caller is only a guess for the waits that no sample saw. */
    bool estimated = by_caller(&stacks[start], &stacks[stop - 1]) != 0 ||
                     left.samples < site_role_count(whole, role);
    for (size_t first = start, end = start; first < stop; first = end) {
        struct profile_site *to = profile_add_site(profile);
        struct profile_site *from = &profile->sites[wrapper];
        const struct frame *caller = caller_of(&stacks[first]);
        to->kind = from->kind;
        to->other_kind = from->other_kind;
        to->class = from->class;
        to->unrecorded = from->unrecorded;
        to->frame = *caller;
        to->via = caller > stacks[first].frames ? caller[-1].label : NULL;
        to->lock = from->lock;
        to->lock_name = from->lock_name;
        to->other_locks = from->other_locks;
        to->estimated = estimated;
        for (; end < stop && by_caller(&stacks[first], &stacks[end]) == 0; end++)
            *site_add_stack(to) = stacks[end];
        struct portion part = portion_of(stacks, first, end);
        (role == STACK_WAITER ? move_waits : move_blame)(from, to, part, left);
        site_move_details(from, to, role);
        left.samples -= part.samples;
        left.ns -= part.ns;
    }
    memmove(&stacks[start], &stacks[stop], (count - stop) * sizeof *stacks);
    profile->sites[wrapper].stack_count -= stop - start;
}
