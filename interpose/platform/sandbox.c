#include "interpose/platform/sandbox.h"

#include <linux/seccomp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#include "interpose/platform/glibc.h"
#include "interpose/record/counters/lease.h"
#include "profile/writer.h"

enum {
    /* Several times the stall of a first perf_event_open. */
    LONGEST_WAIT_MS = 100
};

static _Atomic bool confined_itself;
static _Atomic unsigned entered;

static void confine(void)
{
    /* Sequentially consistent, so that other threads see it before the filter can reach them. */
    if (!atomic_exchange(&system_state.confined, true))
        leases_confine();
}

/* Asks the kernel, for a filter that was installed without prctl(). True if confined. */
static bool has_appeared(void)
{
    if (!RELAXED_LOAD(&system_state.confined) &&
        system_call(SYS_prctl, PR_GET_SECCOMP, 0, 0, 0, 0, 0) > 0) {
        confined_itself = true;
        confine();
    }
    return RELAXED_LOAD(&system_state.confined);
}

void sandbox_start(const char *status)
{
    static const char label[] = "\nSeccomp:\t";
    const char *mode = strstr(status, label);
    /* Without /proc there is no safe way to ask. */
    if (!mode || mode[strlen(label)] != '0')
        confine();
}

bool sandbox_enter(void)
{
    /* Sequentially consistent, with confine(): one side sees that it has to give way. */
    entered++;
    if (!system_state.confined && !has_appeared())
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
    (void)has_appeared();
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
EXPORT int prctl(int option, ...)
{
    unsigned long arguments[4];
    va_list list;
    va_start(list, option);
    for (unsigned i = 0; i < 4; i++)
        arguments[i] = va_arg(list, unsigned long);
    va_end(list);
    if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP) {
        confined_itself = true;
        confine();
        wait_for_entered();
    }
    if ((option == PR_SET_SECCOMP && (int)arguments[0] == SECCOMP_MODE_STRICT) ||
        (option == PR_SET_TSC && (int)arguments[0] == PR_TSC_SIGSEGV))
        stop();
    return next()->prctl(option, arguments[0], arguments[1], arguments[2], arguments[3]);
}
