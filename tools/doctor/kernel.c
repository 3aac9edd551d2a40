/* What the kernel allows this user, found by trying it. */
#include <errno.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/words.h"
#include "tools/doctor/checkup.h"
#include "tools/proc/files.h"

enum {
    PROBE_KILLED = -1
};

/* 0, an errno or PROBE_KILLED. A child does the trying, because a seccomp filter may kill it. */
static int in_child(bool (*attempt)(void *), void *argument)
{
    (void)fflush(stdout);
    (void)signal(SIGCHLD, SIG_DFL); /* if it is inherited as ignored, the status is lost */
    pid_t child = fork();
    if (child == 0) {
        (void)prctl(PR_SET_DUMPABLE, 0); /* so that its death leaves no core dump */
        _exit(attempt(argument) ? 0 : errno);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : PROBE_KILLED;
}

static bool open_counter(void *attributes)
{
    return syscall(SYS_perf_event_open, attributes, 0, -1, -1, 0) >= 0;
}

static int probe(unsigned type, unsigned event, bool in_kernel)
{
    return in_child(open_counter, &(struct perf_event_attr){.type = type,
                                                            .size = sizeof(struct perf_event_attr),
                                                            .config = event,
                                                            .exclude_kernel = !in_kernel,
                                                            .exclude_hv = 1});
}

static bool make_code(void *unused)
{
    (void)unused;
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return page != MAP_FAILED && mprotect(page, size, PROT_READ | PROT_EXEC) == 0;
}

static void check_patching(void)
{
    if (in_child(make_code, NULL) == 0) {
        checkup_say(OUTCOME_OK, "patching", "new code may be made executable");
        return;
    }
    checkup_say(OUTCOME_LIMITED, "patching",
                "new code may not be made executable, so PostgreSQL's locks and glibc's own "
                "cannot be hooked");
    checkup_advise("lift the ban: MemoryDenyWriteExecute=no in systemd, execmem in SELinux");
}

static void say_denied(int cause)
{
    char level[16] = "unknown";
    long number;
    if (kernel_setting("kernel/perf_event_paranoid", &number))
        (void)snprintf(level, sizeof level, "%d", (int)number);
    checkup_say(
        OUTCOME_LIMITED, "perf", "no counters, such as cycles: %s (perf_event_paranoid is %s)",
        cause == PROBE_KILLED ? "perf_event_open kills its caller" : strerror(cause), level);
    if (cause == EACCES || cause == EPERM)
        checkup_advise("sysctl kernel.perf_event_paranoid=2");
    else
        checkup_advise("use a kernel that was built with CONFIG_PERF_EVENTS");
}

void checkup_kernel(void)
{
    check_patching();
    bool filtered = prctl(PR_GET_SECCOMP) > 0;
    if (filtered && word_is(word_of(getenv("SPINSHIM_SECCOMP")), "probe")) {
        checkup_say(OUTCOME_NOTE, "seccomp",
                    "a filter is in force, so the library tries its optional system calls in a "
                    "forked child and leaves out those that fail, as perf counters often do");
        return;
    }
    if (filtered) {
        checkup_say(
            OUTCOME_LIMITED, "seccomp",
            "a filter is in force, so the library keeps to the system calls that a forked child "
            "has tried; where it cannot tell that forking is allowed, it uses only futex");
        checkup_advise("under a container's default filter, set SPINSHIM_SECCOMP=probe");
        return;
    }
    checkup_say(OUTCOME_OK, "seccomp", "no filter here (a service may have its own)");

    int cause = probe(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, false);
    if (cause != 0) {
        say_denied(cause);
        return;
    }
    checkup_say(OUTCOME_OK, "perf", "task-clock tells CPU burnt from time asleep");

    cause = probe(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, false);
    if (cause == 0) {
        checkup_say(OUTCOME_OK, "perf", "hardware counters, such as cycles");
    } else {
        checkup_say(OUTCOME_NOTE, "perf", "no cycles or instructions: %s",
                    cause == ENOENT || cause == EOPNOTSUPP || cause == PROBE_KILLED
                        ? "this machine shows no PMU"
                        : strerror(cause));
        checkup_advise("in a virtual machine, turn on the hypervisor's virtual PMU");
    }
    if (probe(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, true) != 0) {
        checkup_say(OUTCOME_NOTE, "perf",
                    "no events that happen in the kernel, such as context-switches");
        checkup_advise("sysctl kernel.perf_event_paranoid=1");
    }
}
