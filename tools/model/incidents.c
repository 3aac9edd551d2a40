#include "tools/model/incidents.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/model/causes.h"
#include "tools/model/names.h"
#include "tools/model/pool.h"

enum {
    ALIKE_FACTOR = 4,
    JOSTLE_US = 100000,
    STATEMENT_WIDTH = 200
};

static uint64_t length_of(struct period period)
{
    return period.until_us - period.from_us;
}

static bool are_near(struct period a, struct period b, uint64_t slack_us)
{
    return a.from_us <= b.until_us + slack_us && b.from_us <= a.until_us + slack_us;
}

static bool is_for_a_row(const struct incident *incident)
{
    return strcmp(incident->kind, kind_names[KIND_PG_LOCK]) == 0 &&
           (strcmp(incident->lock, "tuple") == 0 || strcmp(incident->lock, "transactionid") == 0);
}

/* The sessions in one chain of PostgreSQL's wait for locks of different types. */
static bool share_a_lock(const struct incident *a, const struct incident *b)
{
    if (order_texts(a->kind, b->kind) != 0)
        return false;
    if (a->holder && b->holder && strcmp(a->kind, kind_names[KIND_PG_LOCK]) == 0 &&
        a->holder == b->holder)
        return true;
    return (order_texts(a->lock, b->lock) == 0 || (is_for_a_row(a) && is_for_a_row(b))) &&
           (!a->relation || !b->relation || strcmp(a->relation, b->relation) == 0);
}

/* `lesser` has the shorter longest wait. A pile-up stays apart from the daily jostle around it. */
static bool belongs_to(const struct incident *lesser, const struct incident *greater)
{
    if (!are_near(lesser->period, greater->period, INCIDENT_PAUSE_US) ||
        !share_a_lock(lesser, greater))
        return false;
    if (is_for_a_row(greater) && length_of(greater->longest) < JOSTLE_US)
        return true; /* a busy row has another holder for each wait */
    const bool same_holder = order_texts(lesser->held_in, greater->held_in) == 0;
    if ((are_near(lesser->longest, greater->longest, 0) ||
         (are_near(lesser->period, greater->period, 0) && (same_holder || !lesser->held_in))) &&
        length_of(lesser->period) <= length_of(greater->period) + US_PER_SECOND)
        return true;
    return same_holder && length_of(lesser->longest) * ALIKE_FACTOR >= length_of(greater->longest);
}

/* A holder's function is known only once it has let go, which may be in an incident's last part. */
static void absorb(struct incident *sum, const struct incident *part)
{
    const bool knows_better = !part->held_in == !sum->held_in
                                  ? part->wait_ns > sum->wait_ns && part->holder
                                  : part->held_in != NULL;
    const struct incident *other = knows_better ? sum : part;
    struct incident both = knows_better ? *part : *sum;
    if (!both.cause && order_texts(both.held_in, other->held_in) == 0)
        both.cause = other->cause;
    if (other->period.from_us < both.period.from_us)
        both.period.from_us = other->period.from_us;
    if (other->period.until_us > both.period.until_us)
        both.period.until_us = other->period.until_us;
    both.relation = both.relation ? both.relation : other->relation;
    both.waiters = both.waiters > other->waiters ? both.waiters : other->waiters;
    both.wait_ns += other->wait_ns;
    both.longest = sum->longest;
    *sum = both;
}

static int longest_first(const void *left, const void *right)
{
    const struct incident *a = left;
    const struct incident *b = right;
    return FIRST_DIFFERENCE(order_numbers(length_of(b->longest), length_of(a->longest)),
                            order_numbers(a->period.from_us, b->period.from_us));
}

/* The waiting at its height, so that hours of brief waits do not outrank a pile-up. */
static total_t harm_of(const struct incident *incident)
{
    const total_t height = (total_t)length_of(incident->longest) * NS_PER_US * incident->waiters;
    return height < incident->wait_ns ? height : incident->wait_ns;
}

static int worst_first(const void *left, const void *right)
{
    return FIRST_DIFFERENCE(order_numbers(harm_of(right), harm_of(left)),
                            longest_first(left, right));
}

size_t incidents_join(struct incident *incidents, size_t count)
{
    sort(incidents, count, sizeof *incidents, longest_first);
    /* An incident that has grown may reach another, so this goes on until none is joined. */
    for (size_t before = SIZE_MAX; count < before;) {
        before = count;
        count = 0;
        for (size_t i = 0; i < before; i++) {
            size_t at = 0;
            while (at < count && !belongs_to(&incidents[i], &incidents[at]))
                at++;
            if (at < count)
                absorb(&incidents[at], &incidents[i]);
            else if (count < INCIDENTS_MAX)
                incidents[count++] = incidents[i];
        }
    }
    return count;
}

