#include "tools/history/writer.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/history/intervals.h"
#include "tools/history/packing.h"
#include "tools/history/sum.h"
#include "tools/history/upkeep.h"
#include "tools/model/incidents.h"
#include "tools/model/pool.h"
#include "tools/store/timeline_keys.h"

#define TIDY_US (10 * US_PER_SECOND)
#define DESCRIBE_US (60 * US_PER_SECOND)
#define EXPIRIES_PER_KEEP 1000

enum {
    INCIDENTS_PER_LOOK = 8
};

void writer_begin(struct writer *writer, struct period period)
{
    struct database *database = &writer->database;
    sql(database, "BEGIN IMMEDIATE", NULL);
    sql(database,
        "UPDATE recorded SET until_unix_us = ?2 WHERE until_unix_us = ?1"
        " AND from_unix_us = (SELECT max(from_unix_us) FROM recorded WHERE from_unix_us <= ?1)",
        "[I I]", period.from_us, period.until_us);
    if (sqlite3_changes(database->handle) == 0)
        sql(database, "INSERT OR IGNORE INTO recorded VALUES (?1, ?2)", "[I I]", period.from_us,
            period.until_us);
}

/* A range in which nothing waited is described by its program's settings. */
static void describe(struct database *database, const struct run *run,
                     const struct profile *profile)
{
    struct profile settings = *profile;
    settings.site_count = settings.stall_count = settings.ongoing_count = settings.name_count = 0;
    settings.activity_count = settings.dropped = settings.stalls_lost_until_us = 0;
    settings.dropped_ns = 0;
    settings.unseen_futex_ns = profile->unseen_futex_ns == UNMEASURED ? UNMEASURED : 0;
    settings.blocking = (struct blocking_log){0};
    json_t *row = profile_pack(&settings);
    json_object_set_new(row, "name", json_string(run->name));
    json_object_set_new(row, "from", json_integer((json_int_t)run->started_us));
    json_object_set_new(row, "pid", json_integer(profile->pid));
    sql(database,
        "UPDATE runs SET size = :size, profile = :profile"
        " WHERE name = :name AND from_unix_us = :from AND pid = :pid",
        "o", row);
}

static void add_run(struct database *database, struct run *run, struct profile *profile,
                    struct period period)
{
    sql(database,
        "INSERT INTO runs (name, pid, uid, program, from_unix_us, until_unix_us, ended)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)"
        " ON CONFLICT (name, from_unix_us, pid) DO UPDATE SET until_unix_us = ?6, ended = ?7",
        "[s i I s I I i]", run->name, profile->pid, (json_int_t)run->uid, profile->program,
        run->started_us, period.until_us, !profile->running);
    const bool switched =
        run->backend && (profile->backend_history || strcmp(run->backend, profile->backend) != 0);
    profile->backend_history = NULL; /* it tells of the time since the window began */
    if (switched)
        sql(database,
            "INSERT INTO switches (name, unix_us, old_backend, new_backend) VALUES (?1, ?2, ?3, "
            "?4)",
            "[s I s s]", run->name, period.from_us, run->backend, profile->backend);
    if (switched || !run->backend || period.until_us - run->described_us >= DESCRIBE_US) {
        describe(database, run, profile);
        free(run->backend);
        run->backend = copy_text(profile->backend);
        run->described_us = period.until_us;
    }
}

/* An incident that goes on is joined with what is stored of it. */
static void add_incidents(struct database *database, const char *name, struct profile *profile)
{
    size_t count;
    struct incident *incidents = incidents_of(profile, &count);
    uint64_t from_us = INT64_MAX;
    count = count < INCIDENTS_PER_LOOK ? count : INCIDENTS_PER_LOOK;
    for (size_t i = 0; i < count; i++)
        from_us = incidents[i].period.from_us < from_us ? incidents[i].period.from_us : from_us;
    json_t *rows =
        json_incref(sql(database,
                        "SELECT rowid, * FROM incidents WHERE name = ?1 AND until_unix_us >= ?2"
                        " ORDER BY until_unix_us DESC LIMIT 64",
                        "[s I]", name, from_us - INCIDENT_PAUSE_US));
    incidents = must(reallocarray(incidents, count + json_array_size(rows) + 1, sizeof *incidents));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        struct loading loading = {.profile = profile};
        incidents[count] = (struct incident){0};
        mapping_read(&loading, json_array_get(rows, i), incident_keys, &incidents[count]);
        count += !loading.problem[0];
        sql(database, "DELETE FROM incidents WHERE rowid = :rowid", "O", json_array_get(rows, i));
    }
    count = incidents_join(incidents, count);
    for (size_t i = 0; i < count; i++)
        sql(database,
            "INSERT INTO incidents (name, from_unix_us, until_unix_us, longest_from_unix_us,"
            " longest_until_unix_us, waiters, wait_ns, kind, lock, relation, site, holder,"
            " holder_name, held_in, cause) VALUES (:name, :from_unix_us, :until_unix_us,"
            " :longest_from_unix_us, :longest_until_unix_us, :waiters, :wait_ns, :kind, :lock,"
            " :relation, :site, :holder, :holder_name, :held_in, :cause)",
            "o",
            mapping_write(json_pack("{ss}", "name", name), incident_keys, &incidents[i], profile));
    json_decref(rows);
    free(incidents);
}

void writer_add(struct writer *writer, struct run *run, struct profile *profile,
                struct period period)
{
    struct database *database = &writer->database;
    profile->name = pool_text(profile->pool, run->name);
    profile->window = true;
    profile->duration_ns = (period.until_us - period.from_us) * NS_PER_US;
    add_run(database, run, profile, period);
    if (profile->stall_count > 0)
        add_incidents(database, run->name, profile);
    profile_trim(profile);
    const bool unseen = profile->unseen_futex_ns != UNMEASURED && profile->unseen_futex_ns > 0;
    if (profile->site_count > 0 || profile->dropped > 0 || unseen ||
        profile->blocking.row_count > 0 || profile->blocking.deadlock_count > 0)
        (void)interval_insert(database, run->name, 0, period, profile);
    for (const struct profile_name *name = profile->names;
         name < profile->names + profile->name_count; name++) {
        if (name->kind == NAME_QUERY)
            sql(database,
                "INSERT INTO queries (id, text, seen_unix_us) VALUES (?1, ?2, ?3) ON CONFLICT (id)"
                " DO UPDATE SET seen_unix_us = ?3 WHERE seen_unix_us < ?3 - 3600000000",
                "[I s I]", name->id, name->text, period.until_us);
    }
}

bool writer_end(struct writer *writer, uint64_t now_us, char error[ERROR_MAX])
{
    struct database *database = &writer->database;
    const uint64_t keep_us = writer->limits.keep_us;
    const uint64_t cutoff_us = now_us > keep_us ? now_us - keep_us : 0;
    const uint64_t expiry_us = keep_us / EXPIRIES_PER_KEEP + 1;
    const uint64_t last_us = writer->tidied_us;
    const bool written = database_finish(database, error);
    if (database->damaged ||
        (now_us / TIDY_US == last_us / TIDY_US && keep_us > EXPIRIES_PER_KEEP * US_PER_SECOND))
        return written;
    writer->tidied_us = now_us;
    sql(database, "BEGIN IMMEDIATE", NULL);
    if (now_us / expiry_us != last_us / expiry_us)
        history_expire(database, cutoff_us);
    if (written)
        history_merge(database, cutoff_us, now_us);
    history_fit(database, writer->limits.bytes);
    return database_finish(database, error) && written;
}
