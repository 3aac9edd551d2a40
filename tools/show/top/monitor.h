/* What `spinshim top` shows, apart from how it is drawn. */
#ifndef SPINSHIM_TOOLS_SHOW_TOP_MONITOR_H
#define SPINSHIM_TOOLS_SHOW_TOP_MONITOR_H

#include "tools/cli/text.h"
#include "tools/sampler/observer.h"

enum column_id {
    COLUMN_SHARE,
    COLUMN_WAIT,
    COLUMN_WAITS,
    COLUMN_P50,
    COLUMN_P99,
    COLUMN_CPU,
    COLUMN_SLEEPS,
    COLUMN_SPINS,
    COLUMN_KIND,
    COLUMN_LOCK,
    COLUMN_FUNCTION,
    COLUMN_WHERE,
    COLUMN_COUNT,
    COLUMN_FIRST_TEXT = COLUMN_KIND
};

extern const char *const column_names[COLUMN_COUNT + 1]; /* for --sort; ends with NULL */

struct row {
    const struct profile_site *site;
    double numbers[COLUMN_FIRST_TEXT]; /* negative if not measured */
};

struct monitor {
    /* Chosen by the user; monitor_arrange() applies them. */
    enum column_id sort;
    bool reversed;
    bool totals;           /* since the start, and not per second */
    enum wait_class class; /* of the waits that are shown */
    bool by_lock;          /* a row for each lock name */
    bool threads;          /* a row for each thread name, in place of the sites */
    uint64_t interval_ns;
    uint64_t refreshes; /* how many to make; 0 for no end */

    struct target target;
    struct observer *observer; /* NULL for a saved profile */
    struct profile *profile;
    bool rates; /* whether `profile` is of the last interval, which needs a running program */
    struct row *rows;
    size_t row_count;
};

/* Reads the target anew and arranges it. */
bool monitor_refresh(struct monitor *monitor, char error[ERROR_MAX]);
bool monitor_arrange(struct monitor *monitor, char error[ERROR_MAX]);
void monitor_free(struct monitor *monitor);

/* The texts below are safe for a terminal. */
const char *monitor_heading(const struct monitor *monitor, enum column_id column);
struct safe_text row_cell(const struct row *row, enum column_id column);

/* The profile, its state and its backend; and how much waiting there is. */
struct safe_text monitor_title(const struct monitor *monitor);
struct safe_text monitor_summary(const struct monitor *monitor);

/* What is missing from the figures, from 0; empty after the last. */
struct safe_text monitor_warning(const struct monitor *monitor, size_t index);

/* The ongoing waits of the kind that is being shown, oldest first. */
const struct profile_wait *monitor_ongoing(const struct monitor *monitor, size_t *count);
struct safe_text wait_line(const struct profile_wait *wait);

/* The view of threads, as lines to free: a heading, and at most `most` rows. */
char *monitor_threads(const struct monitor *monitor, size_t most);

/* The two ways to show a monitor that has been refreshed once. They return an exit status. */
int plain_run(struct monitor *monitor, size_t most);
int screen_run(struct monitor *monitor);

#endif
