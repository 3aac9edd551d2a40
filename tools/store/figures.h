/* The keys of a site that come from the schema's tables of figures and histograms. */
#ifndef SPINSHIM_TOOLS_STORE_FIGURES_H
#define SPINSHIM_TOOLS_STORE_FIGURES_H

#include "tools/store/mapping.h"

void figures_write(json_t *object, const void *item, const struct profile *profile);
void figures_read(struct loading *loading, const json_t *object, void *item);

#endif
