/* Adds sites up, and puts them in order. */
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/assembly.h"
#include "tools/model/causes.h"

enum part {
    PART_CONTENDED,
    PART_HELD,
    PART_UNKNOWN,
    PART_IDLE
};

int sites_compare(const struct profile_site *a, const struct profile_site *b,
                  enum grouping grouping)
{
    int order =
        FIRST_DIFFERENCE(order_numbers(a->kind, b->kind), order_texts(a->other_kind, b->other_kind),
                         order_numbers(a->class, b->class), order_numbers(a->sampled, b->sampled),
                         order_texts(a->lock_name, b->lock_name));
    if (order == 0 && grouping != GROUP_BY_LOCK_NAME)
        order = frames_compare(&a->frame, &b->frame, grouping != GROUP_BY_FUNCTION);
    return order == 0 && grouping == GROUP_BY_LOCK ? order_texts(a->lock, b->lock) : order;
}

/* Within a group, equal locks are neighbours, so that they can be counted. */
static int by_group(const void *left, const void *right, void *grouping)
{
    const struct profile_site *a = *(const struct profile_site *const *)left;
    const struct profile_site *b = *(const struct profile_site *const *)right;
    int order = sites_compare(a, b, *(enum grouping *)grouping);
    return order ? order : order_texts(a->lock, b->lock);
}

static enum part part_of(const struct profile_site *site)
{
    if (!site_waited(site))
        return PART_HELD;
    if (site->class == CLASS_CONTENTION)
        return PART_CONTENDED;
    return site->class == CLASS_IDLE ? PART_IDLE : PART_UNKNOWN;
}

static int worst_first(const void *left, const void *right)
{
    const struct profile_site *a = left;
    const struct profile_site *b = right;
    int order =
        FIRST_DIFFERENCE(order_numbers(part_of(a), part_of(b)),
                         order_numbers(b->figures[FIGURE_WAIT_NS], a->figures[FIGURE_WAIT_NS]),
                         order_numbers(b->figures[FIGURE_BLAMED_NS], a->figures[FIGURE_BLAMED_NS]),
                         order_numbers(b->figures[FIGURE_HOLD_NS], a->figures[FIGURE_HOLD_NS]));
    return order ? order : sites_compare(a, b, GROUP_BY_LOCK);
}

void site_add_figures(struct profile_site *sum, const struct profile_site *site)
{
    sum->waits += site->waits;
    sum->unrecorded |= site->unrecorded;
    for (unsigned i = 0; i < FIGURE_COUNT; i++) {
        if (!figure_has(i, TRAIT_MAXIMUM))
            sum->figures[i] += site->figures[i];
        else if (site->figures[i] > sum->figures[i])
            sum->figures[i] = site->figures[i];
    }
    for (unsigned i = 0; i < HISTOGRAM_COUNT; i++) {
        for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
            sum->histograms[i][bucket] += site->histograms[i][bucket];
    }
}

void site_absorb(struct profile_site *sum, const struct profile_site *site)
{
    site_add_figures(sum, site);
    sum->other_locks |= site->other_locks;
    sum->estimated |= site->estimated;
    for (size_t i = 0; i < site->stack_count; i++)
        *site_add_stack(sum) = site->stacks[i];
    for (size_t i = 0; i < site->detail_count; i++)
        *site_add_detail(sum) = site->details[i];
}

static int by_frames(const void *left, const void *right)
{
    const struct profile_stack *a = left;
    const struct profile_stack *b = right;
    int order =
        FIRST_DIFFERENCE(order_numbers(a->role, b->role), order_numbers(a->depth, b->depth));
    for (size_t i = 0; order == 0 && i < a->depth; i++)
        order = frames_compare(&a->frames[i], &b->frames[i], true);
    return order;
}

static int heaviest_first(const void *left, const void *right)
{
    const struct profile_stack *a = left;
    const struct profile_stack *b = right;
    int order = FIRST_DIFFERENCE(order_numbers(a->role, b->role), order_numbers(b->ns, a->ns));
    return order ? order : by_frames(a, b);
}

/* Shares the totals out over one role's stacks, in proportion to what they hold now. */
static void scale_stacks(struct profile_site *site, enum stack_role role)
{
    uint64_t count = site_role_count(site, role);
    total_t ns = site_role_ns(site, role);
    uint64_t counts_left = 0;
    total_t ns_left = 0;
    for (size_t i = 0; i < site->stack_count; i++) {
        counts_left += site->stacks[i].role == role ? site->stacks[i].count : 0;
        ns_left += site->stacks[i].role == role ? site->stacks[i].ns : 0;
    }
    for (size_t i = 0; i < site->stack_count; i++) {
        struct profile_stack *stack = &site->stacks[i];
        if (stack->role != role)
            continue;
        struct profile_stack weight = *stack;
        stack->count = (uint64_t)share_of(count, weight.count, counts_left);
        stack->ns = share_of(ns, weight.ns, ns_left);
        count -= stack->count;
        ns -= stack->ns;
        counts_left -= weight.count;
        ns_left -= weight.ns;
    }
}

