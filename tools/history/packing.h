/*
 * An interval as a history stores it: a saved profile in zlib's format, without what follows from
 * the rest, and with the numbers of its sites in lines of text. docs/history.md describes it.
 */
#ifndef SPINSHIM_TOOLS_HISTORY_PACKING_H
#define SPINSHIM_TOOLS_HISTORY_PACKING_H

#include <jansson.h>

#include "tools/model/model.h"

/* A new row with the columns "size", "stored" and "profile". It leaves out the texts of queries. */
json_t *profile_pack(const struct profile *profile);

/* From such a row, with its texts in `pool`. It is not finished yet. NULL if it is damaged. */
struct profile *profile_unpack(const json_t *row, struct pool *pool);

#endif