/* Rows of blocking are sums, so this is the one that fits the stall best, or NULL. */
static const struct blocking *blocking_of(const struct profile *profile,
                                          const struct profile_stall *stall)
{
    const struct blocking *best = NULL;
    int best_fit = 0;
    for (size_t i = 0; stall->wait.kind == KIND_PG_LOCK && i < profile->blocking.row_count; i++) {
        const struct blocking *row = &profile->blocking.rows[i];
        if (row->last_unix_us < stall->started_unix_us ||
            order_texts(row->lock.type, stall->wait.lock) != 0)
            continue;
        const bool direct = row->root.pid == stall->holder;
        const int fit =
            2 * direct + 2 * (row->waiter_pid == stall->wait.pid) +
            ((direct || row->depth > 1) && (uint64_t)row->waiter_query_id == stall->query);
        if (fit > best_fit || (best && fit == best_fit && row->ns > best->ns)) {
            best = row;
            best_fit = fit;
        }
    }
    return best;
}

static void name_blocker(const struct profile *profile, const struct blocking *row,
                         struct incident *incident)
{
    const struct part_key table = {.database = row->lock.database, .oid = row->lock.relation};
    const uint64_t query = (uint64_t)row->root.query_id;
    incident->holder = row->root.pid;
    incident->holder_name = row->root.gid ? row->root.gid : row->root.application;
    incident->cause = row->root.state;
    if (query)
        incident->held_in =
            pool_text(profile->pool, query_label(profile, query, STATEMENT_WIDTH).text);
    if (table.oid)
        incident->relation = pool_text(profile->pool, relation_label(profile, &table).text);
}

struct incident incident_of(const struct profile *profile, const struct profile_stall *stall)
{
    const struct period period = {stall->started_unix_us, stall_end_us(stall)};
    const uint64_t window_us = profile->window ? profile->started_unix_ns / NS_PER_US : 0;
    const uint64_t before_ns =
        window_us > period.from_us ? (window_us - period.from_us) * NS_PER_US : 0;
    const struct blocking *row = blocking_of(profile, stall);
    struct incident incident = {
        .kind = wait_kind(&stall->wait),
        .lock = stall->wait.lock ? stall->wait.lock : "-",
        .site = stall->wait.frame.label,
        .holder = stall->holder,
        .holder_name = stall->holder_name,
        .held_in = stall->holder_frame.label,
        .period = period,
        .longest = period,
        .wait_ns = stall->wait.age_ns > before_ns ? stall->wait.age_ns - before_ns : 0,
        .waiters = 1};
    if (row)
        name_blocker(profile, row, &incident);
    return incident;
}

static int by_thread(const void *left, const void *right)
{
    return order_numbers(((const struct incident *)left)->waiters,
                         ((const struct incident *)right)->waiters);
}

/* Each of `stalls` is the incident of one stall, with its thread in `waiters` and in that order. */
static void count_waiters(struct incident *incident, const struct incident *stalls, size_t count)
{
    const struct incident *last = NULL;
    incident->waiters = 0;
    for (const struct incident *stall = stalls; stall < stalls + count; stall++) {
        if (stall->period.from_us >= incident->period.from_us &&
            stall->period.until_us <= incident->period.until_us && share_a_lock(stall, incident)) {
            incident->waiters += !last || last->waiters != stall->waiters;
            last = stall;
        }
    }
}

static void find_cause(const struct profile *profile, struct incident *incident)
{
    const struct profile_holder holder = {.frame.label = incident->held_in, .lock = incident->lock};
    const struct activity *chief =
        incident->cause ? NULL : holder_diagnosis(profile, &holder).chief;
    if (chief)
        incident->cause = pool_take_text(
            profile->pool, format_text("%s: %s", cause_names[chief->cause], chief->detail));
}

struct incident *incidents_of(const struct profile *profile, size_t *count)
{
    *count = profile->timeline.incident_count;
    if (profile->timeline.range.until_us)
        return copy_array(profile->timeline.incidents, *count, sizeof(struct incident));
    struct incident *stalls = allocate(profile->stall_count, sizeof *stalls);
    size_t stall_count = 0;
    for (size_t i = 0; i < profile->stall_count; i++) {
        if (profile->stalls[i].wait.class != CLASS_CONTENTION)
            continue;
        stalls[stall_count] = incident_of(profile, &profile->stalls[i]);
        stalls[stall_count++].waiters = (uint32_t)profile->stalls[i].wait.thread;
    }
    struct incident *incidents = copy_array(stalls, stall_count, sizeof *stalls);
    *count = incidents_join(incidents, stall_count);
    sort(stalls, stall_count, sizeof *stalls, by_thread);
    for (size_t i = 0; i < *count; i++) {
        count_waiters(&incidents[i], stalls, stall_count);
        find_cause(profile, &incidents[i]);
    }
    free(stalls);
    sort(incidents, *count, sizeof *incidents, worst_first);
    return incidents;
}
