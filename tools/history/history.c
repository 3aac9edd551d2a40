#include "tools/history/history.h"

#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/history/packing.h"
#include "tools/history/range.h"
#include "tools/history/sum.h"
#include "tools/model/assembly.h"
#include "tools/model/names.h"

/* An interval up to this long is one second, with a late look at its end. */
#define SECOND_MAX_US (2 * US_PER_SECOND)

struct history *history_open(const char *path, char error[ERROR_MAX])
{
    const char *usual = getenv("SPINSHIM_HISTORY");
    struct history *history = allocate(1, sizeof *history);
    history->texts = pool_new();
    usual = usual && *usual ? usual : HISTORY_DEFAULT;
    if (database_open(&history->database, path ? path : usual, false, error))
        return history;
    history_close(history);
    return NULL;
}

void history_close(struct history *history)
{
    if (!history)
        return;
    database_close(&history->database);
    pool_release(history->texts);
    free(history);
}

const struct history_program *history_programs(struct history *history)
{
    char ignored[ERROR_MAX];
    const json_t *rows = sql(&history->database,
                             "SELECT name, min(from_unix_us) AS first_us FROM runs"
                             " WHERE name > '' GROUP BY name ORDER BY name",
                             NULL);
    struct history_program *programs = allocate(json_array_size(rows) + 1, sizeof *programs);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        programs[i] = (struct history_program){pool_text(history->texts, column_text(row, "name")),
                                               column_number(row, "first_us")};
    }
    (void)database_finish(&history->database, ignored);
    return pool_adopt(history->texts, programs);
}

/*
 * An interval cannot be divided. It goes to the range in which this moment lies, so ranges that
 * meet add up. A second goes by its start, since a holder is blamed only at the end of its hold.
 */
static uint64_t pivot_of(struct period period)
{
    const uint64_t length_us = period.until_us - period.from_us;
    return period.from_us + (length_us > SECOND_MAX_US ? length_us / 2 : 0);
}

/* Moves the ends of the range to those of intervals, and leaves the rows that are then inside. */
static struct period fit_range(struct period asked, json_t *rows)
{
    struct period fitted = asked;
    struct period widened = asked;
    json_t *inside = json_array();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const struct period period = period_of(json_array_get(rows, i));
        const uint64_t pivot_us = pivot_of(period);
        if (pivot_us >= asked.from_us && pivot_us < asked.until_us)
            json_array_append(inside, json_array_get(rows, i));
        if (period.from_us < asked.from_us)
            fitted.from_us = pivot_us >= asked.from_us ? period.from_us : period.until_us;
        if (period.until_us > asked.until_us)
            fitted.until_us = pivot_us >= asked.until_us ? period.from_us : period.until_us;
        widened.from_us = period.from_us < widened.from_us ? period.from_us : widened.from_us;
        widened.until_us = period.until_us > widened.until_us ? period.until_us : widened.until_us;
    }
    if (fitted.from_us < fitted.until_us) {
        json_array_clear(rows);
        json_array_extend(rows, inside);
    }
    json_decref(inside);
    return fitted.from_us < fitted.until_us ? fitted : widened;
}

/* Nothing waited, so there is only the program's settings to show. */
static struct profile *calm_profile(struct history *history, const char *name, struct period range)
{
    struct profile *profile = profile_unpack(
        json_array_get(sql(&history->database,
                           "SELECT size, profile FROM runs WHERE name = ?1 AND size"
                           " ORDER BY from_unix_us < ?2 DESC, until_unix_us DESC LIMIT 1",
                           "[s I]", name, range.until_us),
                       0),
        history->texts);
    if (profile)
        profile_finish(profile);
    return profile;
}

static void name_query(struct database *database, struct profile *profile, json_t *asked,
                       uint64_t id)
{
    if (id == 0 || json_object_get(asked, decimal(id).text))
        return;
    json_object_set_new_nocheck(asked, decimal(id).text, json_true());
    const json_t *rows = sql(database, "SELECT text FROM queries WHERE id = ?1", "[I]", id);
    profile_add_name(profile, (struct profile_name){NAME_QUERY, 0, id, first_text(rows, "text")});
}

static void name_queries(struct database *database, struct profile *profile)
{
    const struct blocking_log *log = &profile->blocking;
    json_t *asked = json_object();
    for (const struct profile_site *site = profile->sites;
         site < profile->sites + profile->site_count; site++) {
        for (size_t i = 0; i < site->detail_count; i++)
            name_query(database, profile, asked, site->details[i].context[CONTEXT_QUERY]);
    }
    for (size_t i = 0; i < profile->stall_count; i++)
        name_query(database, profile, asked, profile->stalls[i].query);
    for (size_t i = 0; i < log->row_count; i++) {
        name_query(database, profile, asked, (uint64_t)log->rows[i].root.query_id);
        name_query(database, profile, asked, (uint64_t)log->rows[i].root.last_query_id);
        name_query(database, profile, asked, (uint64_t)log->rows[i].waiter_query_id);
    }
    for (size_t i = 0; i < log->deadlock_count; i++) {
        for (size_t j = 0; j < log->deadlocks[i].member_count; j++)
            name_query(database, profile, asked, (uint64_t)log->deadlocks[i].members[j].query_id);
    }
    json_decref(asked);
}

