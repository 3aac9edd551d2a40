/* The user's own word on which waits are contention: SPINSHIM_CONTENTION and SPINSHIM_IDLE. */
#ifndef SPINSHIM_TOOLS_SEGMENT_OVERRIDES_H
#define SPINSHIM_TOOLS_SEGMENT_OVERRIDES_H

#include "tools/model/model.h"

/* The class of the first pattern that matches the frame's function or place; else CLASS_UNKNOWN. */
enum wait_class override_for(const struct frame *frame);

/* Tells on stderr of each pattern that has matched no frame so far. */
void complain_of_unused_overrides(const struct profile *profile);

#endif