static void settle_stacks(struct profile_site *site)
{
    size_t kept = 0;
    sort(site->stacks, site->stack_count, sizeof *site->stacks, by_frames);
    for (size_t i = 0; i < site->stack_count; i++) {
        const struct profile_stack *stack = &site->stacks[i];
        if (kept == 0 || by_frames(&site->stacks[kept - 1], stack) != 0) {
            site->stacks[kept++] = *stack;
            continue;
        }
        site->stacks[kept - 1].samples += stack->samples;
        site->stacks[kept - 1].count += stack->count;
        site->stacks[kept - 1].ns += stack->ns;
    }
    site->stack_count = kept;
    scale_stacks(site, STACK_WAITER);
    scale_stacks(site, STACK_HOLDER);
    sort(site->stacks, site->stack_count, sizeof *site->stacks, heaviest_first);
}

void site_settle(struct profile_site *site)
{
    settle_stacks(site);
    site_settle_details(site);
}

static void add_group(struct profile *profile, const struct profile_site *const *sites,
                      size_t count)
{
    struct profile_site *sum = profile_add_site(profile);
    const struct profile_site *worst = sites[0];
    bool one_lock = true;
    for (size_t i = 0; i < count; i++) {
        const struct profile_site *site = sites[i];
        bool same_lock = i > 0 && order_texts(site->lock, sites[i - 1]->lock) == 0;
        one_lock &= same_lock || i == 0;
        if (site->lock && !same_lock)
            sum->lock_count++;
        else if (site->lock_count > sum->lock_count)
            sum->lock_count = site->lock_count;
        if (worst_first(site, worst) < 0)
            worst = site;
        site_absorb(sum, site);
    }
    sum->kind = worst->kind;
    sum->other_kind = worst->other_kind;
    sum->class = worst->class;
    sum->sampled = worst->sampled;
    sum->frame = worst->frame;
    sum->via = worst->via;
    sum->lock = one_lock ? worst->lock : NULL;
    sum->lock_name = worst->lock_name;
    site_settle(sum);
}

/* A window can have the time of a wait whose count was copied in the window before or after. */
static bool is_empty(const struct profile_site *site)
{
    for (unsigned i = 0; i < FIGURE_COUNT; i++) {
        if (site->figures[i] > 0 && !figure_has(i, TRAIT_MAXIMUM) && !figure_has(i, TRAIT_RAW))
            return false;
    }
    return site->waits == 0 && site->figures[FIGURE_UNHELD_NS] == 0;
}

/* The sites are in the order of by_group(), so those of one call site are neighbours. */
static size_t count_unknown_sites(const struct profile *profile)
{
    const struct profile_site *last = NULL;
    size_t count = 0;
    for (size_t i = 0; i < profile->site_count; i++) {
        const struct profile_site *site = &profile->sites[i];
        if (part_of(site) == PART_UNKNOWN) {
            count += !last || sites_compare(last, site, GROUP_BY_CALL_SITE) != 0;
            last = site;
        }
    }
    return count;
}

/* Gives `profile` new sites, made from `from`, whose stacks are copied. */
static void merge_sites(struct profile *profile, const struct profile_site *from, size_t count,
                        enum grouping grouping)
{
    const struct profile_site **sites = allocate(count, sizeof(const struct profile_site *));
    for (size_t i = 0; i < count; i++)
        sites[i] = &from[i];
    profile->sites = NULL;
    profile->site_count = profile->contended_count = 0;
    profile->wait_ns = profile->waits = 0;
    qsort_r(sites, count, sizeof(const struct profile_site *), by_group, &grouping);
    for (size_t first = 0, end = 0; first < count; first = end) {
        bool empty = true;
        for (; end < count && sites_compare(sites[first], sites[end], grouping) == 0; end++)
            empty &= is_empty(sites[end]);
        if (!empty)
            add_group(profile, &sites[first], end - first);
    }
    free(sites);
    if (grouping == GROUP_BY_LOCK)
        profile->unknown_sites = count_unknown_sites(profile);
    sort(profile->sites, profile->site_count, sizeof *profile->sites, worst_first);
    for (size_t i = 0; i < profile->site_count && part_of(&profile->sites[i]) == PART_CONTENDED;
         i++) {
        profile->contended_count++;
        profile->waits += profile->sites[i].waits;
        profile->wait_ns += profile->sites[i].figures[FIGURE_WAIT_NS];
    }
}

struct profile *profile_regroup(const struct profile *profile, enum grouping grouping)
{
    struct profile *copy = copy_array(profile, 1, sizeof *profile);
    copy->pool = pool_share(profile->pool);
    copy->modules = copy_array(profile->modules, profile->module_count, sizeof *copy->modules);
    copy->names = copy_array(profile->names, profile->name_count, sizeof *copy->names);
    copy->holders = copy_array(profile->holders, profile->holder_count, sizeof *copy->holders);
    copy->ongoing = copy_array(profile->ongoing, profile->ongoing_count, sizeof *copy->ongoing);
    copy->stalls = copy_array(profile->stalls, profile->stall_count, sizeof *copy->stalls);
    copy->blocking = (struct blocking_log){0};
    blocking_log_add(&copy->blocking, &profile->blocking);
    copy->activities = NULL;
    copy->activity_count = 0;
    for (size_t i = 0; i < profile->activity_count; i++)
        profile_add_activity(copy, profile->activities[i]);
    merge_sites(copy, profile->sites, profile->site_count, grouping);
    return copy;
}

void profile_merge_sites(struct profile *profile)
{
    struct profile_site *sites = profile->sites;
    size_t count = profile->site_count;
    for (size_t i = 0; i < count; i++)
        settle_stacks(&sites[i]); /* each record has a sampling rate of its own */
    merge_sites(profile, sites, count, GROUP_BY_LOCK);
    for (size_t i = 0; i < count; i++)
        site_free(&sites[i]);
    free(sites);
}
