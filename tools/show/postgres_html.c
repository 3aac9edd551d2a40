#include "tools/show/html_page.h"
#include "tools/show/postgres.h"

#define NUMBER "<td class=\"number\">$"
#define NUMBER_HEADING "<th class=\"number\">"

static void write_advice(FILE *out, const struct postgres_findings *findings)
{
    if (findings->advice_count > 0)
        markup(out, "<h2>Advice</h2>\n");
    for (size_t i = 0; i < findings->advice_count; i++) {
        char evidence[EVIDENCE_MAX];
        advice_evidence(&findings->advice[i], evidence);
        markup(out, "<p><b>$</b> $</p><p class=\"hint\">$</p>\n", findings->advice[i].id,
               findings->advice[i].text, evidence);
    }
}

static void write_queries(FILE *out, const struct profile *profile,
                          const struct postgres_findings *findings, size_t shown)
{
    markup(out,
           "<h2>Queries <small>$ in all</small></h2><p class=\"hint\">$</p>\n"
           "<table class=\"queries\"><tr><th>Query id<th>Database<th>User" NUMBER_HEADING
           "Waited<th>Mostly for" NUMBER_HEADING "Others waited<th>While it held<th>Query\n",
           human_count(findings->queries.count).text, queries_help(profile, findings, shown));
    for (size_t i = 0; i < shown; i++) {
        const struct part_sum *sum = &findings->queries.items[i];
        markup(out, "<tr><td>$<td>$<td>$" NUMBER "<td>$" NUMBER "<td>$<td><code>$</code>\n",
               number_or_dash(sum->key.query_id).text,
               database_label(profile, sum->key.database).text,
               user_label(profile, sum->key.user).text, sum_time(sum).text, sum->lock,
               sum->blamed_ns ? human_time(sum->blamed_ns).text : "-", sum->blamed_lock,
               query_text(profile, (uint64_t)sum->key.query_id));
    }
    markup(out, "</table>\n");
}

static void write_relations(FILE *out, const struct profile *profile,
                            const struct postgres_findings *findings, size_t shown)
{
    markup(out,
           "<h2>Relations <small>$ in all</small></h2><p class=\"hint\">$</p>\n"
           "<table><tr><th>Relation<th>Database<th>Fork" NUMBER_HEADING
           "Waited<th>Mostly for<th>Hottest blocks\n",
           human_count(findings->relations.count).text, relations_help(profile, findings, shown));
    for (size_t i = 0; i < shown; i++) {
        const struct part_sum *sum = &findings->relations.items[i];
        markup(out, "<tr><td>$<td>$<td>$" NUMBER "<td>$<td>$\n",
               relation_label(profile, &sum->key).text,
               database_label(profile, sum->key.database).text, part_key_fork(&sum->key),
               sum_time(sum).text, sum->lock, hottest_blocks(findings, sum).text);
    }
    markup(out, "</table>\n");
}

void postgres_write_html(FILE *out, const struct profile *profile,
                         const struct format_options *options)
{
    struct postgres_findings *findings = postgres_find(profile);
    write_advice(out, findings);
    if (profile->server.problem)
        markup(out, "<p class=\"hint\">$</p>\n", profile->server.problem);
    if (findings->queries.count > 0)
        write_queries(out, profile, findings,
                      rows_shown(findings->queries.count, options, ROWS_USUAL));
    if (findings->relations.count > 0)
        write_relations(out, profile, findings,
                        rows_shown(findings->relations.count, options, ROWS_USUAL));
    postgres_findings_free(findings);
}
