/*
 * The profile itself is never reset, because the command and its exporter read it too. The views
 * subtract an earlier interval instead, kept in a folder that backups leave out.
 */
#ifndef SPINSHIM_EXTENSION_BASELINE_H
#define SPINSHIM_EXTENSION_BASELINE_H

#include "profile/interval.h"

void baseline_save(const struct segment_copy *interval);

/* NULL if the profile that began at that time has none. It lives in the current memory context. */
const struct segment_copy *baseline_load(uint64_t started_unix_ns);

#endif
