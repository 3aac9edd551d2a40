/* The parts of the HTML pages. A page needs no other file, and is complete without its script. */
#ifndef SPINSHIM_TOOLS_SHOW_HTML_PAGE_H
#define SPINSHIM_TOOLS_SHOW_HTML_PAGE_H

#include <stdio.h>

#include "tools/show/samples.h"

/* Writes `markup` with each $ replaced by the next string, escaped. NULL is written as nothing. */
void markup(FILE *out, const char *markup, ...);

/* The function in bold and, unless that says it already, where it is. */
void markup_frame(FILE *out, const struct frame *frame);

void page_begin(FILE *out, const char *title);
/* Likewise for a page that may fetch itself again. */
void live_page_begin(FILE *out, const char *title);
void page_end(FILE *out);

/* Writes nothing if the view is empty. `caption` is markup. */
void flame_write(FILE *out, const struct profile *profile, enum view view, const char *caption);

/* A table whose rows open to show their histograms. Shares are of `whole_ns`, unless that is 0. */
void sites_write(FILE *out, const struct profile *profile, const struct profile_site *sites,
                 size_t count, size_t most, total_t whole_ns);

/* A table of sites[first] up to sites[end], which have hold times and nothing else to show. */
void holds_write(FILE *out, const struct profile *profile, size_t first, size_t end, size_t most);

#endif
