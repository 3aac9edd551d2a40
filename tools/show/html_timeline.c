/* Waiting over time: a bar for each slice of the period that the recent long waits cover. */
#include <math.h>
#include <stdlib.h>

#include "tools/show/html_page.h"
#include "tools/show/values.h"

enum {
    SLICES = 120,
    SLICES_PER_TICK = 20,
    STALLS_LISTED = 5
};

struct timeline {
    uint64_t from_us;
    double slice_us;
    double waiting[SLICES]; /* how many threads, on average */
    const struct profile_stall *longest[SLICES];
    double most;
};

static bool is_shown(const struct profile_stall *stall)
{
    return stall->wait.class == CLASS_CONTENTION;
}

/* From the first stall that is left to the end of the profile. False if there is none. */
static bool find_period(const struct profile *profile, struct timeline *timeline)
{
    uint64_t started_us = profile->started_unix_ns / NS_PER_MS * (NS_PER_MS / NS_PER_US);
    uint64_t from_us = UINT64_MAX;
    uint64_t until_us =
        profile->duration_ns == UNMEASURED ? 0 : started_us + profile->duration_ns / NS_PER_US;
    for (size_t i = 0; i < profile->stall_count; i++) {
        const struct profile_stall *stall = &profile->stalls[i];
        if (is_shown(stall) && stall->started_unix_us < from_us)
            from_us = stall->started_unix_us;
        if (is_shown(stall) && stall_end_us(stall) > until_us)
            until_us = stall_end_us(stall);
    }
    if (from_us == UINT64_MAX)
        return false;
    if (profile->window || (profile->stalls_lost_until_us == 0 && started_us < from_us))
        from_us = started_us;
    timeline->from_us = from_us;
    timeline->slice_us = ((double)until_us - (double)from_us) / SLICES;
    return timeline->slice_us > 0;
}

static void add_stall(struct timeline *timeline, const struct profile_stall *stall)
{
    double start =
        ((double)stall->started_unix_us - (double)timeline->from_us) / timeline->slice_us;
    double end = start + (double)stall->wait.age_ns / NS_PER_US / timeline->slice_us;
    for (unsigned i = (unsigned)fmin(fmax(start, 0), SLICES); i < SLICES && i < end; i++) {
        timeline->waiting[i] += fmin(end, i + 1) - fmax(start, i);
        timeline->most = fmax(timeline->most, timeline->waiting[i]);
        if (!timeline->longest[i] || stall->wait.age_ns > timeline->longest[i]->wait.age_ns)
            timeline->longest[i] = stall;
    }
}

/* The time of day, with the day only where the period is long and milliseconds where it is short.
 */
static void write_tick(FILE *out, const struct timeline *timeline, struct unit_text time)
{
    bool days = timeline->slice_us * SLICES > 12 * 3600e6;
    if (timeline->slice_us * SLICES_PER_TICK > 2e6)
        time.text[sizeof "YYYY-MM-DD hh:mm:ss" - 1] = '\0';
    markup(out, " data-tick=\"$\"", time.text + (days ? 0 : sizeof "YYYY-MM-DD"));
}

static void write_slice(FILE *out, const struct profile *profile, const struct timeline *timeline,
                        unsigned index)
{
    const struct profile_stall *longest = timeline->longest[index];
    uint64_t at_us = timeline->from_us + (uint64_t)(index * timeline->slice_us);
    markup(out, "<i title=\"$: $ waiting", clock_time(at_us).text,
           human_number(timeline->waiting[index]).text);
    if (longest)
        markup(out, "; longest $ in $", human_time(longest->wait.age_ns).text,
               longest->wait.frame.label);
    markup(out, at_us < profile->stalls_lost_until_us ? "\" class=\"partial\"" : "\"");
    if (index % SLICES_PER_TICK == 0)
        write_tick(out, timeline, clock_time(at_us));
    if (longest && timeline->most > 0)
        (void)fprintf(out, " style=\"--v:%.4f\"", timeline->waiting[index] / timeline->most);
    markup(out, "></i>");
}

static void write_worst(FILE *out, const struct profile *profile)
{
    size_t count;
    struct profile_stall *stalls = worst_stalls(profile, &count);
    if (count > 0)
        markup(out, "<table><tr><th>Worst recent stalls<th class=\"number\">For<th>Thread"
                    "<th>Holder<th>Lock<th>Site\n");
    for (size_t i = 0; i < count && i < STALLS_LISTED; i++) {
        const struct profile_wait *wait = &stalls[i].wait;
        markup(out, "<tr><td>$<td class=\"number\">$<td>$<td>$<td><small>$</small> $<td>",
               clock_time(stalls[i].started_unix_us).text, human_time(wait->age_ns).text,
               thread_title(wait->thread, wait->thread_name).text,
               thread_title(stalls[i].holder, stalls[i].holder_name).text, wait_kind(wait),
               wait->lock);
        markup_frame(out, &wait->frame);
    }
    markup(out, count > 0 ? "</table>\n" : "");
    free(stalls);
}

void timeline_write(FILE *out, const struct profile *profile)
{
    struct timeline timeline = {0};
    if (!find_period(profile, &timeline))
        return;
    for (size_t i = 0; i < profile->stall_count; i++) {
        if (is_shown(&profile->stalls[i]))
            add_stall(&timeline, &profile->stalls[i]);
    }
    markup(out,
           "<h2>Waiting over time <small>tallest bar: $ threads</small></h2><p class=\"hint\">How "
           "many threads were in a contended wait of 1 ms or more. Times are $.$</p>"
           "<div class=\"bars timeline\">",
           human_number(timeline.most).text, clock_zone(timeline.from_us).text,
           profile->stalls_lost_until_us > timeline.from_us
               ? " In the shaded part some waits have been overwritten, so the bars are too low."
               : "");
    for (unsigned i = 0; i < SLICES; i++)
        write_slice(out, profile, &timeline, i);
    markup(out, "</div>\n");
    write_worst(out, profile);
}
