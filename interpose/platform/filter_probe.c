#include "interpose/platform/filter_probe.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "backends/system.h"
#include "interpose/platform/apart.h"
#include "interpose/platform/small_file.h"

enum {
    /* In /proc/PID/stat, counted from the end of the name: the page faults of reaped children. */
    CHILDREN_FAULTS_FIELD = 9,
    CHILD_STACK = 65536
};

struct trial {
    long number;
    long arguments[5];
};

/* What start-up calls without asking, beyond the loader's calls. A refusal does no harm. */
static const long needed[] = {SYS_futex,      SYS_getpid, SYS_geteuid,    SYS_flock,
                              SYS_ftruncate,  SYS_fchmod, SYS_getdents64, SYS_unlinkat,
                              SYS_readlinkat, SYS_kill,   SYS_lseek,      SYS_mremap};

/*
 * Every call that the library asks system_allows() about. A filter sees only numbers, so operations
 * are the real ones, and pointers are NULL so that nothing happens. The likeliest to kill is last.
 */
static const struct trial trials[] = {
    {SYS_sched_yield, {0}},
    {SYS_clock_gettime, {CLOCK_THREAD_CPUTIME_ID}},
    {SYS_gettid, {0}},
    {SYS_getcpu, {0}},
    {SYS_getpgid, {0}},
    {SYS_getcwd, {0}},
    {SYS_readlinkat, {0}},
    {SYS_sigaltstack, {0}},
    {SYS_rt_sigprocmask, {0}},
    {SYS_statfs, {0}},
    {SYS_fstatfs, {-1}},
    {SYS_madvise, {0, 0, MADV_WIPEONFORK}},
    {SYS_pipe2, {0}},
    {SYS_msync, {0, 0, MS_ASYNC}},
    {SYS_mincore, {0}},
    {SYS_prctl, {PR_GET_NAME}},
    {SYS_prctl, {PR_GET_SECCOMP}},
    {SYS_prctl, {PR_GET_NO_NEW_PRIVS}},
    {SYS_membarrier, {0}},
    {SYS_close_range, {0}}, /* and all else that apart_run() calls */
    {SYS_perf_event_open, {0, 0, -1, -1, PERF_FLAG_FD_CLOEXEC}},
    /* These serve only a warning, so they must not stand in the way of the others. */
    {SYS_sendto, {-1, 0, 0, MSG_DONTWAIT | MSG_NOSIGNAL}},
    {SYS_socket, {AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC}},
};

#define TRIAL_COUNT (sizeof trials / sizeof *trials)

struct findings {
    bool deadly; /* the child died of a call that start-up needs */
    bool passed[TRIAL_COUNT];
};

/* -1 if there is no such line. */
static long figure(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    return line ? strtol(line + strlen(label), NULL, 10) : -1;
}

/* Kernels before 5.9 show only whether there is any. */
static long filter_count(const char *status)
{
    const long count = figure(status, "\nSeccomp_filters:");
    return count >= 0 ? count : figure(status, "\nSeccomp:") > 0;
}

static bool has_reaped_children(void)
{
    char text[512];
    (void)small_file_read("/proc/self/stat", text, sizeof text);
    const char *field = strrchr(text, ')');
    for (unsigned i = 0; field && i < CHILDREN_FAULTS_FIELD; i++)
        field = strchr(field + 1, ' ');
    return field && strtol(field, NULL, 10) > 0;
}

/*
 * A container's runtime installs its filter once, before the first process starts, and needs no
 * "no new privileges" for that. A program that confines itself or its child does need it, and may
 * do so after the fork, so then only `spinshim run`, which installs no filter, is believed.
 */
bool filter_allows_fork(const char *status)
{
    const bool from_runtime = figure(status, "\nNoNewPrivs:") == 0;
    const long parent = figure(status, "\nPPid:");
    char path[sizeof "/proc//status" + 20];
    char parent_status[STATUS_MAX];
    if (parent == 0)
        return from_runtime && filter_count(status) == 1 && has_reaped_children();
    (void)snprintf(path, sizeof path, "/proc/%ld/status", parent);
    if (!small_file_read(path, parent_status, sizeof parent_status) ||
        filter_count(parent_status) != filter_count(status) ||
        figure(parent_status, "\nNoNewPrivs:") != figure(status, "\nNoNewPrivs:"))
        return false;
    return from_runtime || strncmp(parent_status, "Name:\tspinshim\n", 15) == 0;
}

/* In the child. Blocked, a SIGSYS ends it without running a handler of the host's, or dumping core.
 */
static int try_each(void *shared)
{
    volatile struct findings *findings = shared;
    const uint64_t all_signals = UINT64_MAX;
    if (system_call(SYS_rt_sigprocmask, SIG_BLOCK, (long)&all_signals, 0, sizeof all_signals, 0,
                    0) != 0 ||
        system_call(SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0, 0, 0) != 0)
        return 0;
    /* Each gets arguments that make it fail. */
    findings->deadly = true;
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
        (void)system_call(needed[i], INT32_MAX, 0, 0, 0, 0, 0);
    findings->deadly = false;
    for (size_t i = 0; i < TRIAL_COUNT; i++) {
        const long *given = trials[i].arguments;
        const long result = trials[i].number == SYS_close_range
                                ? (apart_try() ? 0 : -EPERM)
                                : system_call(trials[i].number, given[0], given[1], given[2],
                                              given[3], given[4], 0);
        findings->passed[i] = result != -EPERM && result != -EACCES && result != -ENOSYS;
    }
    return 0;
}

static void permit(long number)
{
    system_state.forbidden[number / 64] &= ~(UINT64_C(1) << number % 64);
}

/* With no exit signal and no fork handlers, the host cannot notice the child. */
bool filter_probe(void)
{
    struct findings *findings =
        mmap(NULL, CHILD_STACK, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (findings == MAP_FAILED)
        return true;
    bool *passed = findings->passed;
    const int child = clone(try_each, (char *)findings + CHILD_STACK, 0, findings);
    while (child > 0 && system_call(SYS_wait4, child, 0, (int)__WCLONE, 0, 0, 0) == -EINTR)
        continue;
    /* A call with several rows needs them all. */
    for (size_t i = 0; i < TRIAL_COUNT; i++) {
        if (i + 1 < TRIAL_COUNT && trials[i + 1].number == trials[i].number)
            passed[i + 1] = passed[i + 1] && passed[i];
        else if (passed[i])
            permit(trials[i].number);
    }
    const bool deadly = findings->deadly;
    (void)munmap(findings, CHILD_STACK);
    return !deadly;
}
