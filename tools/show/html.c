/* One page that needs no other file: a summary, flame graphs, and the sites with histograms. */
#include <inttypes.h>
#include <time.h>

#include "tools/cli/units.h"
#include "tools/show/blame.h"
#include "tools/show/blockers.h"
#include "tools/show/explanations.h"
#include "tools/show/formats.h"
#include "tools/show/html_page.h"
#include "tools/show/html_report.h"
#include "tools/show/postgres.h"
#include "tools/show/values.h"
#include "tools/show/verdict.h"

enum {
    SITES_DEFAULT = 100,
    ONGOING_DEFAULT = 5 /* they stand above the flame graph, and must not push it out of sight */
};

static void write_heading(FILE *out, const struct profile *profile)
{
    char date[64] = "";
    struct tm parts;
    time_t started = (time_t)(profile->started_unix_ns / NS_PER_SECOND);
    if (localtime_r(&started, &parts))
        (void)strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S %Z", &parts);
    markup(out, "<p class=\"facts\"><span>program <b>$</b></span>", profile->program);
    (void)fprintf(out, "<span>pid <b>%" PRId32 "</b></span><span>CPUs <b>%" PRIu32 "</b></span>",
                  profile->pid, profile->cpus);
    markup(out, "<span>backend <b>$</b></span>", profile_backends(profile));
    for (size_t i = 1; i < profile->rule_count; i++)
        markup(out, "<span>rule <b>$</b></span>", rule_text(&profile->rules[i]).text);
    if (profile->timeline.range.until_us)
        markup(out, "<span>from <b>$</b></span></p>\n", date);
    else
        markup(out, "<span>$ <b>$</b></span><span><b>$</b></span></p>\n",
               profile->window ? "window from" : "started", date,
               profile->saved     ? "saved"
               : profile->running ? "running"
                                  : "finished");
    for (size_t i = 0; profile_caveat(profile, i).text[0]; i++)
        markup(out, "<p class=\"warning\">$</p>\n", profile_caveat(profile, i).text);
}

static void write_totals(FILE *out, const struct profile *profile)
{
    static const char tile[] = "<div><b>$</b>$</div>";
    const struct verdict verdict = profile_verdict(profile);
    if (verdict.doubt_leads)
        markup(out, "<p class=\"warning\">$</p>\n", verdict.doubt);
    markup(out, "<div class=\"tiles\">");
    markup(out, tile, human_time(profile->wait_ns).text, "spent waiting for locks");
    markup(out, tile, human_count(profile->waits).text, "contended waits");
    if (profile->duration_ns != UNMEASURED && profile->duration_ns > 0) {
        markup(out, tile, human_time(profile->duration_ns).text, "observed");
        markup(out, tile,
               human_number((double)profile->wait_ns / (double)profile->duration_ns).text,
               "threads waiting, on average");
    }
    struct class_total unknown = profile_class(profile, CLASS_UNKNOWN);
    if (unknown.count > 0)
        markup(out, tile, human_time(unknown.wait_ns).text, "more in unknown waits");
    markup(out, "</div>\n");
    if (verdict.text[0] || verdict.doubt[0])
        markup(out, "<p>$ $</p>\n", verdict.text, verdict.doubt_leads ? "" : verdict.doubt);
}

static void write_ongoing(FILE *out, const struct profile *profile,
                          const struct format_options *options)
{
    size_t count = profile_contending(profile);
    /* At the end of any range of a busy program, some brief wait goes on. */
    if (count == 0 ||
        (profile->timeline.range.until_us && profile->ongoing[0].age_ns < NS_PER_SECOND))
        return;
    markup(out,
           "<h2>$ <small>$ thread$$</small></h2>\n"
           "<table><tr><th>Site<th>Lock<th class=\"number\">For<th class=\"number\">Pid"
           "<th class=\"number\">Thread\n",
           ongoing_title(profile, count), human_count(count).text, plural(count),
           profile->running ? ", oldest first" : "");
    for (size_t i = 0; i < rows_shown(count, options, ONGOING_DEFAULT); i++) {
        const struct profile_wait *wait = &profile->ongoing[i];
        char pid[16] = "-";
        if (wait->pid != 0)
            (void)snprintf(pid, sizeof pid, "%" PRId32, wait->pid);
        markup(out, "<tr><td>");
        markup_frame(out, &wait->frame);
        markup(out, "<td><small>$</small> $<td class=\"number\">$<td class=\"number\">$",
               wait_kind(wait), wait->lock, figure_time(wait->age_ns).text, pid);
        (void)fprintf(out, "<td class=\"number\">%" PRId32 "\n", wait->thread);
    }
    markup(out, "</table>\n");
}

