/* Watches a running program, window by window: its profile if it has one, and from outside. */
#ifndef SPINSHIM_TOOLS_SAMPLER_OBSERVER_H
#define SPINSHIM_TOOLS_SAMPLER_OBSERVER_H

#include "tools/target/target.h"

/*
 * Like target_open(). For a live process without
 * a profile, `target->file` is -1. `pid` is that of the process that `name` gives, or else 0.
 * With `live`, such a process is preferred to a finished profile that has the same pid.
 */
bool target_open_or_process(struct target *target, const char *name, bool live, int32_t *pid,
                            char error[ERROR_MAX]);

struct observer;

/* For what the function above gave, unless it is a saved profile. NULL on failure. */
struct observer *observer_start(const struct target *target, int32_t pid, char error[ERROR_MAX]);
void observer_free(struct observer *observer);

/* For watching for ever: see sampler_be_thrifty(). The cause of a first long wait may be missed. */
void observer_be_thrifty(struct observer *observer);

bool observer_sees_it_running(const struct observer *observer);

/* Ends one window and begins the next. The first window begins at the first mark. */
bool observer_mark(struct observer *observer, char error[ERROR_MAX]);

/* The last window; or all up to the last mark, if that is asked for or there is no window yet. */
struct profile *observer_profile(const struct observer *observer, bool window);

/* An empty profile for a sampler to fill, of a process that has none. It ends now. */
struct profile *profile_of_bare_process(const char *program, int32_t pid, uint64_t duration_ns);

#endif
