/* The text report's account of when things happened. */
#include <stdlib.h>

#include "tools/cli/units.h"
#include "tools/model/incidents.h"
#include "tools/show/text_parts.h"

enum {
    HELD_IN_WIDTH = 60
};

static struct unit_text length_text(struct period period)
{
    return human_time((total_t)(period.until_us - period.from_us) * NS_PER_US);
}

static void add_incident(struct table *table, const struct incident *incident)
{
    const char *held_in = incident->held_in;
    const char *cause = incident->cause;
    table_cell(table, "%s", clock_time(incident->period.from_us).text);
    table_cell(table, "%s", length_text(incident->period).text);
    table_cell(table, "%s", human_count(incident->waiters).text);
    table_cell(table, "%s", length_text(incident->longest).text);
    table_cell(table, "%s %s%s%s", incident->kind, incident->lock, incident->relation ? " of " : "",
               incident->relation ? incident->relation : "");
    table_cell(table, "%s%s%s%s%s%s", thread_title(incident->holder, incident->holder_name).text,
               held_in ? " in " : "", held_in ? text_shortened(held_in, HELD_IN_WIDTH).text : "",
               cause ? " (" : "", cause ? cause : "", cause ? ")" : "");
}

void say_range(const struct text_report *report)
{
    static const char *const words[MARK_KIND_COUNT] = {"started as", "ended as", "switched to",
                                                       "not running for", "not recorded for"};
    const struct profile_timeline *timeline = &report->profile->timeline;
    const size_t shown = rows_shown(timeline->mark_count, report->options, ROWS_USUAL);
    if (!timeline->range.until_us)
        return;
    say(report, "\nFrom %s to %s %s", clock_time(timeline->range.from_us).text,
        clock_time(timeline->range.until_us).text,
        text_terminal(clock_zone(timeline->range.until_us).text).text);
    if (shown < timeline->mark_count)
        say(report, "\n  (%zu earlier lines are left out; --all shows them)",
            timeline->mark_count - shown);
    for (size_t i = timeline->mark_count - shown; i < timeline->mark_count; i++) {
        const struct mark *mark = &timeline->marks[i];
        say(report, "\n  %s  %s %s", clock_time(mark->period.from_us).text, words[mark->kind],
            mark->text ? text_terminal(mark->text).text : length_text(mark->period).text);
    }
}

void say_incidents(const struct text_report *report)
{
    size_t count;
    struct incident *incidents = incidents_of(report->profile, &count);
    const bool is_range = report->profile->timeline.range.until_us != 0;
    const size_t shown = rows_shown(count, report->options, is_range ? 2 * ROWS_USUAL : ROWS_BRIEF);
    if (shown > 0) {
        struct table table = table_start("lrrrll", "BEGAN|FOR|WAITERS|LONGEST|LOCK|HOLDER");
        for (size_t i = 0; i < shown; i++)
            add_incident(&table, &incidents[i]);
        say(report, "\n%s, worst first (times in %s):\n",
            is_range ? "Incidents" : "Recent incidents",
            text_terminal(clock_zone(incidents->period.from_us).text).text);
        say_table(report, &table, shown, count);
    }
    free(incidents);
}