static void account_for_gaps(struct profile *profile)
{
    const struct profile_timeline *timeline = &profile->timeline;
    const uint64_t all_ns = (timeline->range.until_us - timeline->range.from_us) * NS_PER_US;
    uint64_t ns[MARK_KIND_COUNT] = {0};
    for (const struct mark *mark = timeline->marks; mark < timeline->marks + timeline->mark_count;
         mark++)
        ns[mark->kind] += (mark->period.until_us - mark->period.from_us) * NS_PER_US;
    const uint64_t gaps_ns = ns[MARK_NOT_RECORDED] + ns[MARK_NOT_RUNNING];
    profile->started_unix_ns = timeline->range.from_us * NS_PER_US;
    profile->duration_ns = all_ns > gaps_ns ? all_ns - gaps_ns : 0;
    if (ns[MARK_NOT_RECORDED] > all_ns / 2 && ns[MARK_NOT_RECORDED] < all_ns)
        profile_warn(profile, "history_gap",
                     "Only %s of this %s was recorded, and nothing is known of the rest.",
                     human_time(all_ns - ns[MARK_NOT_RECORDED]).text, human_time(all_ns).text);
    else if (ns[MARK_NOT_RECORDED] > 0)
        profile_warn(
            profile, "history_gap",
            "There is a gap: %s of this %s was not recorded, so nothing is known of that time.",
            human_time(ns[MARK_NOT_RECORDED]).text, human_time(all_ns).text);
    if (ns[MARK_NOT_RUNNING] > 0 && profile->waits == 0)
        profile_warn(profile, "history_not_running",
                     "The program was not running for %s of this %s.",
                     human_time(ns[MARK_NOT_RUNNING]).text, human_time(all_ns).text);
}

static void describe_runs(struct database *database, const char *name, struct profile *profile)
{
    json_t *key = json_pack("[s I I]", name, profile->timeline.range.from_us,
                            profile->timeline.range.until_us);
    const json_t *rows =
        sql(database,
            "SELECT count(*) AS runs, CAST(total(until_unix_us - from_unix_us) >"
            " max(until_unix_us) - min(from_unix_us) + 5000000 AS INTEGER) AS together FROM runs"
            " WHERE name = ?1 AND until_unix_us > ?2 AND from_unix_us < ?3",
            "O", key);
    profile->merged = first_number(rows, "runs") ? (uint32_t)first_number(rows, "runs") : 1;
    if (first_number(rows, "together"))
        profile_warn(profile, "several_programs",
                     "Several programs of this name ran at once, and are added up. SPINSHIM_NAME "
                     "tells them apart.");
    rows = sql(database,
               "SELECT min(unix_us), old_backend || ', then ' ||"
               " (SELECT group_concat(new_backend, ', then ')"
               "  FROM (SELECT new_backend FROM switches WHERE name = ?1 AND unix_us >= ?2"
               "  AND unix_us < ?3 ORDER BY unix_us LIMIT 20)) AS backends"
               " FROM switches WHERE name = ?1 AND unix_us >= ?2 AND unix_us < ?3",
               "O", key);
    if (first_text(rows, "backends"))
        profile->backend_history = pool_text(profile->pool, first_text(rows, "backends"));
    json_decref(key);
}

/* Whether the ends have moved by more than a second each, and by over a hundredth of the range. */
static bool has_moved(struct period asked, struct period fitted)
{
    const uint64_t length_us = asked.until_us - asked.from_us;
    const uint64_t moved_us = (uint64_t)(llabs((long long)(asked.from_us - fitted.from_us)) +
                                         llabs((long long)(asked.until_us - fitted.until_us)));
    return moved_us > 2 * SECOND_MAX_US && moved_us > length_us / 100;
}

static struct profile *read_range(struct history *history, const char *name, struct period asked)
{
    struct database *database = &history->database;
    json_t *rows = json_incref(range_intervals(database, name, asked, INT64_MAX));
    const struct period range = fit_range(asked, rows);
    bool damaged;
    struct profile *profile = intervals_sum(database, rows, &damaged);
    json_decref(rows);
    profile = profile ? profile : calm_profile(history, name, range);
    if (!profile)
        return NULL;
    if (damaged)
        profile_warn(profile, "history_damaged", DAMAGED_WARNING);
    if (has_moved(asked, range))
        profile_warn(profile, "history_coarse",
                     "That time is kept only in longer intervals, so this is from %s to %s.",
                     clock_time(range.from_us).text, clock_time(range.until_us).text);
    profile->saved = true;
    profile->timeline.range = range;
    range_describe(database, name, &profile->timeline, profile->pool);
    account_for_gaps(profile);
    describe_runs(database, name, profile);
    name_queries(database, profile);
    return profile;
}

struct profile *history_profile(struct history *history, const char *target, struct period range,
                                char error[ERROR_MAX])
{
    struct database *database = &history->database;
    sql(database, "BEGIN", NULL);
    range = range_so_far(database, range);
    const char *name = range_name(history, target, &range, error);
    struct profile *profile = name ? read_range(history, name, range) : NULL;
    if (name && !profile)
        set_error(error, "the history %s is damaged: nothing of '%s' can be read", database->path,
                  name);
    if (database_finish(database, error))
        return profile;
    profile_free(profile);
    return NULL;
}
