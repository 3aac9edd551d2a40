/* How the reports spell a profile's values. A result lives to the end of its statement. */
#ifndef SPINSHIM_TOOLS_SHOW_VALUES_H
#define SPINSHIM_TOOLS_SHOW_VALUES_H

#include "tools/cli/table.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/show/formats.h"
#include "tools/store/keys.h"

#define P50 0.5
#define P99 0.99

/* How many of `count` rows to show, where the format shows `usual` unless asked. */
size_t rows_shown(size_t count, const struct format_options *options, size_t usual);

json_t *warnings_json(const struct profile *profile);

/* "-" for UNMEASURED. */
struct unit_text figure_time(total_t nanoseconds);

/* The site's number of waits: "~12" for an estimate, and "-" where sampling could not count them.
 */
struct unit_text waits_text(const struct profile_site *site);

/* "~" before figures that are shared out or scaled up from samples. */
const char *estimate_mark(bool estimated);

/* "Still waiting", and as of when, for the first `count` ongoing waits. */
const char *ongoing_title(const struct profile *profile, size_t count);

/* "flush_cache (cache.c:42)", safe for a terminal. */
struct safe_text frame_title(const struct frame *frame);

/* "table", "0x7f12...", "stripes (8 locks)" or "32+ locks", safe for a terminal. */
struct safe_text lock_title(const struct profile_site *site);

/* "4242 flusher", or "-" for thread 0; safe for a terminal. */
struct safe_text thread_title(int32_t thread, const char *name);

/* Says where to find the holders of heavyweight locks. Empty if nothing waited for one. */
struct frame_text heavyweight_note(const struct profile *profile, const char *line_break);

/* Adds the three cells KIND, LOCK and SITE. */
void table_site_cells(struct table *table, const struct profile_site *site);

#endif
