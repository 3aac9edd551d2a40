#include "tools/show/top/monitor.h"

#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/show/values.h"

static double measured(total_t value, double seconds)
{
    return value == UNMEASURED ? -1 : (double)value / seconds;
}

static struct row row_for(const struct monitor *monitor, const struct profile_site *site)
{
    const struct profile *profile = monitor->profile;
    double seconds = monitor->rates ? (double)profile->duration_ns / (double)NS_PER_SECOND : 1;
    total_t wait_ns = site_wait_ns(site);
    bool has_share = site->class == CLASS_CONTENTION && profile->wait_ns > 0;
    return (struct row){
        site,
        {[COLUMN_SHARE] = has_share ? (double)wait_ns / (double)profile->wait_ns : -1,
         [COLUMN_WAIT] = measured(wait_ns, seconds),
         [COLUMN_WAITS] = measured(site_waits(site), seconds),
         [COLUMN_P50] = measured(site_percentile(site, P50), 1),
         [COLUMN_P99] = measured(site_percentile(site, P99), 1),
         [COLUMN_CPU] = site_cpu_share(profile, site),
         [COLUMN_SLEEPS] = measured(site_figure(profile, site, FIGURE_SLEEPS), seconds),
         [COLUMN_SPINS] = measured(site_figure(profile, site, FIGURE_SPINS), seconds)}};
}

struct safe_text row_cell(const struct row *row, enum column_id column)
{
    const struct profile_site *site = row->site;
    if (column < COLUMN_FIRST_TEXT && row->numbers[column] < 0)
        return text_terminal("-");
    switch (column) {
    case COLUMN_SHARE:
    case COLUMN_CPU:
        return text_terminal(human_share(row->numbers[column], 1).text);
    case COLUMN_WAIT:
    case COLUMN_P50:
    case COLUMN_P99:
        return text_terminal(human_time((total_t)row->numbers[column]).text);
    case COLUMN_KIND:
        return text_terminal(site_kind(site));
    case COLUMN_LOCK:
        return lock_title(site);
    case COLUMN_FUNCTION:
        return safe_format("%s%s", estimate_mark(site_is_estimate(site)), site->frame.label);
    case COLUMN_WHERE:
        return text_terminal(frame_location(&site->frame).text);
    default:
        return text_terminal(human_number(row->numbers[column]).text);
    }
}

/* Numbers go from the largest, and texts from A. Ties keep the profile's order. */
static int compare_rows(const void *first, const void *second, void *context)
{
    const struct row *one = first;
    const struct row *other = second;
    const struct monitor *monitor = context;
    enum column_id column = monitor->sort;
    int order = 0;
    if (column >= COLUMN_FIRST_TEXT)
        order = strverscmp(row_cell(one, column).text, row_cell(other, column).text);
    else if (one->numbers[column] != other->numbers[column])
        order = one->numbers[column] > other->numbers[column] ? -1 : 1;
    if (order == 0)
        return (one->site > other->site) - (one->site < other->site);
    return monitor->reversed ? -order : order;
}

static struct profile *read_profile(struct monitor *monitor, char error[ERROR_MAX])
{
    if (monitor->target.saved)
        return target_profile(&monitor->target, 0, error);
    struct profile *profile = observer_profile(monitor->observer, !monitor->totals);
    if (profile->window && (!profile->running || profile->duration_ns == 0)) {
        profile_free(profile);
        profile = observer_profile(monitor->observer, false);
    }
    monitor->rates = profile->window;
    return profile;
}

bool monitor_arrange(struct monitor *monitor, char error[ERROR_MAX])
{
    struct profile *read = read_profile(monitor, error);
    if (!read)
        return false;
    choice_warn(read, monitor->target.choice);
    profile_free(monitor->profile);
    struct profile *profile = monitor->profile =
        profile_regroup(read, monitor->by_lock ? GROUP_BY_LOCK_NAME : GROUP_BY_CALL_SITE);
    profile_free(read);

    free(monitor->rows);
    monitor->rows = allocate(profile->site_count, sizeof *monitor->rows);
    monitor->row_count = 0;
    for (size_t i = 0; i < profile->site_count; i++)
        if (site_waited(&profile->sites[i]) && profile->sites[i].class == monitor->class)
            monitor->rows[monitor->row_count++] = row_for(monitor, &profile->sites[i]);
    qsort_r(monitor->rows, monitor->row_count, sizeof *monitor->rows, compare_rows, monitor);
    return true;
}

bool monitor_refresh(struct monitor *monitor, char error[ERROR_MAX])
{
    if (monitor->observer && !observer_mark(monitor->observer, error))
        return false;
    return monitor_arrange(monitor, error);
}

const struct profile_wait *monitor_ongoing(const struct monitor *monitor, size_t *count)
{
    return profile_ongoing(monitor->profile, monitor->class, count);
}

void monitor_free(struct monitor *monitor)
{
    free(monitor->rows);
    profile_free(monitor->profile);
    observer_free(monitor->observer);
    target_close(&monitor->target);
}
