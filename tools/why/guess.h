/* Where a lock does not record its holder, finds the threads that may be it. */
#ifndef SPINSHIM_TOOLS_WHY_GUESS_H
#define SPINSHIM_TOOLS_WHY_GUESS_H

#include "tools/why/graph.h"
#include "tools/why/looks.h"

void hang_guess_holders(struct hang *hang, const struct looks *looks);

#endif
