#include "tools/history/sum.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/history/packing.h"
#include "tools/model/assembly.h"
#include "tools/model/causes.h"
#include "tools/model/names.h"

/* The most that one interval keeps. */
enum {
    ADDRESSES_KEPT = 2048, /* sites whose lock has only an address */
    DETAILS_KEPT = 8192,
    STACKS_KEPT = 1024, /* besides the heaviest of each site and role */
    BLOCKING_KEPT = 256,
    DEADLOCKS_KEPT = 64,
    WAITS_KEPT = 64, /* stalls, and likewise waits that go on */
    /* The details and stacks of a long sum are added up after so many intervals. */
    PARTS_UNMERGED = 16
};

struct weights {
    total_t *items;
    size_t count;
};

static void weigh(struct weights *weights, total_t weight)
{
    weights->items = grow(weights->items, weights->count, sizeof weight);
    weights->items[weights->count++] = weight;
}

static int heaviest_first(const void *left, const void *right)
{
    return order_numbers(*(const total_t *)right, *(const total_t *)left);
}

/* The least that an item must weigh to be among `most` of them. It frees the weights. */
static total_t least_weight(struct weights *weights, size_t most)
{
    sort(weights->items, weights->count > most ? weights->count : 0, sizeof(total_t),
         heaviest_first);
    const total_t least = weights->count > most ? weights->items[most] + 1 : 0;
    free(weights->items);
    return least;
}

/* Keeps the items of a list for which the condition on `item` holds. */
#define KEEP_IF(type, items, count, condition)                 \
    do {                                                       \
        size_t kept = 0;                                       \
        for (size_t at = 0; at < (count); at++) {              \
            struct type *item = &(items)[at];                  \
            if (condition)                                     \
                memmove(&(items)[kept++], item, sizeof *item); \
        }                                                      \
        (count) = kept;                                        \
    } while (0)

static total_t site_weight(const struct profile_site *site)
{
    return site_wait_ns(site) + site->figures[FIGURE_BLAMED_NS];
}

/* The heap gives locks new addresses without end. The lightest join their sites' other locks. */
static void trim_addresses(struct profile *profile)
{
    struct weights weights = {0};
    struct profile_site *const end = profile->sites + profile->site_count;
    for (const struct profile_site *site = profile->sites; site < end; site++) {
        if (site->lock && !site->lock_name)
            weigh(&weights, site_weight(site));
    }
    const total_t least = least_weight(&weights, ADDRESSES_KEPT);
    for (struct profile_site *site = profile->sites; site < end; site++) {
        if (site->lock && !site->lock_name && site_weight(site) < least) {
            site->lock = NULL;
            site->other_locks = true;
        }
    }
    if (least > 0)
        profile_merge_sites(profile);
}

static void trim_sites(struct profile *profile)
{
    struct weights details = {0};
    struct weights stacks = {0};
    while (profile->site_count > 0 && profile->sites[profile->site_count - 1].class == CLASS_IDLE)
        site_free(&profile->sites[--profile->site_count]);
    trim_addresses(profile);
    struct profile_site *const end = profile->sites + profile->site_count;
    for (const struct profile_site *site = profile->sites; site < end; site++) {
        for (size_t i = 0; i < site->detail_count; i++)
            weigh(&details, site->details[i].ns);
        for (size_t i = 0; i < site->stack_count; i++)
            weigh(&stacks, site->stacks[i].ns);
    }
    const total_t least_detail = least_weight(&details, DETAILS_KEPT);
    const total_t least_stack = least_weight(&stacks, STACKS_KEPT);
    for (struct profile_site *site = profile->sites; site < end; site++) {
        KEEP_IF(profile_detail, site->details, site->detail_count, item->ns >= least_detail);
        KEEP_IF(profile_stack, site->stacks, site->stack_count,
                item->ns >= least_stack || at == 0 || item->role != item[-1].role);
        if (least_stack > 0)
            site_settle(site);
    }
    if (least_detail > 0)
        profile_warn(profile, "history_details",
                     "The lightest queries, relations and threads were left out of their tables, "
                     "since there were so many. A shorter range may have them all.");
}

