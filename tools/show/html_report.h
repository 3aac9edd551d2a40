/* The parts of the HTML report that the page of `serve` shares with it, and that page. */
#ifndef SPINSHIM_TOOLS_SHOW_HTML_REPORT_H
#define SPINSHIM_TOOLS_SHOW_HTML_REPORT_H

#include "tools/history/history.h"
#include "tools/show/formats.h"

struct chart_source {
    struct history *history; /* NULL to chart the profile's stalls */
    struct period range;     /* that was asked for; all 0 if none was */
    enum chart_by by;        /* the chart that is shown first */
};

void timeline_write(FILE *out, const struct profile *profile, const struct chart_source *source);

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
