/* What the server itself can add to the advice, beyond the profile. */
#ifndef SPINSHIM_EXTENSION_PRESENT_H
#define SPINSHIM_EXTENSION_PRESENT_H

#include "extension/reading.h"
#include "profile/analysis/advice.h"

/*
 * The profile's waiting, and the heavyweight waits that are going on in sessions without the
 * library. `unseen` is the number of those.
 */
struct workload present_workload(const struct reading *reading, size_t *unseen);

/* A sentence on a session that has too many subtransactions now; NULL if there is none. */
const char *present_overflow(void);

/* Whether this server is set not to compute query ids. */
bool query_ids_are_off(void);

#endif
