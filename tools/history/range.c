#include "tools/history/range.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/cli/when.h"
#include "tools/model/incidents.h"
#include "tools/model/pool.h"
#include "tools/store/timeline_keys.h"

#define LATE_US (3 * US_PER_SECOND)

const char *range_name(struct history *history, const char *target, struct period *range,
                       char error[ERROR_MAX])
{
    struct database *database = &history->database;
    const char *wanted = pool_text(history->texts, target);
    const json_t *row = json_array_get(
        wanted ? sql(database,
                     "SELECT name, from_unix_us, until_unix_us, ?1 NOT IN (name, program) AS one"
                     " FROM runs WHERE ?1 IN (name, program, name || '.' || pid, '' || pid)"
                     " ORDER BY name = ?1 DESC, from_unix_us < ?2 DESC, until_unix_us DESC LIMIT 1",
                     "[s I]", wanted, range->until_us)
               : sql(database,
                     "SELECT name FROM (SELECT name, max(until_unix_us) AS seen_us"
                     "  FROM runs GROUP BY name) AS r"
                     " ORDER BY (SELECT total(wait_ns) FROM intervals WHERE parent IS NULL"
                     "  AND name = r.name AND until_unix_us > ?1 AND from_unix_us < ?2) DESC,"
                     " seen_us DESC LIMIT 1",
                     "[I I]", range->from_us, range->until_us),
        0);
    const char *name = pool_text(history->texts, column_text(row, "name"));
    const struct period run = period_of(row);
    if (column_number(row, "one")) {
        const uint64_t length_us = overlap_us(*range, run);
        range->from_us = run.from_us > range->from_us ? run.from_us : range->from_us;
        range->until_us = range->from_us + length_us;
        if (length_us == 0) {
            set_error(error, "'%s' ran only from %s to %s", wanted, clock_time(run.from_us).text,
                      clock_time(run.until_us).text);
            return NULL;
        }
    }
    if (name)
        return name;
    const char *names =
        first_text(sql(database,
                       "SELECT group_concat(name, ', ') AS names FROM (SELECT name FROM runs"
                       " GROUP BY name ORDER BY sum(until_unix_us - from_unix_us) DESC LIMIT 8)",
                       NULL),
                   "names");
    if (names)
        set_error(error, "the history %s has no program named '%s'; it has %s", database->path,
                  wanted, names);
    else
        set_error(error, "the history %s has no program yet", database->path);
    return NULL;
}

struct period range_so_far(struct database *database, struct period range)
{
    const uint64_t now_us = unix_now_us();
    const uint64_t last_us = first_number(
        sql(database, "SELECT max(until_unix_us) AS last_us FROM recorded", NULL), "last_us");
    const uint64_t end_us = last_us + LATE_US >= now_us ? last_us : now_us;
    if (range.from_us == 0)
        range.from_us = first_number(
            sql(database,
                "SELECT min(from_unix_us) AS first_us FROM recorded WHERE from_unix_us < ?1", "[I]",
                range.until_us),
            "first_us");
    if (range.until_us > end_us && range.from_us < end_us)
        range.until_us = end_us;
    return range;
}

json_t *range_intervals(struct database *database, const char *name, struct period range,
                        uint64_t longest_us)
{
#define BRANCH                                                              \
    "SELECT i.id, i.from_unix_us, i.until_unix_us, (i.from_unix_us < ?2 OR" \
    " i.until_unix_us > ?3 OR i.until_unix_us - i.from_unix_us > ?4)"       \
    " AND EXISTS (SELECT 1 FROM intervals WHERE parent = i.id) FROM intervals AS i"
#define IN_RANGE " AND i.name = ?1 AND i.from_unix_us < ?3 AND i.until_unix_us > ?2"
    return sql(database,
               "WITH RECURSIVE tree (id, from_unix_us, until_unix_us, opened) AS (" BRANCH
               " WHERE i.parent IS NULL" IN_RANGE " UNION " BRANCH
               ", tree WHERE i.parent = tree.id AND tree.opened" IN_RANGE ")"
               " SELECT id, from_unix_us, until_unix_us FROM tree WHERE NOT opened"
               " ORDER BY until_unix_us DESC",
               "[s I I I]", name, range.from_us, range.until_us, longest_us);
}

static void add_mark(struct profile_timeline *timeline, enum mark_kind kind, struct period period,
                     const char *text)
{
    timeline->marks = grow(timeline->marks, timeline->mark_count, sizeof *timeline->marks);
    timeline->marks[timeline->mark_count++] = (struct mark){kind, period, text};
}

