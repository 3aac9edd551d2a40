/* The server's profile, as the views see it. Everything lives in the current memory context. */
#ifndef SPINSHIM_EXTENSION_READING_H
#define SPINSHIM_EXTENSION_READING_H

#include "profile/analysis/sums.h"
#include "profile/reader.h"

struct reading {
    const char *path;
    struct segment_copy *copy;
};

/* Opens the server's profile, or raises an error. Close it with CloseTransientFile(). */
int profile_open(int flags, const char **path);

/* All that the profile holds. */
struct reading *reading_take(void);

/* What came after the baseline, with a warning for whatever the profile has missed. */
struct reading *reading_for_view(void);

/* Whether a tally is waiting for a lock, as opposed to waiting for work. */
static inline bool is_contention(const struct tally *tally)
{
    return !kind_has((enum lock_kind)tally->site.kind, ABILITY_IDLE);
}

struct part *reading_parts(const struct reading *reading, size_t *count);

/* Only exported functions have names here. These give NULL for what they do not know. */
const char *place_function(const struct segment_copy *copy, place_t place);
const char *site_function(const struct segment_copy *copy, const struct site *site);
const char *site_location(const struct segment_copy *copy, const struct site *site);

static inline const char *site_lock(const struct site *site)
{
    return site->lock_name[0] ? site->lock_name : NULL;
}

static inline uint64_t less(uint64_t figure, uint64_t taken)
{
    return figure > taken ? figure - taken : 0;
}

#endif
