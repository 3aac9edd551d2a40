#include <inttypes.h>
#include <string.h>

#include "backends/words.h"
#include "tools/show/postgres.h"

enum {
    LINE_WIDTH = 96,
    QUERY_WIDTH = 80,
    BLOCKS_SHOWN = 3
};

struct unit_text number_or_dash(int64_t number)
{
    struct unit_text result = {"-"};
    if (number != 0)
        (void)snprintf(result.text, sizeof result.text, "%" PRId64, number);
    return result;
}

struct unit_text sum_time(const struct part_sum *sum)
{
    struct unit_text result = {""};
    text_append(result.text, sizeof result.text, "%s%s", estimate_mark(sum->sampled),
                human_time(sum->wait_ns).text);
    return result;
}

const char *queries_help(const struct profile *profile, const struct postgres_findings *findings,
                         size_t shown)
{
    for (size_t i = 0; i < shown && !profile->server.problem; i++) {
        const uint64_t id = (uint64_t)findings->queries.items[i].key.query_id;
        if (id != 0 && !query_text(profile, id))
            return "A query without text was not found by its pg_stat_activity.query_id, nor in "
                   "pg_stat_statements, which must be created in its database or in postgres.";
    }
    return findings->lacks_query_ids ? QUERY_IDS_HINT : NULL;
}

const char *relations_help(const struct profile *profile, const struct postgres_findings *findings,
                           size_t shown)
{
    for (size_t i = 0; i < shown; i++) {
        if (relation_name(profile, &findings->relations.items[i].key))
            continue;
        return profile->server.major != 0 && !profile->server.problem
                   ? "A relation without a name was dropped or rewritten, is not committed yet, or "
                     "is in a database whose catalogs are locked."
                   : "In that database, pg_filenode_relation(0, N) names relfilenode N, and "
                     "N::regclass OID N.";
    }
    return NULL;
}

struct frame_text hottest_blocks(const struct postgres_findings *findings,
                                 const struct part_sum *relation)
{
    const struct part_sum *blocks[BLOCKS_SHOWN];
    const size_t count = postgres_blocks_of(findings, relation, blocks, BLOCKS_SHOWN);
    struct frame_text result = {""};
    for (size_t i = 0; i < count; i++)
        text_append(result.text, sizeof result.text, "%s%" PRIu32 " (%s)", i ? ", " : "",
                    blocks[i]->key.block - 1,
                    human_share((double)blocks[i]->wait_ns, (double)relation->wait_ns).text);
    return count > 0 ? result : (struct frame_text){"-"};
}

static void say_paragraph(const struct text_report *report, const char *text)
{
    while (text && *text) {
        size_t length = strnlen(text, LINE_WIDTH + 1);
        const char *space = length > LINE_WIDTH ? memrchr(text, ' ', length) : NULL;
        if (length > LINE_WIDTH)
            length = space ? (size_t)(space - text) : strcspn(text, " ");
        say(report, "  %.*s\n", (int)length, text);
        text += length + strspn(text + length, " ");
    }
}

void say_advice(const struct text_report *report, const struct postgres_findings *findings)
{
    for (size_t i = 0; i < findings->advice_count; i++) {
        char evidence[EVIDENCE_MAX];
        advice_evidence(&findings->advice[i], evidence);
        say(report, "\nAdvice (%s):\n", findings->advice[i].id);
        say_paragraph(report, findings->advice[i].text);
        say_paragraph(report, text_terminal(evidence).text);
    }
}