static void add_moment(struct profile_timeline *timeline, enum mark_kind kind, uint64_t at_us,
                       const char *text)
{
    if (at_us >= timeline->range.from_us && at_us <= timeline->range.until_us)
        add_mark(timeline, kind, (struct period){at_us, at_us}, text);
}

/* Marks the parts of `within` that none of the rows covers. They come in the order of their starts.
 */
static void add_gaps(struct profile_timeline *timeline, enum mark_kind kind, struct period within,
                     const json_t *rows)
{
    for (size_t i = 0; i <= json_array_size(rows) && within.from_us < within.until_us; i++) {
        const struct period next = i < json_array_size(rows)
                                       ? period_of(json_array_get(rows, i))
                                       : (struct period){INT64_MAX, INT64_MAX};
        const uint64_t length_us = overlap_us(within, (struct period){0, next.from_us});
        if (length_us > 0)
            add_mark(timeline, kind, (struct period){within.from_us, within.from_us + length_us},
                     NULL);
        within.from_us = next.until_us > within.from_us ? next.until_us : within.from_us;
    }
}

static int oldest_first(const void *left, const void *right)
{
    const struct mark *a = left;
    const struct mark *b = right;
    return FIRST_DIFFERENCE(order_numbers(a->period.from_us, b->period.from_us),
                            order_numbers(a->kind, b->kind));
}

#define OVERLAPS " from_unix_us < ?2 AND until_unix_us > ?1"

static void add_marks(struct database *database, const json_t *key,
                      struct profile_timeline *timeline, struct pool *pool)
{
    json_t *runs = json_incref(
        sql(database,
            "SELECT name || '.' || pid AS text, from_unix_us, until_unix_us, ended FROM runs"
            " WHERE name = ?3 AND" OVERLAPS " ORDER BY from_unix_us",
            "O", key));
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        const char *text = pool_text(pool, column_text(run, "text"));
        add_moment(timeline, MARK_START, period_of(run).from_us, text);
        if (column_number(run, "ended"))
            add_moment(timeline, MARK_END, period_of(run).until_us, text);
    }
    const json_t *rows =
        sql(database, "SELECT * FROM recorded WHERE" OVERLAPS " ORDER BY 1", "O", key);
    add_gaps(timeline, MARK_NOT_RECORDED, timeline->range, rows);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        struct period part = period_of(json_array_get(rows, i));
        const uint64_t length_us = overlap_us(part, timeline->range);
        part.from_us =
            part.from_us > timeline->range.from_us ? part.from_us : timeline->range.from_us;
        add_gaps(timeline, MARK_NOT_RUNNING,
                 (struct period){part.from_us, part.from_us + length_us}, runs);
    }
    json_decref(runs);
    rows =
        sql(database, "SELECT * FROM switches WHERE name = ?3 AND unix_us >= ?1 AND unix_us < ?2",
            "O", key);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *backend = pool_text(pool, column_text(json_array_get(rows, i), "new_backend"));
        add_moment(timeline, MARK_SWITCH, column_number(json_array_get(rows, i), "unix_us"),
                   backend ? backend : "unknown");
    }
    sort(timeline->marks, timeline->mark_count, sizeof *timeline->marks, oldest_first);
    pool_adopt(pool, timeline->marks);
}

void range_describe(struct database *database, const char *name, struct profile_timeline *timeline,
                    struct pool *pool)
{
    struct profile owner = {.pool = pool};
    json_t *key = json_pack("[I I s i]", timeline->range.from_us, timeline->range.until_us, name,
                            INCIDENTS_MAX);
    /* A statement is only an id if its text was learned later. */
    const json_t *rows = sql(database,
                             "SELECT *, coalesce((SELECT substr(text, 1, 200) FROM queries"
                             "  WHERE id = held_in), held_in) AS held_in"
                             " FROM incidents WHERE name = ?3 AND" OVERLAPS WORST_FIRST " LIMIT ?4",
                             "O", key);
    timeline->incidents =
        pool_adopt(pool, allocate(json_array_size(rows), sizeof *timeline->incidents));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        struct loading loading = {.profile = &owner};
        mapping_read(&loading, json_array_get(rows, i), incident_keys,
                     &timeline->incidents[timeline->incident_count]);
        timeline->incident_count += !loading.problem[0];
    }
    add_marks(database, key, timeline, pool);
    json_decref(key);
}
