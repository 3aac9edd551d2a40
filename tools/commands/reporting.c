#include "tools/commands/reporting.h"

#include <signal.h>
#include <string.h>
#include <time.h>

#include "tools/cli/output.h"
#include "tools/cli/units.h"
#include "tools/commands/ranges.h"
#include "tools/postgres/server.h"
#include "tools/sampler/observer.h"
#include "tools/segment/overrides.h"

/* Some twenty samples of each thread, and not long enough to be a nuisance. */
#define BRIEF_LOOK_NS (200 * NS_PER_MS)

/* A server without the library has nothing else to show, and answers ten times a second. */
#define SERVER_LOOK_NS (2 * NS_PER_SECOND)

#define FORMAT_ROW(name, binary) {#name, binary, name##_write},
#define FORMAT_NAME(name, binary) #name,

const struct format *chosen_format(const struct arguments *arguments, const char *fallback)
{
    static const struct format formats[] = {FORMAT_TABLE(FORMAT_ROW)};
    static const char *const names[] = {FORMAT_TABLE(FORMAT_NAME) NULL};
    size_t at = argument_choice(arguments, "format", names);
    while (!argument_text(arguments, "format") && names[at + 1] && strcmp(names[at], fallback) != 0)
        at++;
    return &formats[at];
}

struct format_options chosen_options(const struct arguments *arguments)
{
    size_t top = (size_t)argument_count(arguments, "top", 0, 1, INT32_MAX);
    if (top > 0 && argument_text(arguments, "all"))
        usage_error("give --top or --all, not both");
    return (struct format_options){.top = argument_text(arguments, "all") ? SIZE_MAX : top};
}

/* Ctrl-C or the program's end cuts the window short, and what it saw is still reported. */
static void let_pass(const struct observer *observer, uint64_t interval_ns)
{
    sigset_t interrupt;
    sigset_t before;
    (void)sigemptyset(&interrupt);
    (void)sigaddset(&interrupt, SIGINT);
    (void)sigprocmask(SIG_BLOCK, &interrupt, &before);
    uint64_t now = monotonic_ns();
    for (uint64_t end = now + interval_ns; now < end && observer_sees_it_running(observer);
         now = monotonic_ns()) {
        struct timespec left = {0,
                                end - now < WINDOW_CHECK_NS ? (long)(end - now) : WINDOW_CHECK_NS};
        if (sigtimedwait(&interrupt, NULL, &left) == SIGINT)
            break;
    }
    (void)sigprocmask(SIG_SETMASK, &before, NULL);
}

/* Without an interval, the profile is the whole run's, and the threads get a brief look. */
static struct profile *watch(const struct target *target, int32_t pid, uint64_t interval_ns,
                             char error[ERROR_MAX])
{
    struct profile *profile = NULL;
    struct observer *observer = observer_start(target, pid, error);
    if (observer && (!interval_ns || observer_mark(observer, error))) {
        let_pass(observer, interval_ns ? interval_ns : BRIEF_LOOK_NS);
        if (observer_mark(observer, error))
            profile = observer_profile(observer, interval_ns != 0);
    }
    observer_free(observer);
    return profile;
}

static struct profile *read_target(const struct target *target, int32_t pid, uint64_t interval_ns,
                                   char error[ERROR_MAX])
{
    struct postmaster postmaster;
    if (target->file < 0 && !interval_ns && (pid == 0 || postmaster_of(pid, &postmaster)))
        interval_ns = SERVER_LOOK_NS;
    if (target->file < 0 && !interval_ns) {
        size_t length = strlen(error); /* it says why there is no profile */
        (void)snprintf(error + length, ERROR_MAX - length,
                       "; to sample it from outside, add --interval 5s, or run 'spinshim why %d'",
                       pid);
        return NULL;
    }
    if (target->file < 0)
        return watch(target, pid, interval_ns, error);
    bool live = !target->saved && program_is_running(target->file);
    if (!live && !interval_ns) {
        struct profile *profile = target_profile(target, 0, error);
        if (profile)
            pg_name_once(target->saved ? -1 : target->file, profile);
        return profile;
    }
    struct profile *now = target_profile(target, PROFILE_NO_SYMBOLS | PROFILE_NO_STACKS, error);
    if (now && !live)
        set_error(error, "--interval needs a running program, and '%s' %s", now->name,
                  now->saved ? "is a saved profile" : "has finished");
    live &= now != NULL;
    profile_free(now);
    return live ? watch(target, pid, interval_ns, error) : NULL;
}

void choose_connection(const struct arguments *arguments)
{
    const char *conninfo = argument_text(arguments, "connect");
    if (conninfo && !conninfo[strspn(conninfo, " \t")])
        usage_error(
            "--connect is empty; give a connection string, such as 'host=/tmp user=monitor'");
    pg_connect_with(conninfo);
}

struct profile *chosen_profile(const struct arguments *arguments)
{
    char error[ERROR_MAX];
    struct target target;
    int32_t pid;
    struct profile *profile = NULL;
    uint64_t interval_ns = argument_duration(arguments, "interval", 0);
    choose_connection(arguments);
    if (!output_possible(argument_text(arguments, "output")))
        return NULL;
    if (asks_for_range(arguments) && interval_ns)
        usage_error("--interval watches what comes, and a history has what came; give one of them");
    if (asks_for_range(arguments))
        return range_profile(
            arguments, arguments->operands[0],
            chosen_range(argument_text(arguments, "since"), argument_text(arguments, "until")));
    if (target_open_or_process(&target, arguments->operands[0], interval_ns != 0, &pid, error)) {
        profile = read_target(&target, pid, interval_ns, error);
        target_close(&target);
    }
    if (profile)
        complain_of_unused_overrides(profile);
    else
        complain("%s", error);
    return profile;
}

bool write_profile(const struct profile *profile, const struct format *format,
                   const struct format_options *options, const char *path)
{
    struct output output;
    if (!output_open(&output, path))
        return false;
    if (format->write(output.stream, profile, options))
        return output_close(&output);
    output_discard(&output);
    return false;
}

void warn_of_failed_hooks(const struct profile *profile)
{
    for (size_t i = 0; i < profile->hook_count && profile->hooks[i].state == NOTE_FAILED; i++)
        complain("the hook for %s is not attached: %s", profile->hooks[i].name,
                 profile->hooks[i].reason ? profile->hooks[i].reason : "no reason was recorded");
}
