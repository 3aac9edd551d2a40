/* The functions behind the views of blockers, deadlocks and stalls. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/timestamp.h"

#include "extension/reading.h"
#include "extension/rows.h"
#include "profile/analysis/objects.h"
#include "profile/stalls.h"

PG_FUNCTION_INFO_V1(spinshim_blocking_rows);
PG_FUNCTION_INFO_V1(spinshim_stall_rows);

static void put_name(struct rows *rows, const char *name)
{
    put_text(rows, name[0] ? name : NULL);
}

static void put_pid(struct rows *rows, int32_t pid)
{
    put(rows, pid != 0, INT4OID, Int32GetDatum(pid));
}

static void put_time(struct rows *rows, const struct segment_copy *copy, uint64_t ns)
{
    const uint64_t epoch_us = (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY;
    put(rows, ns != 0, TIMESTAMPTZOID,
        TimestampTzGetDatum((TimestampTz)(interval_unix_us(copy, ns) - epoch_us)));
}

Datum spinshim_blocking_rows(PG_FUNCTION_ARGS)
{
    struct rows rows = rows_begin(fcinfo);
    const struct segment_copy *copy = reading_for_view()->copy;
    for (size_t i = 0; i < copy->blocking_count; i++) {
        const struct blocking_copy *row = &copy->blockings[i];
        const struct blocking_key *key = &row->key;
        if (row->ns == 0 && row->waits == 0 && row->waiting == 0)
            continue;
        put_time(&rows, copy, key->deadlock_ns);
        put_pid(&rows, key->pid);
        put_name(&rows, key->name);
        put_text(&rows, pg_backend_name(key->backend_type));
        put_oid(&rows, key->database);
        put_oid(&rows, key->user);
        put_text(&rows, pg_state_name(key->state));
        put_query_id(&rows, (int64_t)key->query);
        put(&rows, true, BOOLOID, BoolGetDatum(row->several));
        put_query_id(&rows, (int64_t)row->last_query);
        put_count(&rows, key->deadlock_ns ? row->member + 1ULL : key->depth);
        put_pid(&rows, row->waiter_pid);
        put_query_id(&rows, (int64_t)row->waiter_query);
        put_name(&rows, key->target.type);
        put_text(&rows, pg_mode_name(key->target.mode));
        put(&rows, true, OIDOID, ObjectIdGetDatum(key->target.database));
        put_oid(&rows, key->target.relation);
        put_name(&rows, pg_object_text(row->form, row->object).text);
        put_count(&rows, row->waits);
        put_count(&rows, row->waiting);
        put_ms(&rows, row->ns);
        put_time(&rows, copy, row->last_ns);
        row_end(&rows);
    }
    return 0;
}

Datum spinshim_stall_rows(PG_FUNCTION_ARGS)
{
    static const uint64_t no_context[CONTEXT_COUNT];
    struct rows rows = rows_begin(fcinfo);
    const struct segment_copy *copy = reading_for_view()->copy;
    for (size_t i = 0; i < copy->stall_count; i++) {
        const struct stall_copy *stall = &copy->stalls[i];
        const struct site *site = &copy->tallies[stall->tally].site;
        const uint64_t *context =
            stall->detail == NO_DETAIL ? no_context : copy->details[stall->detail].context;
        const struct part_key relation = relation_key((enum lock_kind)site->kind, context);
        if (!is_contention(&copy->tallies[stall->tally]) || stall->blamed_ns != 0 ||
            stall->started_ns + stall->ns < copy->since_ns)
            continue;
        put_time(&rows, copy, stall->started_ns);
        put_ms(&rows, stall->ns);
        put_pid(&rows, stall->pid);
        put_text(&rows, kind_names[site->kind]);
        put_text(&rows, site_lock(site));
        put_text(&rows, pg_mode_name(context[CONTEXT_MODE]));
        put(&rows, true, OIDOID, ObjectIdGetDatum(relation.database));
        put_oid(&rows, relation.relfilenode);
        put_oid(&rows, relation.oid);
        put_name(&rows, pg_object_text(site->kind == KIND_PG_LOCK ? context[CONTEXT_INSTANCE] : 0,
                                       stall->lock)
                            .text);
        put_oid(&rows, (uint32_t)context[CONTEXT_DATABASE]);
        put_oid(&rows, (uint32_t)context[CONTEXT_USER]);
        put_query_id(&rows, (int64_t)context[CONTEXT_QUERY]);
        put_pid(&rows, stall->holder);
        row_end(&rows);
    }
    return 0;
}
