/* The stacks of a hang, whose threads start with one for each of the looks', in the same order. */
#ifndef SPINSHIM_TOOLS_WHY_STACKS_H
#define SPINSHIM_TOOLS_WHY_STACKS_H

#include "tools/why/graph.h"
#include "tools/why/looks.h"

void hang_take_stacks(struct hang *hang, struct looks *looks);
void hang_stop_for_stacks(struct hang *hang, struct looks *looks, bool of_all);

#endif
