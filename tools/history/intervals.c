#include "tools/history/intervals.h"

#include <inttypes.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/history/packing.h"
#include "tools/model/names.h"
#include "tools/model/postgres.h"

enum {
    /* So many queries of each interval of ten minutes or more are the last to lose their texts. */
    HEAVY_QUERIES = 50,
    HEAVY_TIER = 3
};

static json_int_t as_integer(total_t figure)
{
    return figure < INT64_MAX ? (json_int_t)figure : INT64_MAX;
}

static void add_share(json_t *shares, const char *label, total_t ns)
{
    const uint64_t known_ns = (uint64_t)json_integer_value(json_object_get(shares, label));
    if (ns > 0)
        json_object_set_new(shares, label, json_integer(as_integer(ns + known_ns)));
}

/* Keeps the heaviest, and empties `shares`. */
static void set_shares(json_t *row, const char *column, json_t *shares)
{
    json_t *kept = json_object();
    while (json_object_size(kept) < SHARES_MAX && json_object_size(shares) > 0) {
        const char *label;
        const char *heaviest = NULL;
        json_t *ns;
        json_t *most = NULL;
        json_object_foreach(shares, label, ns)
        {
            if (json_integer_value(ns) > json_integer_value(most)) {
                heaviest = label;
                most = ns;
            }
        }
        json_object_set(kept, heaviest, most);
        json_object_del(shares, heaviest);
    }
    char *text = must(json_dumps(kept, JSON_COMPACT));
    json_object_set_new(row, column, json_string(text));
    json_object_clear(shares);
    json_decref(kept);
    free(text);
}

static void share_by_lock(json_t *shares, const struct profile *profile)
{
    for (size_t i = 0; i < profile->contended_count; i++) {
        const struct profile_site *site = &profile->sites[i];
        char *label = site->lock_name ? copy_text(site->lock_name)
                                      : format_text("%s in %s", site_kind(site), site->frame.label);
        add_share(shares, label, site_wait_ns(site));
        free(label);
    }
}

/* A blocker goes by its application and statement, since a pool's sessions are all alike. */
static void share_by_holder(json_t *shares, const struct profile *profile)
{
    for (size_t i = 0; i < profile->blocking.row_count; i++) {
        const struct blocking_session *root = &profile->blocking.rows[i].root;
        const char *name = root->gid ? root->gid : root->application;
        char *label = root->query_id
                          ? format_text("%s: %" PRId64, name ? name : "session", root->query_id)
                          : format_text("%s %" PRId32, name ? name : "session", root->pid);
        add_share(shares, label, profile->blocking.rows[i].ns);
        free(label);
    }
    for (size_t i = 0; i < profile->holder_count; i++) {
        const struct profile_holder *holder = &profile->holders[i];
        if (profile->locks[holder->lock_index].class == CLASS_CONTENTION)
            add_share(shares, holder->frame.label, holder->blamed_ns);
    }
}

int64_t interval_insert(struct database *database, const char *name, unsigned tier,
                        struct period period, const struct profile *profile)
{
    json_t *row = profile_pack(profile);
    json_t *shares = json_object();
    share_by_lock(shares, profile);
    set_shares(row, "by_lock", shares);
    share_by_holder(shares, profile);
    set_shares(row, "by_holder", shares);

    struct postgres_findings *findings = postgres_find(profile);
    for (size_t i = 0; i < findings->queries.count && i < HEAVY_QUERIES; i++) {
        const struct part_sum *query = &findings->queries.items[i];
        char id[sizeof "-9223372036854775808"];
        (void)snprintf(id, sizeof id, "%" PRId64, query->key.query_id);
        add_share(shares, id, query->key.query_id ? query->wait_ns : 0);
        if (tier >= HEAVY_TIER)
            sql(database, "UPDATE queries SET heavy = 1 WHERE id = ?1 AND NOT heavy", "[I]",
                query->key.query_id);
    }
    set_shares(row, "by_query", shares);
    for (size_t i = 0; i < findings->relations.count && i < SHARES_MAX; i++) {
        const struct part_sum *relation = &findings->relations.items[i];
        add_share(shares, relation_label(profile, &relation->key).text, relation->wait_ns);
    }
    set_shares(row, "by_relation", shares);
    postgres_findings_free(findings);
    json_decref(shares);

    json_t *totals = json_pack("{ss si sI sI sI sI}", "name", name, "tier", (int)tier, "from",
                               period.from_us, "until", period.until_us, "waits",
                               as_integer(profile->waits), "wait_ns", as_integer(profile->wait_ns));
    json_object_update(row, totals);
    json_decref(totals);
    sql(database,
        "INSERT INTO intervals (tier, name, from_unix_us, until_unix_us, waits, wait_ns, by_lock,"
        " by_holder, by_query, by_relation, stored, size, profile) VALUES (:tier, :name, :from,"
        " :until, :waits, :wait_ns, :by_lock, :by_holder, :by_query, :by_relation, :stored, :size,"
        " :profile)",
        "o", row);
    return sqlite3_last_insert_rowid(database->handle);
}
