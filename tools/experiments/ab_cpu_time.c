/*
 * The kernel moves a process's time to its parent when the parent reaps it, so the sum over a
 * family only grows. A scan of /proc is not atomic, though: a child that is reaped meanwhile is
 * counted twice or not at all, and a server's backends exit just when a run ends. A scan is
 * therefore trusted only if the next one finds the same family.
 */
#include "tools/experiments/ab_cpu_time.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profile/folder.h"
#include "profile/server.h"
#include "tools/cli/memory.h"
#include "tools/cli/units.h"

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

static FILE *open_process_file(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    return fopen(path, "re");
}

static bool read_process(pid_t pid, struct process *process)
{
    char text[1024] = "";
    FILE *file = open_process_file(pid, "stat");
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

static struct process_list list_processes(void)
{
    struct process_list list = {0};
    DIR *folder = opendir("/proc");
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        uint64_t pid = 0;
        struct process process;
        if (parse_count(entry->d_name, &pid) && read_process((pid_t)pid, &process)) {
            list.items = grow(list.items, list.count, sizeof process);
            list.items[list.count++] = process;
        }
    }
    if (folder)
        closedir(folder);
    if (list.items)
        qsort(list.items, list.count, sizeof *list.items, compare_pids);
    return list;
}

static struct process *find_process(const struct process_list *list, pid_t pid)
{
    if (!list->items)
        return NULL;
    return bsearch(&(struct process){.pid = pid}, list->items, list->count, sizeof *list->items,
                   compare_pids);
}

static bool parent_is_chosen(const struct process_list *list, const struct process *process)
{
    const struct process *parent = find_process(list, process->parent);
    return parent && parent->chosen;
}

/* By inode and file name: the folder's path differs inside a container. */
static bool maps_segment(pid_t pid, const char *inode, const char *name)
{
    FILE *file = open_process_file(pid, "maps");
    char *line = NULL;
    size_t size = 0;
    bool found = false;
    while (file && !found && getline(&line, &size, file) > 0)
        found = strstr(line, inode) && strstr(line, name);
    free(line);
    if (file)
        fclose(file);
    return found;
}

struct ancestors ancestors_find(int segment)
{
    struct ancestors ancestors = {0};
    struct summary summary;
    /* Its processes load the library one by one, and the server that starts them may never do so.
     */
    if (segment_read_summary(segment, &summary) && (summary.flags & HEADER_JOINED)) {
        if (server_is_alive(segment, &summary)) {
            ancestors.pids = allocate(1, sizeof *ancestors.pids);
            ancestors.pids[ancestors.count++] = summary.pid;
        }
        return ancestors;
    }
    struct stat status;
    char link[64];
    char file[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", segment);
    if (fstat(segment, &status) != 0 || readlink(link, file, sizeof file - 1) < 0)
        return ancestors;
    char inode[32];
    snprintf(inode, sizeof inode, " %ju ", (uintmax_t)status.st_ino);

    struct process_list list = list_processes();
    for (size_t i = 0; i < list.count; i++)
        list.items[i].chosen = maps_segment(list.items[i].pid, inode, basename(file));
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i].chosen && !parent_is_chosen(&list, &list.items[i])) {
            ancestors.pids = grow(ancestors.pids, ancestors.count, sizeof *ancestors.pids);
            ancestors.pids[ancestors.count++] = list.items[i].pid;
        }
    }
    free(list.items);
    return ancestors;
}

static struct family_sum sum_family(const struct ancestors *ancestors)
{
    struct family_sum sum = {0};
    struct process_list list = list_processes();
    for (size_t i = 0; i < ancestors->count; i++) {
        struct process *ancestor = find_process(&list, ancestors->pids[i]);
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

double ancestors_cpu_ns(const struct ancestors *ancestors)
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
