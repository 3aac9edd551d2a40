/* The report for people: what went wrong, what is stuck, what waited most, and then the detail. */
#include "tools/cli/order.h"
#include "tools/show/blockers.h"
#include "tools/show/explanations.h"
#include "tools/show/postgres.h"
#include "tools/show/text_parts.h"
#include "tools/show/verdict.h"

static void say_caveats(const struct text_report *report)
{
    size_t count = 0;
    for (; profile_caveat(report->profile, count).text[0]; count++)
        say(report, "WARNING: %s\n", profile_caveat(report->profile, count).text);
    if (count > 0)
        say(report, "\n");
}

static void say_heading(const struct text_report *report)
{
    const struct profile *profile = report->profile;
    const char *state = profile->running ? "running for" : "finished after";
    if (profile->saved && profile->running)
        state = "saved after";
    say(report, "Profile %s: %s, pid %d", text_terminal(profile->name).text,
        text_terminal(profile->program).text, profile->pid);
    if (profile->merged > 1)
        say(report, " and %u other program%s", profile->merged - 1, plural(profile->merged - 1));
    if (profile->timeline.range.until_us)
        say(report, ", recorded for %s", human_time(profile->duration_ns).text);
    else if (profile->duration_ns == UNMEASURED)
        say(report, ", finished");
    else
        say(report, ", %s %s", profile->window ? "a window of" : state,
            human_time(profile->duration_ns).text);
    if (profile->cpus)
        say(report, ", %u CPU%s", profile->cpus, plural(profile->cpus));
    say_range(report);
    say(report, "\nBackend: %s", text_terminal(profile_backends(profile)).text);
    for (size_t i = 1; i < profile->rule_count; i++)
        say(report, "; %s", text_terminal(rule_text(&profile->rules[i]).text).text);
    say(report, "\n\n");
}

static void say_doubt_first(const struct text_report *report, const char *doubt)
{
    say(report, "%s\n", doubt);
    say_class(report, CLASS_UNKNOWN);
    say_stacks(report, profile_class(report->profile, CLASS_UNKNOWN).sites, STACK_WAITER, 1);
    say(report, "  To settle it, name the site in SPINSHIM_CONTENTION or SPINSHIM_IDLE.\n");
}

static void say_totals(const struct text_report *report)
{
    const struct profile *profile = report->profile;
    struct verdict verdict = profile_verdict(profile);
    if (verdict.text[0])
        say(report, "%s\n", verdict.text);
    if (verdict.doubt_leads)
        say_doubt_first(report, verdict.doubt);
    if (!verdict.text[0]) {
        say(report, "%s", verdict.doubt_leads ? "\n" : "");
        if (profile->waits > 0)
            say(report, "%s contended wait%s", human_count(profile->waits).text,
                plural(profile->waits));
        else
            say(report, "Contended waits");
        say(report, " took %s in all", human_time(profile->wait_ns).text);
        if (profile->duration_ns != UNMEASURED && profile->duration_ns > 0) {
            double waiting = (double)profile->wait_ns / (double)profile->duration_ns;
            if (waiting >= 1)
                say(report, ": on average %.1f threads were waiting", waiting);
            else
                say(report, ", which is %s of one thread's time", human_share(waiting, 1).text);
        }
        say(report, ".\n");
    }
    if (verdict.doubt[0] && !verdict.doubt_leads)
        say(report, "%s\n", verdict.doubt);
}

static void say_sites(const struct text_report *report)
{
    const struct profile *profile = report->profile;
    size_t shown = rows_shown(profile->contended_count, report->options, ROWS_USUAL);
    if (shown == 0)
        return;
    struct table table =
        table_start("rrrrrrrlll", "#|SHARE|WAITED|WAITS|P50|P99|MAX|KIND|LOCK|SITE");
    bool lacks_longest = false;
    for (size_t i = 0; i < shown; i++) {
        const struct profile_site *site = &profile->sites[i];
        const char *mark = estimate_mark(site_is_estimate(site));
        total_t waited = site_wait_ns(site);
        table_cell(&table, "%zu", i + 1);
        table_cell(&table, "%s%s", mark,
                   human_share((double)waited, (double)profile->wait_ns).text);
        table_cell(&table, "%s%s", mark, human_time(waited).text);
        table_cell(&table, "%s", waits_text(site).text);
        table_cell(&table, "%s", figure_time(site_percentile(site, P50)).text);
        table_cell(&table, "%s", figure_time(site_percentile(site, P99)).text);
        table_cell(&table, "%s", figure_time(site_longest_ns(profile, site)).text);
        table_site_cells(&table, site);
        lacks_longest |= site->waits > 0 && !site_is_estimate(site) &&
                         site_longest_ns(profile, site) == UNMEASURED;
    }
    say(report, "\n");
    say_table(report, &table, shown, profile->contended_count);
    if (profile->window && lacks_longest)
        say(report, "  MAX is - where the site's longest wait came before this window.\n");
}

