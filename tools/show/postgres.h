/* PostgreSQL's queries, relations and advice, in each format. Other programs' profiles have none.
 */
#ifndef SPINSHIM_TOOLS_SHOW_POSTGRES_H
#define SPINSHIM_TOOLS_SHOW_POSTGRES_H

#include "tools/model/names.h"
#include "tools/model/postgres.h"
#include "tools/show/text_parts.h"

void say_advice(const struct text_report *report, const struct postgres_findings *findings);

/* The table that the options ask for, or else a few rows of each. */
void say_postgres(const struct text_report *report, const struct postgres_findings *findings);

/* Sets "advice" and "postgres". */
void postgres_add_json(json_t *root, const struct profile *profile,
                       const struct format_options *options);

void postgres_write_html(FILE *out, const struct profile *profile,
                         const struct format_options *options);

/* The rows that the options ask for. */
void postgres_write_csv(FILE *out, const struct profile *profile,
                        const struct format_options *options);

/* "16384", or "-" for 0. */
struct unit_text number_or_dash(int64_t number);

/* The time waited, with "~" if some of it was sampled. */
struct unit_text sum_time(const struct part_sum *sum);

/* What would turn the numbers that are left in the first `shown` rows into names; else NULL. */
const char *queries_help(const struct profile *profile, const struct postgres_findings *findings,
                         size_t shown);
const char *relations_help(const struct profile *profile, const struct postgres_findings *findings,
                           size_t shown);

/* "7 (62%), 3 (11%)", or "-". */
struct frame_text hottest_blocks(const struct postgres_findings *findings,
                                 const struct part_sum *relation);

#endif
