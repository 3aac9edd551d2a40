/* A profile as weighted stacks, which is what folded text, pprof and flame graphs are made of. */
#ifndef SPINSHIM_TOOLS_SHOW_SAMPLES_H
#define SPINSHIM_TOOLS_SHOW_SAMPLES_H

#include <stdio.h>

#include "tools/model/model.h"

enum view {
    VIEW_WAITERS, /* contention under the code that waited, and unknown waits under a root of their
                     own */
    VIEW_HOLDERS, /* contention, under the code that is blamed for it */
    VIEW_IDLE,
    VIEW_UNKNOWN,
    VIEW_COUNT
};

extern const char *const view_names[VIEW_COUNT + 1]; /* ends with NULL */

struct sample {
    const struct profile_site *site;
    const struct frame *frames; /* innermost first */
    size_t depth;               /* at least 1 */
    total_t count;
    total_t ns;
};

struct samples {
    struct sample *items; /* to free */
    size_t count;
    total_t ns;
};

/*
 * A site without stacks gives a sample of one frame, so the totals are always the profile's.
 * Samples that begin with the same functions are next to each other.
 */
struct samples samples_of(const struct profile *profile, enum view view);

/* The function at a level, where 0 is the outermost; NULL beyond the innermost. */
const char *sample_label(const struct sample *sample, size_t level);

/* Orders by functions alone; 0 if they are all the same. */
int sample_compare(const struct sample *first, const struct sample *second);

#define PPROF_MISSING "this spinshim was built without protobuf-c, which pprof's format needs"

#endif
