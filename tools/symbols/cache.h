/* Keeps binaries open between snapshots, so that a live view reads each one once. */
#ifndef SPINSHIM_TOOLS_SYMBOLS_CACHE_H
#define SPINSHIM_TOOLS_SYMBOLS_CACHE_H

#include "tools/symbols/binary.h"

/* Call it before naming a segment's places: binaries are opened with its owner's rights. */
void cache_act_for(const struct stat *segment);

/* The binary stays valid until the next cache_trim(). It holds no descriptor. */
struct binary *cache_binary(const struct module_entry *module, const struct module_origin *origin);

/* Closes the least recently used binaries beyond the cache's limits. */
void cache_trim(void);

#endif
