#include "profile/analysis/advice.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "backends/words.h"
#include "profile/control.h"

/*
 * A lock takes a real share of the time when it keeps half a session waiting on average, or one
 * session for every 20 CPUs if that is more, and has done so for a second in all. Below that,
 * curing it could not make the server noticeably faster.
 */
#define LEAST_SESSIONS 0.5
#define LEAST_SESSIONS_PER_CPU 0.05
#define LEAST_WAIT_NS 1000000000
/* But a session that one blocker stops for a second is an incident, however calm the rest is. */
#define LONG_WAIT_NS 1000000000
/* Beside a lock with 20 times its waiting, a lock is more likely a symptom than a cause. */
#define LEAST_SHARE_OF_WORST 0.05
/* Locks spread over 16 partitions by their hash, so chance does not put this much in one. */
#define NEARLY_ALL 0.9
/* The evidence names a query, a relation or a block only if it has this much of the waiting. */
#define WORTH_NAMING 0.1

static bool any_matches(const char *const *globs, size_t most, const char *text)
{
    for (size_t i = 0; text && i < most && globs[i]; i++) {
        if (pattern_matches(globs[i], text))
            return true;
    }
    return false;
}

static bool is_about_lock(const struct advice_row *row, const struct part *part)
{
    return (row->kinds >> part->kind & 1) &&
           (!row->locks[0] || any_matches(row->locks, ADVICE_LOCKS_MAX, part->lock));
}

static bool is_at_any(const char *const *globs, size_t most, const struct part *part)
{
    return any_matches(globs, most, part->function) || any_matches(globs, most, part->file) ||
           any_matches(globs, most, part->clue);
}

static bool matches(const struct advice_row *row, const struct part *part)
{
    return is_about_lock(row, part) &&
           (!row->functions[0] || is_at_any(row->functions, ADVICE_FUNCTIONS_MAX, part));
}

/* Copies the waits that are the row's and no earlier row's, and all the blame for its locks. */
static size_t select_parts(const struct workload *workload, size_t row, const bool *in_force,
                           struct part *selected)
{
    size_t count = 0;
    for (size_t i = 0; i < workload->part_count; i++) {
        const struct part *part = &workload->parts[i];
        const bool waiter = part->role == STACK_WAITER;
        bool wanted = (waiter ? matches : is_about_lock)(&advice_table[row], part);
        for (size_t earlier = 0; wanted && waiter && earlier < row; earlier++)
            wanted = !in_force[earlier] || !matches(&advice_table[earlier], part);
        if (wanted)
            selected[count++] = *part;
    }
    return count;
}

static uint64_t waiting_in(const struct part *parts, size_t count, uint64_t *waits)
{
    uint64_t ns = 0;
    *waits = 0;
    for (size_t i = 0; i < count; i++) {
        if (parts[i].role == STACK_WAITER) {
            ns = add_figures(ns, parts[i].ns);
            *waits = add_figures(*waits, parts[i].count);
        }
    }
    return ns;
}

static struct part_sum worst(struct advice_scratch scratch, size_t count, enum sum_by by,
                             double least_ns)
{
    const bool found = parts_sum(scratch.parts, count, by, scratch.sums) > 0 &&
                       (double)scratch.sums[0].wait_ns >= least_ns;
    return found ? scratch.sums[0] : (struct part_sum){0};
}

static struct part_sum worst_holder(struct advice_scratch scratch, size_t count, double least_ns)
{
    struct part_sum holder = {0};
    count = parts_sum(scratch.parts, count, SUM_BY_QUERY, scratch.sums);
    for (const struct part_sum *sum = scratch.sums; sum < scratch.sums + count; sum++) {
        if (sum->blamed_ns > holder.blamed_ns && (double)sum->blamed_ns >= least_ns)
            holder = *sum;
    }
    return holder;
}

/* Such a lock is held for as long as a session likes, and not just while it runs. */
static bool is_heavy(enum lock_kind kind)
{
    return kind != KIND_LWLOCK && kind != KIND_S_LOCK && kind != KIND_SPIN_DELAY;
}

static bool has_long_wait(const struct part *parts, size_t count)
{
    for (const struct part *part = parts; part < parts + count; part++) {
        const uint64_t mean_ns = part->count > 0 ? part->ns / part->count : 0;
        if (part->role == STACK_WAITER && is_heavy(part->kind) &&
            (mean_ns >= LONG_WAIT_NS || part->longest_ns >= LONG_WAIT_NS))
            return true;
    }
    return false;
}

static bool is_worth_advice(const struct advice_row *row, const struct advice *advice,
                            unsigned cpus, bool long_wait)
{
    if (advice->wait_ns < LEAST_WAIT_NS || long_wait)
        return advice->wait_ns >= LEAST_WAIT_NS;
    if (advice->sessions < LEAST_SESSIONS || advice->sessions < LEAST_SESSIONS_PER_CPU * cpus ||
        advice->share < row->least_share)
        return false;
    return advice->sessions >= row->least_sessions ||
           (advice->waits > 0 && advice->wait_ns / advice->waits >= row->or_least_mean_ns);
}

