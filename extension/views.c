/* The functions behind the views. spinshim--1.0.sql names their columns, in the same order. */
#include "postgres.h"

#include <signal.h>

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/timestamp.h"

#include "backends/catalogue.h"
#include "extension/present.h"
#include "extension/rows.h"
#include "profile/analysis/advice.h"
#include "profile/postgres.h"

PG_FUNCTION_INFO_V1(spinshim_site_rows);
PG_FUNCTION_INFO_V1(spinshim_query_rows);
PG_FUNCTION_INFO_V1(spinshim_relation_rows);
PG_FUNCTION_INFO_V1(spinshim_wait_rows);
PG_FUNCTION_INFO_V1(spinshim_advice_rows);
PG_FUNCTION_INFO_V1(spinshim_info_rows);

Datum spinshim_site_rows(PG_FUNCTION_ARGS)
{
    struct rows rows = rows_begin(fcinfo);
    const struct reading *reading = reading_for_view();
    for (size_t i = 0; i < reading->copy->tally_count; i++) {
        const struct tally *tally = &reading->copy->tallies[i];
        const struct site *site = &tally->site;
        const uint64_t ns = narrow_figure(tally->figures[FIGURE_WAIT_NS]);
        const uint64_t blamed_ns = narrow_figure(tally->figures[FIGURE_BLAMED_NS]);
        if (!is_contention(tally) || (tally->waits == 0 && ns == 0 && blamed_ns == 0))
            continue;
        put_text(&rows, kind_names[site->kind]);
        put_text(&rows, site_lock(site));
        put_text(&rows, site_function(reading->copy, site));
        put_text(&rows, site_location(reading->copy, site));
        put_count(&rows, tally->waits);
        put_ms(&rows, ns);
        put(&rows, site->kind == KIND_LWLOCK || blamed_ns > 0, FLOAT8OID,
            Float8GetDatum((double)blamed_ns / 1e6));
        row_end(&rows);
    }
    return 0;
}

Datum spinshim_query_rows(PG_FUNCTION_ARGS)
{
    struct rows rows = rows_begin(fcinfo);
    size_t count;
    const struct part *parts = reading_parts(reading_for_view(), &count);
    struct part_sum *sums = palloc(count * sizeof *sums);
    if (query_ids_are_off() && parts_lack_query_ids(parts, count))
        ereport(NOTICE, errmsg(QUERY_IDS_HINT));
    count = parts_sum(parts, count, SUM_BY_QUERY, sums);
    for (const struct part_sum *sum = sums; sum < sums + count; sum++) {
        put_query_id(&rows, sum->key.query_id);
        put_oid(&rows, sum->key.database);
        put_oid(&rows, sum->key.user);
        put_count(&rows, sum->waits);
        put_ms(&rows, sum->wait_ns);
        put_text(&rows, sum->lock);
        put_ms(&rows, sum->blamed_ns);
        put_text(&rows, sum->blamed_lock);
        row_end(&rows);
    }
    return 0;
}

/* The database is 0, and not NULL, for a relation that all databases share. */
static void put_relation(struct rows *rows, const struct part_key *key)
{
    put(rows, key->relfilenode != 0 || key->oid != 0, OIDOID, ObjectIdGetDatum(key->database));
    put_oid(rows, key->relfilenode);
    put_oid(rows, key->oid);
}

Datum spinshim_relation_rows(PG_FUNCTION_ARGS)
{
    struct rows rows = rows_begin(fcinfo);
    size_t count;
    const struct part *parts = reading_parts(reading_for_view(), &count);
    struct part_sum *sums = palloc(count * sizeof *sums);
    count = parts_sum(parts, count, PG_GETARG_BOOL(0) ? SUM_BY_BLOCK : SUM_BY_RELATION, sums);
    for (const struct part_sum *sum = sums; sum < sums + count; sum++) {
        put_relation(&rows, &sum->key);
        put_text(&rows, part_key_fork(&sum->key));
        put_from_one(&rows, sum->key.block);
        put_text(&rows, sum->lock);
        put_count(&rows, sum->waits);
        put_ms(&rows, sum->wait_ns);
        row_end(&rows);
    }
    return 0;
}

Datum spinshim_advice_rows(PG_FUNCTION_ARGS)
{
    struct rows rows = rows_begin(fcinfo);
    size_t unseen;
    const struct workload workload = present_workload(reading_for_view(), &unseen);
    const struct advice_scratch scratch = {palloc(workload.part_count * sizeof(struct part)),
                                           palloc(workload.part_count * sizeof(struct part_sum))};
    struct advice *all = palloc(ADVICE_MAX * sizeof *all);
    const size_t count = advise(&workload, scratch, all);
    if (count == 0 && unseen > 0)
        ereport(NOTICE, errmsg("%zu sessions without spinshim have just begun to wait", unseen));
    else if (count == 0)
        ereport(
            NOTICE,
            errmsg("no lock stands out over the last %.0f s", (double)workload.duration_ns / 1e9),
            errhint("To ask about the present alone, %s.",
                    superuser() ? "call spinshim_reset() and look again in ten seconds"
                                : "read spinshim_waits"));
    for (struct advice *advice = all; advice < all + count; advice++) {
        char evidence[EVIDENCE_MAX];
        advice->overflow = present_overflow();
        advice_evidence(advice, evidence);
        put_text(&rows, advice->id);
        put_text(&rows, advice->text);
        put_text(&rows, evidence);
        put_text(&rows, advice->lock);
        put_ms(&rows, advice->wait_ns);
        put_query_id(&rows, advice->query.key.query_id);
        put_query_id(&rows, advice->holder.key.query_id);
        put_relation(&rows, &advice->relation.key);
        row_end(&rows);
    }
    return 0;
}

