/*
 * Intervals form trees. A parent is the exact sum of its children, which are removed all at once
 * or not at all. So any cut through the trees holds each wait exactly once.
 */
#include "tools/history/upkeep.h"

#include <sys/statvfs.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/history/intervals.h"
#include "tools/history/sum.h"

static const uint64_t tier_seconds[] = {1, 10, 60, 600, 3600, 21600, 86400};

enum {
    BYTES_PER_INCIDENT = 4096, /* of the limit; likewise for a query's text */
    WORST_SPARED = 50,
    FREED_PERCENT = 2 /* at a time, so that this is seldom done */
};

/* These are the children, given a name, their tier and their parent's period. */
#define FAMILY                                                                     \
    " WHERE parent IS NULL AND name = ?1 AND tier = ?2 AND from_unix_us >= ?3 AND" \
    " from_unix_us < ?4"

static void merge_family(struct database *database, const json_t *family, unsigned tier,
                         uint64_t length_us)
{
    const struct period period = {column_number(family, "from_us"),
                                  column_number(family, "until_us")};
    const char *name = column_text(family, "name");
    const uint64_t slot_us = period.from_us - period.from_us % length_us;
    json_t *key = json_pack("[s i I I]", name, (int)tier, slot_us, slot_us + length_us);
    if (!key)
        return;
    json_t *children = sql(database,
                           "SELECT id FROM intervals INDEXED BY intervals_by_parent" FAMILY
                           " ORDER BY until_unix_us DESC",
                           "O", key);
    struct profile *sum =
        json_array_size(children) > 1 ? intervals_sum(database, children, &(bool){false}) : NULL;
    if (sum) {
        json_array_append_new(key,
                              json_integer(interval_insert(database, name, tier + 1, period, sum)));
        sql(database, "UPDATE intervals INDEXED BY intervals_by_parent SET parent = ?5" FAMILY, "O",
            key);
    } else { /* an only child stands for its parent */
        sql(database, "UPDATE intervals INDEXED BY intervals_by_parent SET tier = tier + 1" FAMILY,
            "O", key);
    }
    profile_free(sum);
    json_decref(key);
}

void history_merge(struct database *database, uint64_t cutoff_us, uint64_t now_us)
{
    for (unsigned tier = 0; tier + 1 < COUNT_OF(tier_seconds); tier++) {
        const uint64_t length_us = tier_seconds[tier + 1] * US_PER_SECOND;
        json_t *families = json_incref(
            sql(database,
                "SELECT name, min(from_unix_us) AS from_us, max(until_unix_us) AS until_us"
                " FROM intervals INDEXED BY intervals_by_parent"
                " WHERE parent IS NULL AND tier = ?1 AND from_unix_us < ?2"
                " GROUP BY name, from_unix_us / ?3 HAVING from_us / ?3 * ?3 >= ?4",
                "[i I I I]", (int)tier, now_us - now_us % length_us, length_us, cutoff_us));
        for (size_t i = 0; i < json_array_size(families); i++)
            merge_family(database, json_array_get(families, i), tier, length_us);
        json_decref(families);
    }
}

#define EXPIRED                                                           \
    " FROM intervals AS i WHERE parent IS NULL AND from_unix_us < ?1 AND" \
    " (until_unix_us <= ?1 OR EXISTS (SELECT 1 FROM intervals WHERE parent = i.id))"

void history_expire(struct database *database, uint64_t cutoff_us)
{
    /* A parent goes as soon as its first child must, and its other children take its place. */
    while (json_array_size(sql(database, "SELECT 1" EXPIRED " LIMIT 1", "[I]", cutoff_us)) > 0)
        sql(database, "DELETE FROM intervals WHERE id IN (SELECT id" EXPIRED ")", "[I]", cutoff_us);
    static const char *const statements[] = {
        "DELETE FROM recorded WHERE from_unix_us < ?1 AND until_unix_us <= ?1",
        "UPDATE OR IGNORE recorded SET from_unix_us = ?1 WHERE from_unix_us < ?1",
        "DELETE FROM runs WHERE until_unix_us < ?1",
        "DELETE FROM switches WHERE unix_us < ?1",
        "DELETE FROM incidents WHERE until_unix_us < ?1",
        "DELETE FROM queries WHERE seen_unix_us < ?1 - 3600000000"};
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        sql(database, statements[i], "[I]", cutoff_us);
}