static bool is_side_effect(const struct advice_row *row, const struct advice *advice,
                           const struct workload *workload)
{
    uint64_t cause_ns = 0;
    for (size_t i = 0; row->side_effect_of[0] && i < workload->part_count; i++) {
        const struct part *part = &workload->parts[i];
        if (part->role == STACK_WAITER &&
            (any_matches(row->side_effect_of, ADVICE_LOCKS_MAX, part->lock) ||
             is_at_any(row->side_effect_of, ADVICE_LOCKS_MAX, part)))
            cause_ns = add_figures(cause_ns, part->ns);
    }
    return cause_ns > advice->wait_ns / 2;
}

static void write_text(const struct advice_row *row, unsigned major, struct advice *advice)
{
    const char *cure = row->cures[0].text;
    for (size_t i = 1; i < ADVICE_CURES_MAX && row->cures[i].text; i++) {
        if (row->cures[i].since <= major)
            cure = row->cures[i].text;
    }
    text_append(advice->text, sizeof advice->text, "%s %s", row->cause, cure);
}

/* This comes last, because it overwrites the parts' contexts. */
static void name_lock(struct advice_scratch scratch, size_t count, struct advice *advice)
{
    uint64_t longest_ns = 0;
    for (struct part *part = scratch.parts; part < scratch.parts + count; part++) {
        part->context[CONTEXT_INSTANCE] = 1 + (uint64_t)part->kind;
        if (part->role == STACK_WAITER && part->ns > longest_ns) {
            longest_ns = part->ns;
            advice->function = part->function;
        }
    }
    const struct part_sum kind = worst(scratch, count, SUM_BY_INSTANCE, 0);
    advice->kind = (enum lock_kind)(kind.key.instance - 1);
    advice->lock = kind.lock;
}

/*
 * A wait for a transaction names no relation. But where sessions queue for a row, some of them wait
 * for its tuple lock, which does. This overwrites the relations of other queries' parts.
 */
static void infer_relation(struct advice_scratch scratch, size_t count, struct advice *advice)
{
    const struct part_key *query = &advice->query.key;
    double named_ns = 0;
    for (struct part *part = scratch.parts; part < scratch.parts + count; part++) {
        if ((int64_t)part->context[CONTEXT_QUERY] != query->query_id ||
            part->context[CONTEXT_DATABASE] != query->database || !part->lock ||
            strcmp(part->lock, "tuple") != 0)
            part->context[CONTEXT_RELATION] = 0;
        else
            named_ns += (double)part->ns;
    }
    advice->relation = worst(scratch, count, SUM_BY_RELATION, NEARLY_ALL * named_ns);
    advice->relation_is_likely = advice->relation.wait_ns > 0;
}

static void gather_evidence(struct advice_scratch scratch, size_t count, struct advice *advice)
{
    const double least_ns = WORTH_NAMING * (double)advice->wait_ns;
    advice->query = worst(scratch, count, SUM_BY_QUERY, least_ns);
    if (!advice->blames_overflow)
        advice->holder = worst_holder(scratch, count, least_ns);
    advice->relation = worst(scratch, count, SUM_BY_RELATION, least_ns);
    advice->block = worst(scratch, count, SUM_BY_BLOCK, least_ns);
    if (!part_keys_name_one_relation(&advice->block.key, &advice->relation.key))
        advice->block = (struct part_sum){0};
    if (advice->relation.wait_ns == 0 && advice->query.key.query_id != 0)
        infer_relation(scratch, count, advice);
    name_lock(scratch, count, advice);
}

static int worst_first(const void *first, const void *second)
{
    const struct advice *a = first;
    const struct advice *b = second;
    return a->wait_ns == b->wait_ns ? strcmp(a->id, b->id) : a->wait_ns > b->wait_ns ? -1 : 1;
}

/* Sessions that wait for a row or a table say nothing about the other locks, nor the reverse. */
static size_t drop_symptoms(struct advice *advice, size_t count)
{
    uint64_t worst_ns = 0;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (worst_ns == 0 && !is_heavy(advice[i].kind))
            worst_ns = advice[i].wait_ns;
        if (is_heavy(advice[i].kind) ||
            (double)advice[i].wait_ns >= LEAST_SHARE_OF_WORST * (double)worst_ns)
            advice[kept++] = advice[i];
    }
    return kept;
}

