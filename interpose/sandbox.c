#include "interpose/sandbox.h"

#include <linux/seccomp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#include "interpose/counters/lease.h"
#include "interpose/glibc.h"
#include "profile/writer.h"

static _Atomic bool confined_itself;

static void confine(void)
{
    /* Sequentially consistent, so that other threads see it before the filter can reach them. */
    if (!atomic_exchange(&system_state.confined, true))
        leases_confine();
}

void sandbox_start(const char *status)
{
    static const char label[] = "\nSeccomp:\t";
    const char *mode = strstr(status, label);
    if (!mode)
        (void)sandbox_has_appeared();
    else if (mode[strlen(label)] != '0')
        confine();
}

bool sandbox_has_appeared(void)
{
    if (!RELAXED_LOAD(&system_state.confined) &&
        system_call(SYS_prctl, PR_GET_SECCOMP, 0, 0, 0, 0, 0) > 0) {
        confined_itself = true;
        confine();
    }
    return RELAXED_LOAD(&system_state.confined);
}

bool sandbox_allows_files(void)
{
    (void)sandbox_has_appeared();
    return !confined_itself;
}

/* Without the time-stamp counter, reading the clock faults. */
static void stop(void)
{
    atomic_fetch_or(&process_detours, DETOUR_OFF);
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
    }
    if ((option == PR_SET_SECCOMP && (int)arguments[0] == SECCOMP_MODE_STRICT) ||
        (option == PR_SET_TSC && (int)arguments[0] == PR_TSC_SIGSEGV))
        stop();
    return next()->prctl(option, arguments[0], arguments[1], arguments[2], arguments[3]);
}
