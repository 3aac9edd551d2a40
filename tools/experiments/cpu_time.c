#include "tools/experiments/cpu_time.h"

#include <math.h>
#include <time.h>

#include "profile/folder.h"
#include "profile/server.h"
#include "tools/proc/family.h"
#include "tools/proc/files.h"

enum {
    SCANS_MAX = 50,
    /* The kernel counts in ticks, so fewer than this would give a share that is mostly rounding. */
    TICKS_LEAST = 50
};

struct family_sum {
    size_t ancestors_found;
    uint64_t pids;
    uint64_t own_ns;
    uint64_t reaped_ns;
};

struct ids ancestors_find(int segment)
{
    struct ids ancestors = {0};
    struct summary summary;
    /* Its processes load the library one by one, and their server may never load it. */
    if (segment_read_summary(segment, &summary) && (summary.flags & HEADER_JOINED)) {
        if (server_is_alive(segment, &summary))
            ids_append(&ancestors, summary.pid);
        return ancestors;
    }
    struct family family = family_of(segment, 0);
    family_refresh(&family);
    for (size_t i = 0; i < family.members.count; i++) {
        struct task_status status;
        if (task_read_status(family.members.items[i], &status) &&
            !sorted_ids_have(&family.members, status.parent))
            ids_append(&ancestors, family.members.items[i]);
    }
    family_free(&family);
    return ancestors;
}

static struct family_sum sum_family(const struct ids *ancestors)
{
    struct family_sum sum = {0};
    struct family family = {.kinship = KIN_DESCENDANTS, .root = ancestors->items[0]};
    for (size_t i = 0; i < ancestors->count; i++)
        ids_append(&family.members, ancestors->items[i]);
    family_refresh(&family);
    for (size_t i = 0; i < family.members.count; i++) {
        const int32_t pid = family.members.items[i];
        struct task_stat stat;
        if (!task_read_stat(pid, 0, &stat))
            continue;
        sum.ancestors_found += sorted_ids_have(ancestors, pid);
        sum.pids += (uint64_t)pid;
        sum.own_ns += stat.cpu_ns;
        sum.reaped_ns += stat.reaped_ns;
    }
    family_free(&family);
    return sum;
}

/*
 * The kernel moves a process's time to its parent when the parent reaps it, so the sum over a
 * family only grows. A scan of /proc is not atomic, though: a child that is reaped meanwhile is
 * counted twice or not at all, and a server's backends exit just when a run ends. A scan is
 * therefore trusted only if the next one finds the same family.
 */
double ancestors_cpu_ns(const struct ids *ancestors)
{
    if (ancestors->count == 0)
        return NAN;
    struct family_sum sum = sum_family(ancestors);
    for (unsigned scan = 1; scan < SCANS_MAX && sum.ancestors_found == ancestors->count; scan++) {
        struct family_sum next = sum_family(ancestors);
        if (next.pids == sum.pids && next.reaped_ns == sum.reaped_ns)
            return (double)(sum.own_ns + sum.reaped_ns);
        sum = next;
    }
    return NAN;
}

struct busy_meter busy_start(void)
{
    struct cpu_times times = machine_cpu_times();
    /* Reading profiles between the runs is no other program's work. */
    return (struct busy_meter){times.busy_ns - (double)clock() * 1e9 / CLOCKS_PER_SEC, times.all_ns,
                               0};
}

double busy_share(const struct busy_meter *meter)
{
    struct busy_meter now = busy_start();
    double all_ns = now.all_ns - meter->all_ns;
    if (!(all_ns >= TICKS_LEAST * (double)clock_tick_ns()) || isnan(meter->own_ns))
        return NAN;
    return fmin(fmax((now.busy_ns - meter->busy_ns - meter->own_ns) / all_ns, 0), 1);
}
