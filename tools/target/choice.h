/* Two servers are both `postgres`, and figures of the wrong one would go unnoticed. */
#ifndef SPINSHIM_TOOLS_TARGET_CHOICE_H
#define SPINSHIM_TOOLS_TARGET_CHOICE_H

#include "tools/target/listing.h"

/*
 * A sentence that lists `chosen` and then the other programs that the user may have meant by
 * `name`, which may be NULL. It is empty if there are none.
 */
void choice_describe(const struct listing *listing, const struct listed_segment *chosen,
                     const char *name, char text[ERROR_MAX]);

/* Gives the profile that sentence as a warning, for readers who do not see stderr. */
void choice_warn(struct profile *profile, const char *choice);

#endif
