/*
 * The kernel moves a process's time to its parent when the parent reaps it, so the sum over a
 * family only grows. A scan of /proc is not atomic, though: a child that is reaped meanwhile is
 * counted twice or not at all, and a server's backends exit just when a run ends. A scan is
 * therefore trusted only if the next one finds the same family.
 */
#include "tools/experiments/ab_cpu_time.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "profile/folder.h"
#include "profile/server.h"
#include "tools/cli/memory.h"
#include "tools/proc/family.h"

enum {
    SCANS_MAX = 50,
    /* Fields of /proc/PID/stat, numbered as in proc(5). */
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_USER_TIME = 14,
    FIELD_SYSTEM_TIME = 15,
    FIELD_REAPED_USER_TIME = 16,
    FIELD_REAPED_SYSTEM_TIME = 17
};

struct process {
    pid_t pid;
    pid_t parent;
    uint64_t own_ticks;
    uint64_t reaped_ticks;
    bool chosen;
};

struct process_list {
    struct process *items;
    size_t count;
};

struct family_sum {
    size_t ancestors_found;
    uint64_t pids;
    uint64_t own_ticks;
    uint64_t reaped_ticks;
};

static bool read_process(pid_t pid, struct process *process)
{
    char text[1024] = "";
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    /* The name before the state may hold any character. */
    char *rest = strrchr(text, ')');
    if (!rest || strlen(rest) < sizeof ") S")
        return false;
    rest += strlen(") S");
    uint64_t fields[FIELD_REAPED_SYSTEM_TIME + 1];
    for (size_t field = FIELD_STATE + 1; field < COUNT_OF(fields); field++)
        fields[field] = strtoull(rest, &rest, 10);
    *process = (struct process){.pid = pid,
                                .parent = (pid_t)fields[FIELD_PARENT],
                                .own_ticks = fields[FIELD_USER_TIME] + fields[FIELD_SYSTEM_TIME],
                                .reaped_ticks = fields[FIELD_REAPED_USER_TIME] +
                                                fields[FIELD_REAPED_SYSTEM_TIME]};
    return true;
}

static int compare_pids(const void *left, const void *right)
{
    return ((const struct process *)left)->pid - ((const struct process *)right)->pid;
}

/* In the order of their pids. */
static struct process_list list_processes(void)
{
    struct ids all = all_processes();
    struct process_list list = {allocate(all.count, sizeof *list.items), 0};
    for (size_t i = 0; i < all.count; i++)
        list.count += read_process(all.items[i], &list.items[list.count]);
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
    const struct process *parent = find_process(list, process->parent);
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
            sum.own_ticks += list.items[i].own_ticks;
            sum.reaped_ticks += list.items[i].reaped_ticks;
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
        if (next.pids == sum.pids && next.reaped_ticks == sum.reaped_ticks)
            return (double)(sum.own_ticks + sum.reaped_ticks) * 1e9 / (double)sysconf(_SC_CLK_TCK);
        sum = next;
    }
    return NAN;
}
