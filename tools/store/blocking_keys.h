/* The keys of blockers and deadlocks. */
#ifndef SPINSHIM_TOOLS_STORE_BLOCKING_KEYS_H
#define SPINSHIM_TOOLS_STORE_BLOCKING_KEYS_H

#include "tools/store/mapping.h"

extern const struct key blocking_keys[]; /* of a struct blocking_log */
extern const struct key deadlock_keys[];

/* Parts of a struct blocking. A link's keys include the amounts'. */
extern const struct key root_keys[];
extern const struct key link_keys[];
extern const struct key amount_keys[];

/* The key "wanted" of a stall, which only PostgreSQL's have. */
void write_wanted(json_t *object, const void *item, const struct profile *profile);
void read_wanted(struct loading *loading, const json_t *object, void *item);

#endif
