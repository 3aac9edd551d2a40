/* The steps from a snapshot to a profile, which build.c takes in turn. */
#ifndef SPINSHIM_TOOLS_SEGMENT_STEPS_H
#define SPINSHIM_TOOLS_SEGMENT_STEPS_H

#include "tools/model/assembly.h"
#include "tools/segment/reading.h"

/* Sets `backend_history`, once the rules and the start are known. `earlier` may be NULL. */
void profile_describe_switches(struct profile *profile, const struct header_copy *earlier,
                               const struct header_copy *later);

/* Adds what found no room in the segment, and warns of it. */
void profile_add_overflow(struct profile *profile, const struct segment_copy *copy);

/* A backend with its options, or "damaged". */
const char *spec_text(struct pool *pool, uint64_t packed);

/* Adds a snapshot's recent long waits. `sites` stand for its tallies, and have their classes. */
void profile_add_stalls(struct profile *profile, const struct profile_site *sites,
                        const struct snapshot *snapshot);

/*
 * Sets the class of one snapshot's sites. They have their names, figures and stacks, and are not
 * merged yet. Their ongoing waits, and the callers behind wrappers, then take the class over.
 * The evidence is each site's whole life, even in a window.
 */
void sites_classify(struct profile *profile, struct profile_site *sites,
                    const struct snapshot *snapshot);

/*
 * Moves one role's figures from the site with that index to new sites for the callers
 * that its stacks show.
 */
void profile_look_through(struct profile *profile, size_t wrapper, enum stack_role role);

#endif
