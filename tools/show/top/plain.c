/* `top` for a pipe or a log: a block of plain lines for each interval. */
#include <stdlib.h>
#include <time.h>

#include "tools/cli/table.h"
#include "tools/cli/units.h"
#include "tools/show/blame.h"
#include "tools/show/blockers.h"
#include "tools/show/top/monitor.h"
#include "tools/show/values.h"

static void print_rows(const struct monitor *monitor, size_t most)
{
    struct table table = table_start("rrrrrrrrllll", "");
    for (enum column_id column = 0; column < COLUMN_COUNT; column++)
        table_cell(&table, "%s", monitor_heading(monitor, column));
    for (size_t i = 0; i < monitor->row_count && i < most; i++)
        for (enum column_id column = 0; column < COLUMN_COUNT; column++)
            table_cell(&table, "%s", row_cell(&monitor->rows[i], column).text);
    table_finish(&table, stdout, "");
    if (monitor->row_count > most)
        printf("and %zu more\n", monitor->row_count - most);
}

static void print_block(const struct monitor *monitor, size_t most)
{
    char clock[32] = "";
    struct tm parts;
    time_t now = time(NULL);
    if (localtime_r(&now, &parts))
        (void)strftime(clock, sizeof clock, "%Y-%m-%d %H:%M:%S", &parts);
    printf("%s  %s\n", clock, monitor_title(monitor).text);
    for (size_t i = 0; monitor_warning(monitor, i).text[0]; i++)
        puts(monitor_warning(monitor, i).text);
    puts(monitor_summary(monitor).text);
    char *blockers = blockers_lines(monitor->profile, 1, 1);
    (void)fputs(blockers, stdout);
    free(blockers);
    if (monitor->threads) {
        char *lines = monitor_threads(monitor, most);
        (void)fputs(lines, stdout);
        free(lines);
    } else if (monitor->row_count > 0) {
        print_rows(monitor, most);
    }
    if (blamed_lock_count(monitor->profile) > 0) {
        struct table table = blame_table(monitor->profile, 1, most);
        table_finish(&table, stdout, "");
    }
    size_t count = 0;
    const struct profile_wait *waits = monitor_ongoing(monitor, &count);
    if (count > 0)
        printf("%s: %zu\n", ongoing_title(monitor->profile, count), count);
    for (size_t i = 0; i < count && i < most; i++)
        puts(wait_line(&waits[i]).text);
    puts("");
}

int plain_run(struct monitor *monitor, size_t most)
{
    const struct timespec interval = {(time_t)(monitor->interval_ns / NS_PER_SECOND),
                                      (long)(monitor->interval_ns % NS_PER_SECOND)};
    bool live = !monitor->target.saved && monitor->profile->running;
    for (uint64_t done = 1;; done++) {
        char error[ERROR_MAX];
        if (live) {
            (void)nanosleep(&interval, NULL);
            if (!monitor_refresh(monitor, error))
                return fail("%s", error);
            live = monitor->profile->running;
        }
        print_block(monitor, most);
        /* main() reports an error in writing. */
        if (fflush(stdout) != 0 || !live || done == monitor->refreshes)
            return EXIT_DONE;
    }
}
