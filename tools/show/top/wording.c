/* The texts that the screen and the plain lines share. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/show/threads.h"
#include "tools/show/top/monitor.h"
#include "tools/show/values.h"
#include "tools/show/verdict.h"

const char *const column_names[COLUMN_COUNT + 1] = {"share", "wait", "waits",    "p50",
                                                    "p99",   "cpu",  "sleeps",   "spins",
                                                    "kind",  "lock", "function", "where"};

const char *monitor_heading(const struct monitor *monitor, enum column_id column)
{
    static const char *const totals[COLUMN_COUNT] = {"SHARE", "WAIT", "WAITS",    "P50",
                                                     "P99",   "CPU",  "SLEEPS",   "SPINS",
                                                     "KIND",  "LOCK", "FUNCTION", "WHERE"};
    static const char *const rates[COLUMN_COUNT] = {[COLUMN_WAIT] = "WAIT/s",
                                                    [COLUMN_WAITS] = "WAITS/s",
                                                    [COLUMN_SLEEPS] = "SLEEPS/s",
                                                    [COLUMN_SPINS] = "SPINS/s"};
    return monitor->rates && rates[column] ? rates[column] : totals[column];
}

struct safe_text monitor_title(const struct monitor *monitor)
{
    const struct profile *profile = monitor->profile;
    const char *state = profile->running ? "running" : "finished";
    struct safe_text title =
        safe_format("%s  pid %" PRId32 "  %s  backend %s", text_shortened(profile->name, 40).text,
                    profile->pid, profile->saved ? "saved" : state, profile_backends(profile));
    for (size_t i = 1; i < profile->rule_count; i++)
        title = safe_format("%s; %s", title.text, rule_text(&profile->rules[i]).text);
    return title;
}

static bool has_samples(const struct profile *profile)
{
    bool found = false;
    for (size_t i = 0; i < profile->site_count; i++)
        found |= profile->sites[i].sampled && profile->sites[i].class != CLASS_IDLE;
    return found;
}

struct safe_text monitor_summary(const struct monitor *monitor)
{
    const struct profile *profile = monitor->profile;
    const char *what =
        monitor->class == CLASS_CONTENTION ? "contended" : class_names[monitor->class];
    double waits = 0;
    double wait_ns = 0;
    for (size_t i = 0; i < monitor->row_count; i++) {
        waits += fmax(0, monitor->rows[i].numbers[COLUMN_WAITS]);
        wait_ns += monitor->rows[i].numbers[COLUMN_WAIT];
    }
    /* Samples give no count of waits. */
    if (monitor->rates && waits == 0 && has_samples(profile))
        return safe_format("Last %s: about %s of %s waiting per second",
                           human_time(profile->duration_ns).text, human_time((total_t)wait_ns).text,
                           what);
    if (monitor->rates)
        return safe_format("Last %s: %s %s waits/s, %s of waiting per second",
                           human_time(profile->duration_ns).text, human_number(waits).text, what,
                           human_time((total_t)wait_ns).text);
    bool timed = profile->duration_ns != UNMEASURED;
    return safe_format("Totals%s%s: %s %s wait%s, %s of waiting", timed ? " over " : "",
                       timed ? human_time(profile->duration_ns).text : "", human_number(waits).text,
                       what, plural(waits == 1), human_time((total_t)wait_ns).text);
}

struct safe_text monitor_warning(const struct monitor *monitor, size_t index)
{
    struct verdict verdict = profile_verdict(monitor->profile);
    if (!verdict.doubt[0])
        return profile_caveat(monitor->profile, index);
    return index == 0 ? text_terminal(verdict.doubt) : profile_caveat(monitor->profile, index - 1);
}

char *monitor_threads(const struct monitor *monitor, size_t most)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = must(open_memstream(&text, &size));
    struct thread_rows rows = threads_of(monitor->profile);
    size_t shown = rows.count < most ? rows.count : most;
    struct table table = threads_table(monitor->profile, &rows, shown, monitor->rates);
    table_finish(&table, out, "");
    if (shown < rows.count)
        (void)fprintf(out, "and %zu more\n", rows.count - shown);
    if (has_samples(monitor->profile))
        (void)fputs("Sampled waits are not listed by thread.\n", out);
    (void)fclose(out);
    free(rows.items);
    return must(text);
}

struct safe_text wait_line(const struct profile_wait *wait)
{
    char pid[16] = "?";
    if (wait->pid != 0)
        (void)snprintf(pid, sizeof pid, "%" PRId32, wait->pid);
    return safe_format("%8s  pid %s thread %" PRId32 "%s%s  %s%s%s in %s",
                       figure_time(wait->age_ns).text, pid, wait->thread,
                       wait->thread_name ? " " : "", wait->thread_name ? wait->thread_name : "",
                       wait_kind(wait), wait->lock ? " " : "", wait->lock ? wait->lock : "",
                       frame_title(&wait->frame).text);
}
