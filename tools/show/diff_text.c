/* A comparison for people: each side's totals, then the largest changes. */
#include <math.h>

#include "tools/show/comparison.h"
#include "tools/show/text_parts.h"
#include "tools/show/verdict.h"

/* Totals over times that differ by more than this are not comparable without a warning. */
#define DURATIONS_ALIKE 1.1

static void add_change(struct table *table, const char *mark, total_t before, total_t after)
{
    const char *sign = after > before ? "+" : "-";
    total_t size = distance(before, after);
    table_cell(table, "%s%s%s", mark, size ? sign : "", size ? human_time(size).text : "0");
    if (size == 0)
        table_cell(table, "same");
    else if (before == 0 || after == 0)
        table_cell(table, "%s", before ? "gone" : "new");
    else
        table_cell(table, "%s%s", sign, human_share((double)size, (double)before).text);
    table_cell(table, "%s", human_time(before).text);
    table_cell(table, "%s", human_time(after).text);
}

static void say_side(const struct text_report *report, const char *title)
{
    const struct profile *profile = report->profile;
    say(report, "%s %s, %s: %s wait%s took %s", title, text_terminal(profile->name).text,
        text_terminal(profile_backends(profile)).text, human_count(profile->waits).text,
        plural(profile->waits), human_time(profile->wait_ns).text);
    if (profile->duration_ns != UNMEASURED && profile->duration_ns > 0)
        say(report, " in %s (%.3g threads waiting on average)",
            human_time(profile->duration_ns).text,
            (double)profile->wait_ns / (double)profile->duration_ns);
    say(report, "\n");
    size_t stuck = profile_contending(profile);
    if (stuck > 0)
        say(report, "  %s: %s more\n", ongoing_title(profile, stuck), human_count(stuck).text);
    if (profile_verdict(profile).doubt[0])
        say(report, "  %s\n", profile_verdict(profile).doubt);
    for (size_t i = 0; profile_caveat(profile, i).text[0]; i++)
        say(report, "  WARNING: %s\n", profile_caveat(profile, i).text);
}

void comparison_write_text(FILE *out, const struct comparison *comparison,
                           const struct format_options *options)
{
    const struct profile *before = comparison->profiles[BEFORE];
    const struct profile *after = comparison->profiles[AFTER];
    struct text_report report = {out, after, options};
    say_side(&(struct text_report){out, before, options}, "Before:");
    say_side(&report, "After: ");
    if (comparison->contended_count == 0) {
        say(&report, "\nBefore: %s\nAfter:  %s\n", profile_verdict(before).text,
            profile_verdict(after).text);
        return;
    }
    if (comparison->by_rate)
        say(&report,
            "CHANGE, BEFORE and AFTER are the waiting in each second that was recorded.\n");
    else if (before->duration_ns != UNMEASURED && after->duration_ns != UNMEASURED &&
             fabs(log((double)(after->duration_ns + 1) / (double)(before->duration_ns + 1))) >
                 log(DURATIONS_ALIKE))
        say(&report, "They cover different lengths of time: the totals compare only if the work "
                     "was the same.\n");
    size_t shown = rows_shown(comparison->contended_count, options, ROWS_USUAL);
    struct table table = table_start("rrrrrrlll", "CHANGE||BEFORE|AFTER|WAITS|P99|KIND|LOCK|SITE");
    for (size_t at = 0; at < shown; at++) {
        const struct pair *pair = &comparison->pairs[at];
        struct profile_site site = *pair_site(pair);
        site.estimated |= site.sampled || (pair->sites[BEFORE] && pair->sites[BEFORE]->estimated);
        add_change(&table, estimate_mark(site.estimated), pair->compared_ns[BEFORE],
                   pair->compared_ns[AFTER]);
        table_cell(&table, "%s -> %s", human_count(pair_waits(pair, BEFORE)).text,
                   human_count(pair_waits(pair, AFTER)).text);
        table_cell(&table, "%s -> %s", figure_time(pair_percentile(pair, BEFORE, P99)).text,
                   figure_time(pair_percentile(pair, AFTER, P99)).text);
        table_cell(&table, "%s%s", site_kind(&site),
                   site.class == CLASS_UNKNOWN ? ", unknown" : "");
        table_cell(&table, "%s", site.lock_name ? site.lock_name : "-");
        table_cell(&table, "%s", frame_title(&site.frame).text);
    }
    const struct class_total unknown[SIDES] = {profile_class(before, CLASS_UNKNOWN),
                                               profile_class(after, CLASS_UNKNOWN)};
    add_change(&table, "", comparison->compared_ns[BEFORE], comparison->compared_ns[AFTER]);
    table_cell(&table, "%s -> %s", human_count(before->waits + unknown[BEFORE].waits).text,
               human_count(after->waits + unknown[AFTER].waits).text);
    table_cell(&table, "%s", "");
    table_cell(&table, "in all");
    say(&report, "\n");
    say_table(&report, &table, shown, comparison->contended_count);
}