static void put_array(struct rows *rows, Oid type, ArrayBuildState *items)
{
    put(rows, items != NULL, type, items ? makeArrayResult(items, CurrentMemoryContext) : 0);
}

static const struct slot_hold *hold_of(const struct thread_copy *thread, uint64_t lock)
{
    for (size_t i = 0; lock != 0 && i < SLOT_HOLDS; i++) {
        if (thread->holds[i].lock == lock)
            return &thread->holds[i];
    }
    return NULL;
}

static void put_holders(struct rows *rows, const struct segment_copy *copy,
                        const struct wait_copy *wait)
{
    ArrayBuildState *pids = NULL;
    ArrayBuildState *functions = NULL;
    ArrayBuildState *queries = NULL;
    for (size_t i = 0; i < copy->thread_count; i++) {
        const struct thread_copy *thread = &copy->threads[i];
        const struct slot_hold *hold = hold_of(thread, wait->lock);
        if (!hold || thread->pid <= 0 || kill(thread->pid, 0) != 0)
            continue;
        const char *function = place_function(copy, hold->caller);
        pids = accumArrayResult(pids, Int32GetDatum(thread->pid), false, INT4OID,
                                CurrentMemoryContext);
        functions = accumArrayResult(functions, function ? text_datum(function) : 0, !function,
                                     TEXTOID, CurrentMemoryContext);
        queries = accumArrayResult(queries, Int64GetDatum((int64)hold->query), hold->query == 0,
                                   INT8OID, CurrentMemoryContext);
    }
    put_array(rows, INT4ARRAYOID, pids);
    put_array(rows, TEXTARRAYOID, functions);
    put_array(rows, INT8ARRAYOID, queries);
}

Datum spinshim_wait_rows(PG_FUNCTION_ARGS)
{
    static const uint64_t no_context[CONTEXT_COUNT];
    struct rows rows = rows_begin(fcinfo);
    const struct segment_copy *copy = reading_for_view()->copy;
    for (size_t i = 0; i < copy->wait_count; i++) {
        const struct wait_copy *wait = &copy->waits[i];
        const struct site *site = &copy->tallies[wait->tally].site;
        const uint64_t *context =
            wait->detail == NO_DETAIL ? no_context : copy->details[wait->detail].context;
        if (!is_contention(&copy->tallies[wait->tally]) || wait->parked)
            continue;
        const struct part_key relation = relation_key((enum lock_kind)site->kind, context);
        put(&rows, true, INT4OID, Int32GetDatum(copy->threads[wait->owner].pid));
        put_text(&rows, kind_names[site->kind]);
        put_text(&rows, site_lock(site));
        put_text(&rows, pg_mode_name(context[CONTEXT_MODE]));
        put_from_one(&rows, site->kind == KIND_PG_LOCK ? 0 : context[CONTEXT_INSTANCE]);
        put_text(&rows, site_function(copy, site));
        put_query_id(&rows, (int64_t)context[CONTEXT_QUERY]);
        put_relation(&rows, &relation);
        put_ms(&rows, wait->age_ns);
        put_holders(&rows, copy, wait);
        row_end(&rows);
    }
    return 0;
}

static const char *describe_rule(const struct rule *rule)
{
    struct backend_spec spec = {0};
    char backend[SPEC_TEXT_MAX];
    StringInfoData words;
    const char *separator = " --kind ";
    (void)spec_unpack(rule->spec, &spec);
    spec_format(&spec, backend);
    initStringInfo(&words);
    appendStringInfoString(&words, backend);
    for (unsigned kind = 0; kind < KIND_COUNT && rule->kinds != KINDS_BY_DEFAULT; kind++) {
        if (rule->kinds >> kind & 1) {
            appendStringInfo(&words, "%s%s", separator, kind_names[kind]);
            separator = ",";
        }
    }
    if (rule->pattern[0])
        appendStringInfo(&words, " --site '%s'", rule->pattern);
    return words.data;
}

Datum spinshim_info_rows(PG_FUNCTION_ARGS)
{
    struct rows rows = rows_begin(fcinfo);
    const struct reading *reading = reading_for_view();
    const struct header_copy *header = &reading->copy->header;
    const int64 age_us = (int64)(less(reading->copy->taken_ns, reading->copy->since_ns) / 1000);
    ArrayBuildState *rules = NULL;
    for (size_t i = 0; i < header->control.rule_count; i++)
        rules = accumArrayResult(rules, text_datum(describe_rule(&header->control.rules[i])), false,
                                 TEXTOID, CurrentMemoryContext);
    put_text(&rows, header->summary.name);
    put_text(&rows, reading->path);
    put(&rows, true, BOOLOID, BoolGetDatum(!(header->summary.flags & HEADER_JOINED)));
    put(&rows, true, TIMESTAMPTZOID, TimestampTzGetDatum(GetCurrentTimestamp() - age_us));
    put_array(&rows, TEXTARRAYOID, rules);
    put_count(&rows, header->overflow[0].waits);
    row_end(&rows);
    return 0;
}
