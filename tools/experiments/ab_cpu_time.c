/*
 * The kernel moves a process's time to its parent when the parent reaps it, so the sum over a
 * family only grows. A scan of /proc is not atomic, though: a child that is reaped meanwhile is
 * counted twice or not at all, and a server's backends exit just when a run ends. A scan is
 * therefore trusted only if the next one finds the same family.
 */
#include "tools/experiments/ab_cpu_time.h"

#include <math.h>
#include <stdlib.h>

#include "profile/folder.h"
#include "profile/server.h"
#include "tools/cli/memory.h"
#include "tools/proc/family.h"

enum {
    SCANS_MAX = 50
};

struct process {
    pid_t pid;
    struct task_stat stat;
    bool chosen;
};

struct process_list {
    struct process *items;
    size_t count;
};

struct family_sum {
    size_t ancestors_found;
    uint64_t pids;
    uint64_t own_ns;
    uint64_t reaped_ns;
};

static int compare_pids(const void *left, const void *right)
{
    return ((const struct process *)left)->pid - ((const struct process *)right)->pid;
}

/* In the order of their pids. */
static struct process_list list_processes(void)
{
    struct ids all = all_processes();
    struct process_list list = {allocate(all.count, sizeof *list.items), 0};
    for (size_t i = 0; i < all.count; i++) {
        list.items[list.count].pid = all.items[i];
        list.count += task_read_stat(all.items[i], 0, &list.items[list.count].stat);
    }
    free(all.items);
    return list;
}

static struct process *find_process(const struct process_list *list, pid_t pid)
{
    return bsearch(&(struct process){.pid = pid}, list->items, list->count, sizeof *list->items,
                   compare_pids);
}

static bool parent_is_chosen(const struct process_list *list, const struct process *process)
{
    const struct process *parent = find_process(list, process->stat.parent);
    return parent && parent->chosen;
}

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
    struct process_list list = list_processes();
    for (size_t i = 0; i < ancestors->count; i++) {
        struct process *ancestor = find_process(&list, ancestors->items[i]);
        if (ancestor) {
            ancestor->chosen = true;
            sum.ancestors_found++;
        }
    }
    /* Pids wrap around, so a child can come before its parent. */
    for (bool grown = true; grown;) {
        grown = false;
        for (size_t i = 0; i < list.count; i++) {
            if (!list.items[i].chosen && parent_is_chosen(&list, &list.items[i]))
                grown = list.items[i].chosen = true;
        }
    }
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i].chosen) {
            sum.pids += (uint64_t)list.items[i].pid;
            sum.own_ns += list.items[i].stat.cpu_ns;
            sum.reaped_ns += list.items[i].stat.reaped_ns;
        }
    }
    free(list.items);
    return sum;
}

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
