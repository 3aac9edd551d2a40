#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/units.h"
#include "tools/commands/commands.h"
#include "tools/commands/reporting.h"
#include "tools/segment/overrides.h"
#include "tools/show/top/monitor.h"

enum {
    PLAIN_ROWS_DEFAULT = 20
};

static bool has_screen(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && terminal && *terminal && strcmp(terminal, "dumb") != 0;
}

/* The screen goes when the count is reached, which is at once if nothing can change. */
static bool would_vanish(const struct monitor *monitor)
{
    return monitor->refreshes > 0 && (monitor->target.saved || !monitor->profile->running);
}

static enum wait_class chosen_class(const struct arguments *arguments)
{
    if (argument_text(arguments, "idle") && argument_text(arguments, "unknown"))
        usage_error("give --idle or --unknown, not both");
    if (argument_text(arguments, "unknown"))
        return CLASS_UNKNOWN;
    return argument_text(arguments, "idle") ? CLASS_IDLE : CLASS_CONTENTION;
}

static int run(const struct arguments *arguments)
{
    struct monitor monitor = {
        .sort = argument_text(arguments, "sort")
                    ? (enum column_id)argument_choice(arguments, "sort", column_names)
                    : COLUMN_WAIT,
        .totals = argument_text(arguments, "totals") != NULL,
        .class = chosen_class(arguments),
        .threads = argument_text(arguments, "threads") != NULL,
        .by_lock = argument_text(arguments, "by-lock") != NULL,
        .interval_ns = argument_duration(arguments, "interval", NS_PER_SECOND),
        .refreshes = argument_count(arguments, "count", 0, 1, UINT32_MAX)};
    size_t most = argument_count(arguments, "top", PLAIN_ROWS_DEFAULT, 1, UINT32_MAX);
    char error[ERROR_MAX];
    int32_t pid;
    choose_connection(arguments);
    if (!target_open_or_process(&monitor.target, arguments->operands[0], true, &pid, error))
        return fail("%s", error);
    int status = EXIT_DONE;
    if (!monitor.target.saved)
        monitor.observer = observer_start(&monitor.target, pid, error);
    if ((!monitor.target.saved && !monitor.observer) || !monitor_refresh(&monitor, error))
        status = fail("%s", error);
    else if (argument_text(arguments, "plain") || !has_screen() || would_vanish(&monitor))
        status = plain_run(&monitor, most);
    else
        status = screen_run(&monitor);
    if (monitor.profile)
        complain_of_unused_overrides(monitor.profile);
    monitor_free(&monitor);
    return status;
}

const struct command top_command = {
    .name = "top",
    .synopsis = "[TARGET] [--interval TIME] [--count N] [--sort COLUMN]",
    .summary = "watch a running program's waits, live",
    .details = "On a terminal, press ? for the keys. Elsewhere it prints plain lines for each\n"
               "interval, until the program ends. A finished or saved profile shows its totals.\n"
               "TARGET may be the pid of a process without a profile, which is then sampled.\n"
               "COLUMN is share, wait, waits, p50, p99, cpu, sleeps, spins, kind, lock, function\n"
               "or where.\n",
    .examples = "  spinshim top postgres\n"
                "  spinshim top postgres --by-lock --interval 10s --count 6 >minute.log\n",
    .options =
        (const struct command_option[]){
            {"interval", 'i', "TIME", "between refreshes; default 1s"},
            {"count", 'n', "N", "stop after this many"},
            {"sort", 's', "COLUMN", "default wait"},
            {"by-lock", 0, NULL, "a row for each lock name, and not for each call site"},
            {"totals", 0, NULL, "figures since the start, and not per second"},
            {"idle", 0, NULL, "idle waits, and not contention"},
            {"unknown", 0, NULL, "the waits that may be contention or idleness"},
            {"threads", 0, NULL, "a row for each thread name"},
            {"plain", 0, NULL, "plain lines on a terminal too"},
            {"top", 0, "N", "the most rows in plain lines; default 20"},
            CONNECT_OPTION,
            {0}},
    .operands_max = 1,
    .run = run,
};