static bool has_nameless_site(const struct profile *profile, const char *module)
{
    for (size_t at = 0; at < profile->site_count; at++) {
        const struct profile_site *site = &profile->sites[at];
        if (site->class != CLASS_IDLE && !site->frame.function &&
            order_texts(site->frame.module, module) == 0)
            return true;
    }
    return false;
}

static void say_missing_names(const struct text_report *report)
{
    const struct profile *profile = report->profile;
    for (size_t i = 0; i < profile->module_count; i++) {
        const struct profile_module *module = &profile->modules[i];
        const struct safe_text path = text_terminal(module->path);
        if (module->problem)
            say(report, "No names from %s: %s.\n", path.text, text_terminal(module->problem).text);
        else if (has_nameless_site(profile, module->path))
            say(report,
                "Sites in %s have no symbol. Install its debug symbols, for build id %s: the "
                "-dbgsym or -debuginfo form of its package. Or set DEBUGINFOD_URLS.\n",
                path.text, text_terminal(module->build_id ? module->build_id : "(none)").text);
    }
}

static void say_site_notes(const struct text_report *report)
{
    const struct profile *profile = report->profile;
    bool estimated = false;
    bool sampled = false;
    bool wrapper = false;
    for (size_t i = 0; i < profile->site_count; i++) {
        estimated |= profile->sites[i].estimated;
        sampled |= profile->sites[i].sampled;
    }
    for (size_t i = 0; i < rows_shown(profile->contended_count, report->options, ROWS_USUAL); i++)
        wrapper |= profile->sites[i].frame.wrapper;
    if (estimated)
        say(report, "~ is an estimate: callers share a lock wrapper, and sampled stacks divide its "
                    "figures.\n");
    if (sampled)
        say(report,
            "~ is an estimate: no hook saw these waits, so they were sampled from outside.\n");
    if (wrapper && !profile->stacks_used)
        say(report, "Some sites are lock wrappers. SPINSHIM_STACKS=on, or 'spinshim set TARGET "
                    "--stacks on', finds their callers.\n");
}

/* Neighbours with one reason share a line. Without waits, only a real failure is worth a word. */
static void say_missing_counters(const struct text_report *report)
{
    const struct profile_note *counters = report->profile->counters;
    for (size_t first = 0, end = 0; first < COUNTERS_MAX; first = end) {
        const struct profile_note *note = &counters[first];
        bool shown = note->state == NOTE_FAILED ||
                     (note->state == NOTE_NOT_DUE && report->profile->waits > 0);
        for (; end < COUNTERS_MAX && counters[end].state == note->state &&
               counters[end].reason == note->reason;
             end++) {
            if (shown)
                say(report, "%s%s",
                    end > first ? ", " : "Perf: ", text_terminal(counters[end].name).text);
        }
        if (shown)
            say(report, " unavailable: %s\n",
                text_terminal(note->reason ? note->reason : "not asked for").text);
    }
}

static void say_notes(const struct text_report *report)
{
    const struct profile *profile = report->profile;
    size_t attached = 0;
    say(report, "\n");
    say_site_notes(report);
    say_missing_names(report);
    if (profile->dropped_stacks > 0 || profile->dropped_acquisitions > 0)
        say(report, "Dropped for lack of room: %s stack samples and %s acquisitions.\n",
            human_count(profile->dropped_stacks).text,
            human_count(profile->dropped_acquisitions).text);
    say_missing_counters(report);
    for (size_t i = 0; i < profile->hook_count; i++) {
        if (profile->hooks[i].state == NOTE_ON)
            say(report, "%s%s",
                attached++ ? ", " : "Attached: ", text_terminal(profile->hooks[i].name).text);
    }
    say(report, "%s\n", attached ? "" : "Nothing is attached.");
}

static void say_everything(const struct text_report *report,
                           const struct postgres_findings *findings)
{
    const struct format_options *options = report->options;
    if (report->profile->timeline.range.until_us)
        say_incidents(report);
    say_sites(report);
    say_ongoing(report);
    if (!profile_verdict(report->profile).doubt_leads)
        say_class(report, CLASS_UNKNOWN);
    say_lwlocks(report);
    say_holders(report);
    explanations_write_text(report->out, report->profile);
    say_postgres(report, findings);
    say_threads(report);
    if (!report->profile->timeline.range.until_us)
        say_incidents(report);
    say_holds(report);
    size_t listed = rows_shown(report->profile->contended_count, options, ROWS_USUAL);
    for (size_t i = 0; i < listed && (i < SITES_DETAILED || (options && options->top)); i++)
        say_site_details(report, i);
    say_class(report, CLASS_IDLE);
    say_notes(report);
}

bool text_write(FILE *out, const struct profile *profile, const struct format_options *options)
{
    struct profile *by_site = profile_regroup(profile, GROUP_BY_CALL_SITE);
    struct text_report report = {out, by_site, options};
    say_caveats(&report);
    say_heading(&report);
    say_totals(&report);
    struct postgres_findings *findings = postgres_find(profile);
    say_blockers(&report);
    say_advice(&report, findings);
    if (options && options->by != BY_SITE)
        say_postgres(&report, findings);
    else
        say_everything(&report, findings);
    postgres_findings_free(findings);
    profile_free(by_site);
    return true;
}
