/* The formats for programs: JSON and CSV. */
#include <inttypes.h>

#include "tools/show/postgres.h"

enum {
    BLOCKS_LISTED = 16
};

/* A string, since 64 bits do not survive every reader. */
static json_t *query_id_json(int64_t id)
{
    return json_sprintf("%" PRId64, id);
}

static json_t *number_json(uint32_t number)
{
    return number != 0 ? json_integer(number) : json_null();
}

static json_t *waits_json(const struct part_sum *sum)
{
    return sum->sampled ? json_null() : count_json(sum->waits);
}

static json_t *query_json(const struct profile *profile, const struct part_sum *sum)
{
    const struct part_key *key = &sum->key;
    return json_pack("{so so sI so sI so so so so so so}", "query_id", query_id_json(key->query_id),
                     "query", text_json(query_text(profile, (uint64_t)key->query_id)), "database",
                     (json_int_t)key->database, "database_name",
                     text_json(database_name(profile, key->database)), "user",
                     (json_int_t)key->user, "user_name", text_json(user_name(profile, key->user)),
                     "waits", waits_json(sum), "wait_ns", count_json(sum->wait_ns), "lock",
                     text_json(sum->lock), "blamed_ns", count_json(sum->blamed_ns), "blamed_lock",
                     text_json(sum->blamed_lock));
}

static json_t *relation_key_json(const struct profile *profile, const struct part_key *key)
{
    return json_pack("{so sI so so so so}", "name", text_json(relation_name(profile, key)),
                     "database", (json_int_t)key->database, "database_name",
                     text_json(database_name(profile, key->database)), "relfilenode",
                     number_json(key->relfilenode), "oid", number_json(key->oid), "fork",
                     text_json(part_key_fork(key)));
}

static json_t *relation_json(const struct profile *profile,
                             const struct postgres_findings *findings, const struct part_sum *sum)
{
    const struct part_sum *hottest[BLOCKS_LISTED];
    const size_t count = postgres_blocks_of(findings, sum, hottest, BLOCKS_LISTED);
    json_t *blocks = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(blocks, json_pack("{sI so so}", "block",
                                                (json_int_t)hottest[i]->key.block - 1, "waits",
                                                count_json(hottest[i]->waits), "wait_ns",
                                                count_json(hottest[i]->wait_ns)));
    json_t *relation = relation_key_json(profile, &sum->key);
    json_object_update_new(relation, json_pack("{so so so so}", "waits", waits_json(sum), "wait_ns",
                                               count_json(sum->wait_ns), "lock",
                                               text_json(sum->lock), "blocks", blocks));
    return relation;
}

static json_t *advice_json(const struct profile *profile, const struct advice *advice)
{
    char evidence[EVIDENCE_MAX];
    const int64_t waiter = advice->query.key.query_id;
    const int64_t holder = advice->holder.key.query_id;
    advice_evidence(advice, evidence);
    return json_pack("{ss ss so ss so so so so so}", "id", advice->id, "text", advice->text,
                     "evidence", text_json(evidence), "kind", kind_names[advice->kind], "lock",
                     text_json(advice->lock), "wait_ns", count_json(advice->wait_ns), "query_id",
                     waiter ? query_id_json(waiter) : json_null(), "holder_query_id",
                     holder ? query_id_json(holder) : json_null(), "relation",
                     advice->relation.wait_ns ? relation_key_json(profile, &advice->relation.key)
                                              : json_null());
}

static json_t *server_json(const struct profile *profile, const struct postgres_findings *findings,
                           const struct format_options *options)
{
    json_t *queries = json_array();
    json_t *relations = json_array();
    for (size_t i = 0; i < rows_shown(findings->queries.count, options, SIZE_MAX); i++)
        json_array_append_new(queries, query_json(profile, &findings->queries.items[i]));
    for (size_t i = 0; i < rows_shown(findings->relations.count, options, SIZE_MAX); i++)
        json_array_append_new(relations,
                              relation_json(profile, findings, &findings->relations.items[i]));
    return json_pack("{so so so so}", "version", number_json(findings->major), "hint",
                     text_json(findings->lacks_query_ids ? QUERY_IDS_HINT : NULL), "queries",
                     queries, "relations", relations);
}

void postgres_add_json(json_t *root, const struct profile *profile,
                       const struct format_options *options)
{
    struct postgres_findings *findings = postgres_find(profile);
    json_t *advice = json_array();
    for (size_t i = 0; i < findings->advice_count; i++)
        json_array_append_new(advice, advice_json(profile, &findings->advice[i]));
    json_object_set_new(root, "advice", advice);
    json_object_set_new(root, "postgres",
                        profile_is_postgres(profile) ? server_json(profile, findings, options)
                                                     : json_null());
    postgres_findings_free(findings);
}

static struct unit_text waits_field(const struct part_sum *sum)
{
    return sum->sampled ? (struct unit_text){""} : decimal(sum->waits);
}

static void write_next_field(FILE *out, const char *text)
{
    (void)fputc(',', out);
    text_write_csv(out, text);
}

static void write_query(FILE *out, const struct profile *profile, const struct part_sum *sum)
{
    (void)fprintf(out, "%" PRId64 ",%" PRIu32 ",%" PRIu32 ",%s,%" PRIu64 ",", sum->key.query_id,
                  sum->key.database, sum->key.user, waits_field(sum).text, sum->wait_ns);
    text_write_csv(out, sum->lock);
    (void)fprintf(out, ",%" PRIu64 ",", sum->blamed_ns);
    text_write_csv(out, sum->blamed_lock);
    write_next_field(out, database_name(profile, sum->key.database));
    write_next_field(out, user_name(profile, sum->key.user));
    write_next_field(out, query_text(profile, (uint64_t)sum->key.query_id));
}

static void write_relation(FILE *out, const struct profile *profile, const struct part_sum *sum)
{
    const struct part_key *key = &sum->key;
    (void)fprintf(out, "%" PRIu32 ",%s,%s,%s,%s,%" PRIu64 ",", key->database,
                  key->relfilenode ? number_or_dash(key->relfilenode).text : "",
                  key->oid ? number_or_dash(key->oid).text : "",
                  part_key_fork(key) ? part_key_fork(key) : "", waits_field(sum).text,
                  sum->wait_ns);
    text_write_csv(out, sum->lock);
    write_next_field(out, database_name(profile, key->database));
    write_next_field(out, relation_name(profile, key));
}

void postgres_write_csv(FILE *out, const struct profile *profile,
                        const struct format_options *options)
{
    struct postgres_findings *findings = postgres_find(profile);
    const bool by_query = options->by == BY_QUERY;
    const struct sums *sums = by_query ? &findings->queries : &findings->relations;
    (void)fputs(by_query ? "query_id,database,user,waits,wait_ns,lock,blamed_ns,blamed_lock,"
                           "database_name,user_name,query\n"
                         : "database,relfilenode,oid,fork,waits,wait_ns,lock,database_name,name\n",
                out);
    for (size_t i = 0; i < rows_shown(sums->count, options, SIZE_MAX); i++) {
        (by_query ? write_query : write_relation)(out, profile, &sums->items[i]);
        (void)fputc('\n', out);
    }
    postgres_findings_free(findings);
}