static uint64_t bytes_used(struct database *database)
{
    return first_number(sql(database,
                            "SELECT (page_count - freelist_count) * page_size AS bytes"
                            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                            NULL),
                        "bytes");
}

/*
 * Removes the oldest intervals of the tier that takes most room and can spare some. With
 * `sparing`, the beginnings of the worst incidents keep all their seconds. False if none can go.
 */
static bool coarsen(struct database *database, uint64_t goal, bool sparing)
{
    size_t removed = 0;
    json_t *tiers = json_incref(
        sql(database, "SELECT tier FROM intervals GROUP BY tier ORDER BY sum(stored) DESC", NULL));
    for (size_t i = 0; i < json_array_size(tiers) && removed == 0; i++) {
        json_t *parents = json_incref(sql(
            database,
            "WITH worst AS (SELECT name, longest_from_unix_us AS from_us,"
            "  min(longest_until_unix_us, longest_from_unix_us + 30000000) AS until_us"
            "  FROM incidents ORDER BY longest_until_unix_us - longest_from_unix_us DESC LIMIT ?2)"
            " SELECT id FROM intervals AS p WHERE tier = ?1 + 1"
            " AND EXISTS (SELECT 1 FROM intervals WHERE parent = p.id)"
            " AND NOT EXISTS (SELECT 1 FROM intervals AS child JOIN intervals AS grandchild"
            "  ON grandchild.parent = child.id WHERE child.parent = p.id)"
            " AND NOT EXISTS (SELECT 1 FROM worst WHERE worst.name = p.name"
            "  AND from_us <= p.until_unix_us AND until_us >= p.from_unix_us)"
            " ORDER BY from_unix_us LIMIT 1000",
            "[I i]", column_number(json_array_get(tiers, i), "tier"), sparing ? WORST_SPARED : 0));
        for (; removed < json_array_size(parents) && bytes_used(database) > goal; removed++)
            sql(database, "DELETE FROM intervals WHERE parent = ?1", "[I]",
                column_number(json_array_get(parents, removed), "id"));
        json_decref(parents);
    }
    json_decref(tiers);
    return removed > 0;
}

/* The last resort. False if nothing is left. */
static bool drop_oldest(struct database *database)
{
    const uint64_t until_us = first_number(
        sql(database, "SELECT min(until_unix_us) AS until_us FROM intervals WHERE parent IS NULL",
            NULL),
        "until_us");
    history_expire(database, until_us);
    return until_us > 0;
}

void history_fit(struct database *database, uint64_t bytes)
{
    struct statvfs disk;
    const uint64_t size = first_number(
        sql(database,
            "SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size",
            NULL),
        "bytes");
    if (fstatvfs(database->lock, &disk) == 0) {
        const uint64_t spare = disk.f_bavail * disk.f_frsize;
        const uint64_t room = spare > size ? (size + spare) / 2 : size;
        bytes = room < bytes && room > HISTORY_BYTES_MIN ? room : bytes;
    }
    const uint64_t step = bytes / 100 * FREED_PERCENT;
    if (bytes_used(database) > bytes - step) {
        sql(database,
            "DELETE FROM incidents WHERE rowid IN"
            " (SELECT rowid FROM incidents" WORST_FIRST " LIMIT -1 OFFSET ?1)",
            "[I]", bytes / BYTES_PER_INCIDENT);
        sql(database,
            "DELETE FROM queries WHERE id IN"
            " (SELECT id FROM queries ORDER BY heavy DESC, seen_unix_us DESC LIMIT -1 OFFSET ?1)",
            "[I]", bytes / BYTES_PER_INCIDENT / 2);
        sql(database,
            "DELETE FROM runs WHERE rowid IN (SELECT rowid FROM runs"
            " ORDER BY until_unix_us - from_unix_us DESC LIMIT -1 OFFSET ?1) AND ended",
            "[I]", bytes / BYTES_PER_INCIDENT / 8);
        const uint64_t goal = bytes - 2 * step;
        while (bytes_used(database) > goal &&
               (coarsen(database, goal, true) || coarsen(database, goal, false) ||
                drop_oldest(database)))
            continue;
    }
    if (size > bytes)
        sql(database, "PRAGMA incremental_vacuum", NULL);
}
