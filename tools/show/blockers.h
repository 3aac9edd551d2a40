/* PostgreSQL's root blockers and deadlocks, in each format. */
#ifndef SPINSHIM_TOOLS_SHOW_BLOCKERS_H
#define SPINSHIM_TOOLS_SHOW_BLOCKERS_H

#include "tools/show/text_parts.h"

void say_blockers(const struct text_report *report);
void blockers_write_html(FILE *out, const struct profile *profile,
                         const struct format_options *options);

/* Sets "blockers", "deadlocks" and "deadlock_count" in the object "postgres". */
void blockers_add_json(json_t *postgres, const struct profile *profile,
                       const struct format_options *options);

/* The worst blockers and the latest deadlocks, as lines to free that are safe for a terminal. */
char *blockers_lines(const struct profile *profile, size_t blockers, size_t deadlocks);

/* "AccessShareLock on public.orders", or "row (0,5) of public.orders". Not yet safe text. */
struct frame_text wanted_lock_text(const struct profile *profile, const struct wanted_lock *lock);

#endif
