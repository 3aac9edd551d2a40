#include "interpose/platform/cpus.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "backends/clock.h"
#include "backends/system.h"
#include "backends/words.h"
#include "interpose/platform/small_file.h"

static uint32_t first_cpu;

static bool read_beside(const char *folder, const char *name, char *text, size_t size)
{
    char path[PATH_MAX] = "";
    text_append(path, sizeof path, "%s/%s", folder, name);
    return small_file_read(path, text, size);
}

/* Version 2 has "QUOTA PERIOD" in one file, and version 1 has two. "max" and -1 mean none. */
static uint32_t quota_of(const char *folder, bool unified)
{
    char text[64];
    char *rest = text;
    if (!read_beside(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", text, sizeof text))
        return UINT32_MAX;
    long allowed = strtol(text, &rest, 10);
    if (allowed <= 0 || (!unified && !read_beside(folder, "cpu.cfs_period_us", text, sizeof text)))
        return UINT32_MAX;
    long period = strtol(unified ? rest : text, NULL, 10);
    if (period <= 0 || allowed / period >= INT32_MAX)
        return UINT32_MAX;
    return (uint32_t)((allowed - 1) / period + 1);
}

/* In a container the path may name folders that are not there; its root then has the limit. */
static uint32_t quota_upwards(const char *root, bool unified, struct word group)
{
    char folder[PATH_MAX] = "";
    uint32_t tightest = UINT32_MAX;
    text_append(folder, sizeof folder, "%s%s", root, unified ? "" : "/cpu");
    char *top = folder + strlen(folder);
    if (group.length > 1)
        text_append(folder, sizeof folder, "%.*s", (int)group.length, group.start);
    for (;;) {
        uint32_t found = quota_of(folder, unified);
        tightest = found < tightest ? found : tightest;
        char *slash = strrchr(top, '/');
        if (!slash)
            return tightest;
        *slash = '\0';
    }
}

uint32_t cpus_quota(const char *root, const char *memberships)
{
    uint32_t tightest = UINT32_MAX;
    for (struct word lines = word_of(memberships); lines.length > 0;) {
        struct word group = word_cut(&lines, "\n");
        (void)word_cut(&group, ":");
        struct word controllers = word_cut(&group, ":");
        const bool unified = controllers.length == 0;
        bool limits_cpu = unified;
        while (controllers.length > 0)
            limits_cpu |= word_is(word_cut(&controllers, ","), "cpu");
        uint32_t found = limits_cpu ? quota_upwards(root, unified, group) : UINT32_MAX;
        tightest = found < tightest ? found : tightest;
    }
    return tightest;
}

/* From /proc rather than by system call, because a seccomp filter may be in force. */
static uint32_t count_allowed(const char *status)
{
    static const char label[] = "\nCpus_allowed:\t";
    const char *digit = strstr(status, label);
    uint32_t count = 0;
    for (digit = digit ? digit + strlen(label) : "\n"; *digit && *digit != '\n'; digit++) {
        if (*digit != ',')
            count += (uint32_t)__builtin_popcount(
                (unsigned)(*digit >= 'a' ? *digit - 'a' + 10 : *digit - '0'));
    }
    return count;
}

void cpus_start(const char *status)
{
    char memberships[2048];
    const uint32_t allowed = count_allowed(status);
    const uint32_t quota = small_file_read("/proc/self/cgroup", memberships, sizeof memberships)
                               ? cpus_quota("/sys/fs/cgroup", memberships)
                               : UINT32_MAX;
    if (allowed > 0)
        system_state.cpus = allowed < quota ? allowed : quota;
    char source[32];
    if (small_file_read(CLOCK_SOURCE_FILE, source, sizeof source))
        clock_start(source);
    if (allowed == 1) {
        first_cpu = system_cpu();
        RELAXED_STORE(&system_state.one_cpu, true);
    }
}

void cpus_notice(void)
{
    if (RELAXED_LOAD(&system_state.one_cpu) && system_cpu() != first_cpu)
        RELAXED_STORE(&system_state.one_cpu, false);
}
