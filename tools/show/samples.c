#include "tools/show/samples.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/pool.h"

const char *const view_names[VIEW_COUNT + 1] = {"waiters", "holders", "idle", "unknown", NULL};

const char *sample_label(const struct sample *sample, size_t level)
{
    return level < sample->depth ? sample->frames[sample->depth - 1 - level].label : NULL;
}

int sample_compare(const struct sample *first, const struct sample *second)
{
    for (size_t level = 0; level < first->depth && level < second->depth; level++) {
        int order = strcmp(sample_label(first, level), sample_label(second, level));
        if (order != 0)
            return order;
    }
    return order_numbers(first->depth, second->depth);
}

static int by_stack_and_lock(const void *first, const void *second)
{
    const struct profile_site *one = ((const struct sample *)first)->site;
    const struct profile_site *other = ((const struct sample *)second)->site;
    return FIRST_DIFFERENCE(sample_compare(first, second), order_numbers(one->kind, other->kind),
                            order_texts(one->lock_name, other->lock_name));
}

static void add(struct samples *samples, struct sample sample)
{
    if (sample.count == 0 && sample.ns == 0)
        return;
    samples->items = grow(samples->items, samples->count, sizeof *samples->items);
    samples->items[samples->count++] = sample;
    samples->ns += sample.ns;
}

static total_t take(total_t *left, total_t wanted)
{
    total_t taken = wanted < *left ? wanted : *left;
    *left -= taken;
    return taken;
}

/* Puts the sample under a root that is no function. */
static struct sample under(struct pool *pool, struct sample sample, const char *label)
{
    if (!label)
        return sample;
    struct frame *frames = allocate(sample.depth + 1, sizeof *frames);
    memcpy(frames, sample.frames, sample.depth * sizeof *frames);
    frames[sample.depth++] = (struct frame){.label = label, .function = label};
    sample.frames = pool_adopt(pool, frames);
    return sample;
}

/* A query stands outside all of the functions that ran for it. */
static struct sample under_query(struct pool *pool, struct sample sample, uint64_t query)
{
    return under(pool, sample,
                 query ? pool_take_text(pool, format_text("query(%" PRId64 ")", (int64_t)query))
                       : NULL);
}

/* A stack does not know its query, so it has one only if all of the site's blame has that one. */
static uint64_t only_query(const struct profile_site *site)
{
    const uint64_t query = site_holding_query(site);
    for (size_t i = 0; i < site->detail_count; i++) {
        if (site->details[i].role == STACK_HOLDER &&
            site->details[i].context[CONTEXT_QUERY] != query)
            return 0;
    }
    return query;
}

static void add_site(struct samples *samples, struct pool *pool, const struct profile_site *site,
                     enum stack_role role, bool by_thread)
{
    const uint64_t query = role == STACK_HOLDER ? only_query(site) : 0;
    struct sample rest = {.site = site, .frames = &site->frame, .depth = 1};
    rest.count = site_role_count(site, role);
    rest.ns = site_role_ns(site, role);
    for (size_t i = 0; i < site->stack_count; i++) {
        const struct profile_stack *stack = &site->stacks[i];
        if (stack->role != role || stack->depth == 0)
            continue;
        const struct sample sample = {site, stack->frames, stack->depth,
                                      take(&rest.count, stack->count), take(&rest.ns, stack->ns)};
        add(samples, under_query(pool, sample, query));
    }
    for (size_t i = 0; role == STACK_HOLDER && i < site->detail_count; i++) {
        const struct profile_detail *detail = &site->details[i];
        const bool has_query = detail->context[CONTEXT_QUERY] != 0;
        if (detail->role != role || !(has_query || (by_thread && detail->thread_name)))
            continue;
        const struct sample sample = {site, &site->frame, 1, take(&rest.count, detail->count),
                                      take(&rest.ns, detail->ns)};
        add(samples,
            has_query
                ? under_query(pool, sample, detail->context[CONTEXT_QUERY])
                : under(pool, sample,
                        pool_take_text(pool, format_text("thread(%s)", detail->thread_name))));
    }
    add(samples, rest);
}

static void put_under_lock(struct samples *samples, size_t first, struct pool *pool,
                           const struct profile_lock *lock)
{
    const char *name = lock->name ? lock->name : lock->lock;
    const char *label = pool_take_text(
        pool, format_text("%s(%s)", kind_names[lock->kind], name ? name : "several"));
    for (size_t i = first; i < samples->count; i++)
        samples->items[i] = under(pool, samples->items[i], label);
}

/* Each lock is a root, as wide as all the waiting for it. */
static void add_locks(struct samples *samples, const struct profile *profile)
{
    static const struct frame rests[] = {
        {.label = UNHELD_LABEL, .function = UNHELD_LABEL},
        {.label = UNEXPLAINED_LABEL, .function = UNEXPLAINED_LABEL}};
    const size_t lock_count = blamed_lock_count(profile);
    for (size_t at = 0; at < profile->holder_count; at++) {
        const struct profile_holder *holder = &profile->holders[at];
        const size_t first = samples->count;
        if (holder->lock_index >= lock_count)
            continue;
        add_site(samples, profile->pool, holder->site, STACK_HOLDER, holder->thread_count > 1);
        put_under_lock(samples, first, profile->pool, &profile->locks[holder->lock_index]);
    }
    for (size_t at = 0; at < lock_count; at++) {
        const struct profile_lock *lock = &profile->locks[at];
        const size_t first = samples->count;
        struct profile_site *site = pool_adopt(profile->pool, allocate(1, sizeof *site));
        site->kind = lock->kind;
        site->lock_name = lock->name;
        add(samples, (struct sample){site, &rests[0], 1, 0, lock->unheld_ns});
        add(samples, (struct sample){site, &rests[1], 1, 0, lock->unexplained_ns});
        put_under_lock(samples, first, profile->pool, lock);
    }
}

struct samples samples_of(const struct profile *profile, enum view view)
{
    struct samples samples = {0};
    static const enum wait_class classes[VIEW_COUNT] = {
        [VIEW_IDLE] = CLASS_IDLE, [VIEW_UNKNOWN] = CLASS_UNKNOWN};
    for (size_t i = 0; view == VIEW_WAITERS && i < profile->site_count; i++)
        if (profile->sites[i].class == CLASS_UNKNOWN)
            add_site(&samples, profile->pool, &profile->sites[i], STACK_WAITER, false);
    for (size_t i = 0; i < samples.count; i++)
        samples.items[i] = under(profile->pool, samples.items[i], "[contention or idleness]");
    for (size_t i = 0; view != VIEW_HOLDERS && i < profile->site_count; i++)
        if (profile->sites[i].class == classes[view])
            add_site(&samples, profile->pool, &profile->sites[i], STACK_WAITER, false);
    if (view == VIEW_HOLDERS)
        add_locks(&samples, profile);
    sort(samples.items, samples.count, sizeof *samples.items, by_stack_and_lock);
    return samples;
}