size_t advise(const struct workload *workload, struct advice_scratch scratch,
              struct advice advice[ADVICE_MAX])
{
    bool in_force[ADVICE_MAX] = {false};
    size_t given = 0;
    uint64_t waits;
    const uint64_t all_ns = waiting_in(workload->parts, workload->part_count, &waits);
    if (workload->duration_ns == 0 || all_ns == 0)
        return 0;
    for (size_t i = 0; i < advice_table_rows; i++) {
        const struct advice_row *row = &advice_table[i];
        const size_t count = select_parts(workload, i, in_force, scratch.parts);
        struct advice piece = {.id = row->id, .blames_overflow = row->blames_overflow};
        const bool long_wait = has_long_wait(scratch.parts, count);
        piece.wait_ns = waiting_in(scratch.parts, count, &piece.waits);
        piece.sessions = (double)piece.wait_ns / (double)workload->duration_ns;
        piece.share = (double)piece.wait_ns / (double)all_ns;
        in_force[i] =
            !row->one_partition ||
            worst(scratch, count, SUM_BY_INSTANCE, NEARLY_ALL * (double)piece.wait_ns).wait_ns > 0;
        if (!in_force[i] || !is_worth_advice(row, &piece, workload->cpus, long_wait) ||
            is_side_effect(row, &piece, workload))
            continue;
        write_text(row, workload->major, &piece);
        gather_evidence(scratch, count, &piece);
        advice[given++] = piece;
    }
    qsort(advice, given, sizeof *advice, worst_first);
    return drop_symptoms(advice, given);
}

static double percent(uint64_t part, uint64_t whole)
{
    return part < whole ? 100 * (double)part / (double)whole : 100;
}

static void describe_relation(const struct advice *advice, char *text)
{
    const struct part_key *key = &advice->relation.key;
    if (advice->relation_is_likely)
        text_append(text, EVIDENCE_MAX, " By that query's tuple locks, the rows are probably in");
    else
        text_append(text, EVIDENCE_MAX, " %.0f%% of it was on",
                    percent(advice->relation.wait_ns, advice->wait_ns));
    if (advice->relation_name)
        text_append(text, EVIDENCE_MAX, " %s", advice->relation_name);
    else
        text_append(text, EVIDENCE_MAX, " the relation with %s %" PRIu32,
                    key->oid ? "OID" : "relfilenode", key->oid ? key->oid : key->relfilenode);
    if (advice->database_name)
        text_append(text, EVIDENCE_MAX, " in database %s", advice->database_name);
    else if (key->database != 0 || !advice->relation_name)
        text_append(text, EVIDENCE_MAX, " in database %" PRIu32, key->database);
    if (advice->block.wait_ns > 0)
        text_append(text, EVIDENCE_MAX, ", and %.0f%% on its block %" PRIu32,
                    percent(advice->block.wait_ns, advice->wait_ns), advice->block.key.block - 1);
    text_append(text, EVIDENCE_MAX, ".");
}

static void describe_query(int64_t id, const char *sql, char *text)
{
    enum {
        WIDTH = 100
    };
    text_append(text, EVIDENCE_MAX, " Query %" PRId64, id);
    if (sql)
        text_append(text, EVIDENCE_MAX, " (%.*s%s)", WIDTH, sql, strlen(sql) > WIDTH ? "..." : "");
}

void advice_evidence(const struct advice *advice, char text[EVIDENCE_MAX])
{
    const char *place = advice->function ? advice->function : "an unknown function";
    text[0] = '\0';
    text_append(text, EVIDENCE_MAX,
                "On average %.1f sessions were waiting, most of all for %s%.60s (%s): %.1f s, or "
                "%.0f%% of all lock waiting.",
                advice->sessions, advice->lock ? "" : "a lock in ",
                advice->lock ? advice->lock : place, kind_names[advice->kind],
                (double)advice->wait_ns / 1e9, 100 * advice->share);
    const int64_t waiter = advice->query.key.query_id;
    const int64_t holder = advice->holder.key.query_id;
    if (waiter != 0) {
        describe_query(waiter, advice->query_text, text);
        text_append(text, EVIDENCE_MAX, " suffered %.0f%% of it%s.",
                    percent(advice->query.wait_ns, advice->wait_ns),
                    holder == waiter ? ", and was also the holder most to blame" : "");
    }
    if (holder != 0 && holder != waiter) {
        describe_query(holder, advice->holder_text, text);
        text_append(text, EVIDENCE_MAX, " was the holder most to blame.");
    }
    if (advice->blames_overflow && advice->overflow)
        text_append(text, EVIDENCE_MAX, " %s", advice->overflow);
    if (advice->relation.wait_ns > 0)
        describe_relation(advice, text);
}

unsigned major_in_note(const char *name, const char *reason)
{
    static const char prefix[] = "PostgreSQL ";
    if (strcmp(name, "postgres") != 0 || !reason || strncmp(reason, prefix, strlen(prefix)) != 0)
        return 0;
    return (unsigned)strtoul(reason + strlen(prefix), NULL, 10);
}
