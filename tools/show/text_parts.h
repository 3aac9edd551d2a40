/* The parts of the text report. All take a profile that is grouped by call site. */
#ifndef SPINSHIM_TOOLS_SHOW_TEXT_PARTS_H
#define SPINSHIM_TOOLS_SHOW_TEXT_PARTS_H

#include "tools/show/values.h"

struct text_report {
    FILE *out;
    const struct profile *profile;
    const struct format_options *options;
};

enum {
    /* With the details below, this fits the first screen or two. */
    ROWS_USUAL = 10,
    /* The lesser tables, and the sites that get a histogram. */
    ROWS_BRIEF = 5,
    SITES_DETAILED = 3
};

void say(const struct text_report *report, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints the table, and how many of `count` rows it lacks. */
void say_table(const struct text_report *report, struct table *table, size_t shown, size_t count);

/* The histogram, spins, counters and stacks of one contended site. */
void say_site_details(const struct text_report *report, size_t index);

/* Up to `most` of a site's stacks of one role. */
void say_stacks(const struct text_report *report, const struct profile_site *site,
                enum stack_role role, size_t most);

void say_ongoing(const struct text_report *report);
void say_lwlocks(const struct text_report *report);
void say_holders(const struct text_report *report);
void say_range(const struct text_report *report); /* nothing unless it is from a history */
void say_incidents(const struct text_report *report);
void say_threads(const struct text_report *report);
void say_holds(const struct text_report *report);

/* The sites and the ongoing waits of CLASS_UNKNOWN or CLASS_IDLE. */
void say_class(const struct text_report *report, enum wait_class class);

#endif