static void trim_stalls(struct profile *profile)
{
    struct weights weights = {0};
    for (size_t i = 0; i < profile->stall_count; i++)
        weigh(&weights, profile->stalls[i].wait.age_ns);
    const total_t least = least_weight(&weights, WAITS_KEPT);
    for (size_t i = 0; i < profile->stall_count; i++) {
        const struct profile_stall *stall = &profile->stalls[i];
        if (stall->wait.age_ns < least && stall_end_us(stall) > profile->stalls_lost_until_us)
            profile->stalls_lost_until_us = stall_end_us(stall);
    }
    KEEP_IF(profile_stall, profile->stalls, profile->stall_count, item->wait.age_ns >= least);
    KEEP_IF(profile_wait, profile->ongoing, profile->ongoing_count,
            item->class != CLASS_IDLE && at < WAITS_KEPT);
}

void profile_trim(struct profile *profile)
{
    struct blocking_log *log = &profile->blocking;
    struct weights weights = {0};
    trim_sites(profile);
    trim_stalls(profile);
    for (size_t i = 0; i < log->row_count; i++)
        weigh(&weights, log->rows[i].ns);
    const total_t least = least_weight(&weights, BLOCKING_KEPT);
    KEEP_IF(blocking, log->rows, log->row_count, item->ns >= least);
    KEEP_IF(deadlock, log->deadlocks, log->deadlock_count,
            at + DEADLOCKS_KEPT >= log->deadlock_count);
}

static void add_settings(struct profile *sum, const struct profile *earlier)
{
    for (size_t i = 0; i < earlier->warning_count; i++) {
        size_t at = 0;
        while (at < sum->warning_count && sum->warnings[at].id != earlier->warnings[i].id)
            at++;
        if (at == sum->warning_count)
            profile_warn(sum, earlier->warnings[i].id, "%s", earlier->warnings[i].text);
    }
    for (size_t i = 0; i < earlier->hook_count; i++)
        profile_add_hook(sum, earlier->hooks[i]);
    for (size_t i = 0; i < earlier->module_count; i++) {
        size_t at = 0;
        while (at < sum->module_count && sum->modules[at].path != earlier->modules[i].path)
            at++;
        if (at < sum->module_count)
            continue;
        sum->modules = grow(sum->modules, sum->module_count++, sizeof *sum->modules);
        sum->modules[at] = earlier->modules[i];
    }
    for (size_t i = 0; i < earlier->name_count; i++) {
        if (earlier->names[i].kind != NAME_SESSION)
            profile_add_name(sum, earlier->names[i]);
    }
    if (!sum->backend_history && earlier->backend != sum->backend)
        sum->backend_history =
            pool_take_text(sum->pool, format_text("%s, then %s", earlier->backend, sum->backend));
    sum->backend_history = sum->backend_history ? sum->backend_history : earlier->backend_history;
    sum->server.major = sum->server.major ? sum->server.major : earlier->server.major;
    sum->full |= earlier->full;
    sum->stacks_used |= earlier->stacks_used;
}

static int by_site(const void *left, const void *right)
{
    return sites_compare(*(struct profile_site *const *)left, *(struct profile_site *const *)right,
                         GROUP_BY_LOCK);
}

/* Sites are large, so those that the sum has already are added in place. */
static void add_sites(struct profile *sum, struct profile *earlier)
{
    const size_t size = sizeof(struct profile_site *);
    const size_t count = sum->site_count;
    struct profile_site **known = allocate(count + earlier->site_count + 1, size);
    size_t end = count;
    for (size_t i = 0; i < count; i++) {
        known[i] = &sum->sites[i];
        known[i]->figures[FIGURE_BLAMED_EARLIER_NS] = 0;
    }
    sort(known, count, size, by_site);
    for (size_t i = 0; i < earlier->site_count; i++) {
        struct profile_site *site = &earlier->sites[i];
        struct profile_site **same = bsearch(&site, known, count, size, by_site);
        site->figures[FIGURE_UNFINISHED] = 0;
        if (same)
            site_absorb(*same, site);
        else
            known[end++] = site;
    }
    for (size_t i = count; i < end; i++) {
        *profile_add_site(sum) = *known[i];
        known[i]->stacks = NULL;
        known[i]->details = NULL;
    }
    free(known);
}

