/* Gives names to the places of one snapshot. */
#ifndef SPINSHIM_TOOLS_SEGMENT_NAMING_H
#define SPINSHIM_TOOLS_SEGMENT_NAMING_H

#include "tools/segment/steps.h"
#include "tools/symbols/binary.h"

struct naming {
    struct profile *profile; /* gets the strings, and the modules that were needed */
    const struct snapshot *snapshot;
    unsigned flags;
    struct binary *binaries[MODULES_MAX + 1];
};

/* Fills `frames` with the functions at a return address, innermost first; at least one. */
size_t name_place(struct naming *naming, place_t place, struct frame frames[INLINE_DEPTH_MAX]);

/* Sets the kind, the frame, the lock, and the class as far as the frames tell it. */
void name_site(struct naming *naming, const struct site *source, struct profile_site *site);

#endif
