#include "interpose/platform/sandbox.h"

#include <linux/seccomp.h>
#include <string.h>
#include <sys/syscall.h>

#include "interpose/platform/filter_probe.h"
#include "interpose/platform/glibc.h"
#include "profile/writer.h"

enum {
    /* Several times the stall of a first perf_event_open. */
    LONGEST_WAIT_MS = 100
};

/* As they were at start-up. */
static bool had_filter;
static bool probed;

/* Otherwise a change of that flag is the only sign of one filter on top of another. */
static _Atomic bool no_new_privileges_is_known;

static void (*on_losing_counters)(void);
void (*_Atomic sandbox_last_chance)(void);

static void forbid_all(void)
{
    for (unsigned i = 0; i < SYSTEM_CALL_WORDS; i++)
        RELAXED_STORE(&system_state.forbidden[i], UINT64_MAX);
}

static void confine(void)
{
    const bool had_counters = system_allows(SYS_perf_event_open);
    system_gate.shut = true;
    forbid_all();
    if (had_counters && on_losing_counters)
        on_losing_counters();
}

/* Asks the kernel about a filter that was installed without libc. */
static void look_for_filter(void)
{
    if (system_allows(SYS_prctl) && !no_new_privileges_is_known &&
        system_call(SYS_prctl, had_filter ? PR_GET_NO_NEW_PRIVS : PR_GET_SECCOMP, 0, 0, 0, 0, 0) >
            0)
        confine();
}

bool sandbox_start(const char *status, enum probing probing)
{
    /* An earlier constructor may have installed a filter. It counts as one from before exec. */
    const bool is_own = atomic_exchange(&system_gate.shut, false);
    /* Without /proc there is no safe way to ask. */
    had_filter = is_own || !strstr(status, "\nSeccomp:\t0");
    if (!had_filter)
        return true;
    no_new_privileges_is_known = !strstr(status, "\nNoNewPrivs:\t0");
    forbid_all();
    probed = !is_own &&
             (probing == PROBING_ALWAYS || (probing == PROBING_AUTO && filter_allows_fork(status)));
    return !probed || filter_probe();
}

void sandbox_on_losing_counters(void (*callback)(void))
{
    on_losing_counters = callback;
}

bool sandbox_was_probed(void)
{
    return probed && !system_gate.shut;
}

bool sandbox_enter(void)
{
    look_for_filter();
    return system_gate_enter();
}

void sandbox_leave(void)
{
    system_gate.inside--;
}

/* Bounded, since the count may be a forked child's copy, or include this very thread. */
static void wait_for_entered(void)
{
    for (unsigned naps = 0; system_gate.inside > 0 && naps < LONGEST_WAIT_MS; naps++)
        system_nap(MILLISECOND);
}

bool sandbox_allows_files(void)
{
    look_for_filter();
    return !system_gate.shut;
}

/* Without the time-stamp counter, reading the clock faults. */
static void stop(void)
{
    atomic_fetch_or(&process_modes, MODE_OFF);
    note_hook("seccomp", NOTE_FAILED,
              "a process forbade itself the clock, so nothing is recorded in it from then on");
}

void sandbox_notice(long number, long operation, long argument, long program)
{
    const bool by_prctl = number == SYS_prctl;
    const bool strict =
        by_prctl ? (int)operation == PR_SET_SECCOMP && (int)argument == SECCOMP_MODE_STRICT
                 : (int)operation == SECCOMP_SET_MODE_STRICT && (int)argument == 0;
    /* libseccomp passes no program when it only asks what the kernel supports. */
    const bool filter =
        program != 0 && (int)operation == (by_prctl ? PR_SET_SECCOMP : SECCOMP_SET_MODE_FILTER);
    if (by_prctl && (int)operation == PR_SET_NO_NEW_PRIVS && had_filter)
        no_new_privileges_is_known = true;
    void (*const last_chance)(void) = sandbox_last_chance;
    if (filter && last_chance)
        last_chance();
    if (strict || filter) {
        confine();
        wait_for_entered();
    }
    if (strict || (by_prctl && (int)operation == PR_SET_TSC && (int)argument == PR_TSC_SIGSEGV))
        stop();
}
