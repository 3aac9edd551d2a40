/* The parts of the HTML report that the page of `serve` shares with it, and that page. */
#ifndef SPINSHIM_TOOLS_SHOW_HTML_REPORT_H
#define SPINSHIM_TOOLS_SHOW_HTML_REPORT_H

#include "tools/history/history.h"
#include "tools/show/formats.h"

struct chart_source {
    struct history *history; /* NULL to chart the profile's stalls */
    struct period range;     /* for stalls, all 0 means the time that they cover */
    enum chart_by by;        /* the chart that is shown first */
};

void timeline_write(FILE *out, const struct profile *profile, const struct chart_source *source);

/* Bars before `lost_until_us` are shaded, as too low. */
void bars_write(FILE *out, const struct chart *chart, enum chart_by by, uint64_t lost_until_us);

/* All of the HTML report that is below its title. */
void report_write(FILE *out, const struct profile *profile, const struct format_options *options,
                  const struct chart_source *source);

/* What a request for the front page of `serve` came to. Any pointer may be NULL. */
struct front_page {
    const struct profile *profile;
    const char *problem; /* why there is no profile */
    const char *since;   /* these two are as they were typed */
    const char *until;
    bool recording; /* `serve` has a history */
    struct chart_source source;
};

void index_write(FILE *out, const struct front_page *page);

#endif
