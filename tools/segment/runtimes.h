/* What is known of the locks and queues of common runtimes and servers. */
#ifndef SPINSHIM_TOOLS_SEGMENT_RUNTIMES_H
#define SPINSHIM_TOOLS_SEGMENT_RUNTIMES_H

#include "tools/model/model.h"

/* Whether all of these frames are wrappers or have no name. */
bool frames_hide_caller(const struct frame *frames, size_t count);

/*
 * Sets a site's frame to the innermost that is no wrapper, and `via`. It gets the class that its
 * frames are known for, or else CLASS_UNKNOWN if its kind may be idle. Returns what the lock is
 * called, if they tell; the text is static.
 */
const char *site_set_caller(struct profile_site *site, const struct frame *frames, size_t count);

/*
 * Whether a lock of that name is known to give each waiter a word of its own. Only then is a circle
 * of wakes taken for a lock: the idle workers of a work-stealing pool can form one too.
 */
bool lock_parks_waiters(const char *lock_name);

/* Whether the site's idle thread is known to hold any lock that is taken on the same line. */
bool site_idles_with_lock(const struct profile_site *site);

#endif
