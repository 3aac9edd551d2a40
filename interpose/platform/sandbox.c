#include "interpose/platform/sandbox.h"

#include <linux/seccomp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#include "interpose/platform/filter_probe.h"
#include "interpose/platform/glibc.h"
#include "profile/writer.h"

enum {
    /* Several times the stall of a first perf_event_open. */
    LONGEST_WAIT_MS = 100
};

static _Atomic bool confined_itself;
static _Atomic unsigned entered;

/* As they were at start-up. */
static bool had_filter;
static bool had_no_new_privileges;
static bool probed;

static void (*on_losing_counters)(void);

/* Sequentially consistent, so that other threads see it before the filter can reach them. */
static void forbid_all(void)
{
    for (unsigned i = 0; i < SYSTEM_CALL_WORDS; i++)
        system_state.forbidden[i] = UINT64_MAX;
}

static void confine(void)
{
    const bool had_counters = system_allows(SYS_perf_event_open);
    confined_itself = true;
    forbid_all();
    if (had_counters && on_losing_counters)
        on_losing_counters();
}

/* Asks the kernel about a filter that was installed without libc. One on top of another is unseen.
 */
static void look_for_filter(void)
{
    if (!system_allows(SYS_prctl) || had_no_new_privileges)
        return;
    if (system_call(SYS_prctl, had_filter ? PR_GET_NO_NEW_PRIVS : PR_GET_SECCOMP, 0, 0, 0, 0, 0) >
        0)
        confine();
}

void sandbox_start(const char *status, enum probing probing)
{
    /* Without /proc there is no safe way to ask. */
    had_filter = !strstr(status, "\nSeccomp:\t0");
    if (!had_filter)
        return;
    had_no_new_privileges = !strstr(status, "\nNoNewPrivs:\t0");
    forbid_all();
    /* An earlier constructor may have announced a filter of its own. */
    probed = !confined_itself &&
             (probing == PROBING_ALWAYS || (probing == PROBING_AUTO && filter_allows_fork(status)));
    if (probed)
        filter_probe();
}

void sandbox_on_losing_counters(void (*callback)(void))
{
    on_losing_counters = callback;
}

bool sandbox_was_probed(void)
{
    return probed && !confined_itself;
}

bool sandbox_enter(long number)
{
    /* Sequentially consistent, with confine(): one side sees that it has to give way. */
    entered++;
    if (!confined_itself)
        look_for_filter();
    if (!confined_itself && system_allows(number))
        return true;
    entered--;
    return false;
}

void sandbox_leave(void)
{
    entered--;
}

/* Bounded, since the count may be a forked child's copy, or include this very thread. */
static void wait_for_entered(void)
{
    for (unsigned naps = 0; entered > 0 && naps < LONGEST_WAIT_MS; naps++)
        system_nap(MILLISECOND);
}

bool sandbox_allows_files(void)
{
    look_for_filter();
    return !confined_itself;
}

/* Without the time-stamp counter, reading the clock faults. */
static void stop(void)
{
    atomic_fetch_or(&process_modes, MODE_OFF);
    note_hook("seccomp", NOTE_FAILED,
              "a process forbade itself the clock, so nothing is recorded in it from then on");
}

/* An unprivileged program must ask for no new privileges first, however it installs its filter. */
void sandbox_notice(long number, long operation, long argument)
{
    const bool by_prctl = number == SYS_prctl;
    const bool strict =
        by_prctl ? (int)operation == PR_SET_SECCOMP && (int)argument == SECCOMP_MODE_STRICT
                 : (int)operation == SECCOMP_SET_MODE_STRICT && (int)argument == 0;
    const bool filter =
        by_prctl ? (int)operation == PR_SET_NO_NEW_PRIVS || (int)operation == PR_SET_SECCOMP
                 : (int)operation == SECCOMP_SET_MODE_FILTER;
    if (strict || filter) {
        confine();
        wait_for_entered();
    }
    if (strict || (by_prctl && (int)operation == PR_SET_TSC && (int)argument == PR_TSC_SIGSEGV))
        stop();
}

EXPORT int prctl(int option, ...)
{
    unsigned long arguments[4];
    va_list list;
    va_start(list, option);
    for (unsigned i = 0; i < 4; i++)
        arguments[i] = va_arg(list, unsigned long);
    va_end(list);
    sandbox_notice(SYS_prctl, option, (long)arguments[0]);
    return next()->prctl(option, arguments[0], arguments[1], arguments[2], arguments[3]);
}