static void say_queries(const struct text_report *report, const struct postgres_findings *findings,
                        size_t usual)
{
    const struct profile *profile = report->profile;
    const struct sums *queries = &findings->queries;
    const size_t shown = rows_shown(queries->count, report->options, usual);
    struct table table = table_start(
        "rllrrrlrll", "QUERY ID|DATABASE|USER|SHARE|WAITED|WAITS|MOSTLY FOR|CAUSED|HOLDING|QUERY");
    /* Whoever causes most waiting may never wait, and must not fall off the end. */
    const struct part_sum *culprit = queries->items;
    for (const struct part_sum *sum = culprit; sum < queries->items + queries->count; sum++)
        culprit = sum->blamed_ns > culprit->blamed_ns ? sum : culprit;
    for (size_t i = 0; i < shown; i++) {
        const struct part_sum *sum = &queries->items[i];
        if (i > 0 && i + 1 == shown && culprit > sum)
            sum = culprit;
        table_cell(&table, "%s", number_or_dash(sum->key.query_id).text);
        table_cell(&table, "%s", database_label(report->profile, sum->key.database).text);
        table_cell(&table, "%s", user_label(profile, sum->key.user).text);
        table_cell(&table, "%s",
                   human_share((double)sum->wait_ns, (double)report->profile->wait_ns).text);
        table_cell(&table, "%s", sum_time(sum).text);
        table_cell(&table, "%s", sum->sampled ? "-" : human_count(sum->waits).text);
        table_cell(&table, "%s", sum->lock ? sum->lock : "-");
        table_cell(&table, "%s", sum->blamed_ns ? human_time(sum->blamed_ns).text : "-");
        table_cell(&table, "%s", sum->blamed_lock ? sum->blamed_lock : "-");
        const uint64_t id = (uint64_t)sum->key.query_id;
        table_cell(&table, "%s",
                   query_text(profile, id) ? query_label(profile, id, QUERY_WIDTH).text : "-");
    }
    say(report, "\nQueries, by the waiting that they suffered, and that they caused by holding "
                "LWLocks:\n");
    say_table(report, &table, shown, queries->count);
    say_paragraph(report, queries_help(profile, findings, shown));
}

static void say_relations(const struct text_report *report,
                          const struct postgres_findings *findings, size_t usual)
{
    const size_t shown = rows_shown(findings->relations.count, report->options, usual);
    struct table table = table_start(
        "lllrrrll", "RELATION|DATABASE|FORK|SHARE|WAITED|WAITS|MOSTLY FOR|HOTTEST BLOCKS");
    for (size_t i = 0; i < shown; i++) {
        const struct part_sum *sum = &findings->relations.items[i];
        table_cell(&table, "%s", relation_label(report->profile, &sum->key).text);
        table_cell(&table, "%s", database_label(report->profile, sum->key.database).text);
        table_cell(&table, "%s", part_key_fork(&sum->key) ? part_key_fork(&sum->key) : "-");
        table_cell(&table, "%s",
                   human_share((double)sum->wait_ns, (double)report->profile->wait_ns).text);
        table_cell(&table, "%s", sum_time(sum).text);
        table_cell(&table, "%s", sum->sampled ? "-" : human_count(sum->waits).text);
        table_cell(&table, "%s", sum->lock ? sum->lock : "-");
        table_cell(&table, "%s", hottest_blocks(findings, sum).text);
    }
    say(report, "\nRelations, by the waiting for their pages and locks:\n");
    say_table(report, &table, shown, findings->relations.count);
    say_paragraph(report, relations_help(report->profile, findings, shown));
}

void say_postgres(const struct text_report *report, const struct postgres_findings *findings)
{
    const enum report_by by = report->options ? report->options->by : BY_SITE;
    const size_t usual = by == BY_SITE ? ROWS_BRIEF : 2 * ROWS_USUAL;
    if (by != BY_RELATION && findings->queries.count > 0)
        say_queries(report, findings, usual);
    else if (by == BY_QUERY)
        say(report, "\nNo wait is known to belong to a query.\n");
    if (by != BY_QUERY && findings->relations.count > 0)
        say_relations(report, findings, usual);
    else if (by == BY_RELATION)
        say(report, "\nNo wait is known to be for a relation's pages or locks.\n");
    if (report->profile->server.problem)
        say(report, "\n%s\n", text_terminal(report->profile->server.problem).text);
}
