/* The kinds of wait, and how each one's holders are found. */
#ifndef SPINSHIM_TOOLS_WHY_EDGES_H
#define SPINSHIM_TOOLS_WHY_EDGES_H

#include "tools/why/graph.h"
#include "tools/why/looks.h"

/* Gives an edge to each thread that is stuck in a known kind of wait. Locks are `blocked` already.
 */
void hang_find_edges(struct hang *hang, const struct looks *looks);

#endif