/* Frees `earlier`. What holds at the end, such as the waits that go on, stays that of `sum`. */
static void add_earlier(struct profile *sum, struct profile *earlier)
{
    add_settings(sum, earlier);
    add_sites(sum, earlier);
    for (size_t i = 0; i < earlier->stall_count; i++)
        *profile_add_stall(sum) = earlier->stalls[i];
    for (size_t i = 0; i < earlier->activity_count; i++)
        profile_add_activity(sum, earlier->activities[i]);
    for (size_t i = 0; i < earlier->blocking.row_count; i++)
        earlier->blocking.rows[i].waiting = 0;
    blocking_log_add(&sum->blocking, &earlier->blocking);
    if (earlier->stalls_lost_until_us > sum->stalls_lost_until_us)
        sum->stalls_lost_until_us = earlier->stalls_lost_until_us;
    if (earlier->unseen_futex_ns != UNMEASURED)
        sum->unseen_futex_ns = earlier->unseen_futex_ns +
                               (sum->unseen_futex_ns == UNMEASURED ? 0 : sum->unseen_futex_ns);
    if (earlier->started_unix_ns < sum->started_unix_ns)
        sum->started_unix_ns = earlier->started_unix_ns;
    sum->duration_ns += earlier->duration_ns;
    sum->dropped += earlier->dropped;
    sum->dropped_ns += earlier->dropped_ns;
    sum->dropped_acquisitions += earlier->dropped_acquisitions;
    sum->dropped_stacks += earlier->dropped_stacks;
    sum->dropped_details += earlier->dropped_details;
    profile_free(earlier);
}

/* A window knows a maximum only if it was a new record, and an unknown one must not hide that. */
static void forget_unknown_maxima(struct profile *profile)
{
    for (size_t i = 0; i < profile->site_count; i++) {
        for (unsigned figure = 0; figure < FIGURE_COUNT; figure++) {
            if (figure_has(figure, TRAIT_MAXIMUM) &&
                profile->sites[i].figures[figure] == UNMEASURED)
                profile->sites[i].figures[figure] = 0;
        }
    }
}

/* The longest of those that are known is the longest of all, unless the histogram has a longer. */
static void check_maxima(struct profile_site *site)
{
    total_t *figures = site->figures;
    for (unsigned bucket = histogram_bucket((uint64_t)figures[FIGURE_MAX_NS]) + 1;
         bucket < HISTOGRAM_BUCKETS; bucket++) {
        if (site->histograms[HISTOGRAM_WAIT][bucket] > 0)
            figures[FIGURE_MAX_NS] = UNMEASURED;
    }
    if (figures[FIGURE_HOLDS_TIMED] > 0 && figures[FIGURE_HOLD_MAX_NS] == 0)
        figures[FIGURE_HOLD_MAX_NS] = UNMEASURED;
}

struct profile *intervals_sum(struct database *database, json_t *rows, bool *damaged)
{
    struct pool *pool = pool_new();
    struct profile *sum = NULL;
    *damaged = false;
    json_incref(rows);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        const json_t *stored = sql(database, "SELECT size, profile FROM intervals WHERE id = ?1",
                                   "[I]", column_number(row, "id"));
        struct profile *part = profile_unpack(json_array_get(stored, 0), pool);
        if (!part) {
            *damaged = true;
            continue;
        }
        forget_unknown_maxima(part);
        if (sum)
            add_earlier(sum, part);
        else
            sum = part;
        if (i % PARTS_UNMERGED == PARTS_UNMERGED - 1) {
            profile_merge_sites(sum);
            trim_addresses(sum);
        }
    }
    json_decref(rows);
    pool_release(pool);
    if (!sum)
        return NULL;
    if (*damaged)
        profile_warn(sum, "history_damaged", DAMAGED_WARNING);
    profile_finish(sum);
    for (size_t i = 0; i < sum->site_count; i++)
        check_maxima(&sum->sites[i]);
    profile_trim(sum);
    return sum;
}