static void write_holders(FILE *out, const struct profile *profile, size_t most)
{
    size_t count;
    if (blamed_lock_count(profile) == 0)
        return;
    struct blame_row *rows = blame_rows(profile, most, most, &count);
    flame_write(
        out, profile, VIEW_HOLDERS,
        "<h2>Who is to blame</h2><p class=\"hint\">Each lock's waiting, under the code that "
        "held it meanwhile. Stacks show where that code unlocked.</p>");
    markup(out, "<table><tr><th>Lock and holders<th class=\"number\">Share"
                "<th class=\"number\">Others waited<th class=\"number\">Holds\n");
    for (const struct blame_row *row = rows; row < rows + count; row++) {
        static const char *const indents[] = {"", "\u2003", "\u2003\u2003"};
        markup(out, row->level == BLAME_LOCK ? "<tr><th>$" : "<tr><td>$", indents[row->level]);
        if (row->holder)
            markup_frame(out, &row->holder->frame);
        else
            markup(out, "$", row->label);
        markup(out, "<td class=\"number\">$<td class=\"number\">$$<td class=\"number\">$\n",
               row->level == BLAME_LOCK
                   ? ""
                   : human_share((double)row->ns, (double)row->lock->wait_ns).text,
               estimate_mark(row->holder && row->holder->estimated), human_time(row->ns).text,
               row->holder ? human_count(row->holder->blames).text : "");
    }
    markup(out, "</table>\n<p class=\"hint\">$ $</p>\n", BLAME_NOTE,
           heavyweight_note(profile, " ").text);
    free(rows);
}

static void write_sites(FILE *out, const struct profile *profile, size_t most)
{
    size_t contended = profile->contended_count;
    size_t idle = contended;
    while (idle < profile->site_count && !site_waited(&profile->sites[idle]))
        idle++;
    if (contended > 0) {
        markup(out,
               "<h2>Sites</h2><p class=\"hint\">Worst first. Click one for its histograms. "
               "Percentiles are within 15%; a dash means not measured, and ~ an estimate.</p>\n");
        sites_write(out, profile, profile->sites, contended, most, profile->wait_ns);
    }
    write_holders(out, profile, most);
    if (profile->full && idle > contended)
        holds_write(out, profile, contended, idle, most);
    for (enum wait_class class = CLASS_UNKNOWN; class < CLASS_COUNT; class ++) {
        struct class_total total = profile_class(profile, class);
        if (total.count == 0)
            continue;
        markup(out, "<h2>$ waits</h2><p class=\"hint\">$ None of this is counted above.</p>\n",
               class == CLASS_IDLE ? "Idle" : "Unknown",
               class == CLASS_IDLE ? "These threads had nothing to do."
                                   : "These may be contention or idleness.");
        sites_write(out, profile, total.sites, total.count, most, 0);
    }
}

static void write_notes(FILE *out, const struct profile_note *notes, size_t count)
{
    for (const struct profile_note *note = notes; note < notes + count; note++)
        if (note->state != NOTE_UNUSED)
            markup(out, "<tr><td>$<td>$<td>$\n", note->name, note->state == NOTE_ON ? "on" : "off",
                   note->reason);
}

static void write_setup(FILE *out, const struct profile *profile)
{
    markup(out, "<details class=\"setup\"><summary>Hooks, counters and symbols</summary><table>\n");
    write_notes(out, profile->hooks, profile->hook_count);
    write_notes(out, profile->counters, COUNTERS_MAX);
    for (size_t i = 0; i < profile->module_count; i++)
        if (profile->modules[i].problem)
            markup(out, "<tr><td>$<td>no names<td>$\n", profile->modules[i].path,
                   profile->modules[i].problem);
    markup(out, "</table></details>\n");
}

void report_write(FILE *out, const struct profile *profile, const struct format_options *options,
                  const struct chart_source *source)
{
    size_t most = options->top ? options->top : SITES_DEFAULT;
    struct profile *grouped = profile_regroup(profile, GROUP_BY_CALL_SITE);
    write_heading(out, profile);
    write_totals(out, profile);
    timeline_write(out, profile, source);
    write_ongoing(out, profile, options);
    explanations_write_html(out, profile);
    blockers_write_html(out, profile, options);
    postgres_write_html(out, profile, options);
    flame_write(out, profile, VIEW_WAITERS,
                profile->stacks_used
                    ? "<h2>Who waits</h2><p class=\"hint\">Width is time spent waiting, shared out "
                      "by sampled stacks. Callers are above, and the lock is at the bottom.</p>"
                    : "<h2>Who waits</h2><p class=\"hint\">Width is time spent waiting. "
                      "SPINSHIM_STACKS=on adds the callers.</p>");
    write_sites(out, grouped, most);
    write_setup(out, profile);
    profile_free(grouped);
}

bool html_write(FILE *out, const struct profile *profile, const struct format_options *options)
{
    page_begin(out, profile->name);
    report_write(out, profile, options,
                 &(struct chart_source){options->history, profile->timeline.range, CHART_BY_LOCK});
    page_end(out);
    return true;
}
