/* The output formats of a profile. tools/show/NAME.c defines NAME_write(). */
#ifndef SPINSHIM_TOOLS_SHOW_FORMATS_H
#define SPINSHIM_TOOLS_SHOW_FORMATS_H

#include <stdio.h>

#include "tools/show/samples.h"

/* A row is the name, and whether the output is binary and so unfit for a terminal. */
/* clang-format off */
#define FORMAT_TABLE(ROW) \
    ROW(text, false) \
    ROW(json, false) \
    ROW(csv, false) \
    ROW(folded, false) \
    ROW(pprof, true) \
    ROW(openmetrics, false) \
    ROW(html, false) \
    ROW(trace, false) \
    /* end */
/* clang-format on */

enum report_by {
    BY_SITE,
    BY_QUERY, /* these two are PostgreSQL's, for text and CSV */
    BY_RELATION
};

struct format_options {
    size_t top; /* the most sites to show: 0 for the format's default, SIZE_MAX for all */
    enum report_by by;
    enum view view;          /* for the formats that are stacks */
    struct history *history; /* that the profile is from, for the chart in HTML; or NULL */
};

/* Errors in writing stay on the stream. False, after complaining, for any other failure. */
typedef bool format_writer(FILE *out, const struct profile *profile,
                           const struct format_options *options);

#define FORMAT_DECLARATION(name, binary) format_writer name##_write;
FORMAT_TABLE(FORMAT_DECLARATION)
#undef FORMAT_DECLARATION

#endif
