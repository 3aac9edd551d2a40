/*
 * The steps from the looks to a hang, in the order in which hang.c takes them. The hang's threads
 * start with one for each of the looks', in the same order.
 */
#ifndef SPINSHIM_TOOLS_WHY_STEPS_H
#define SPINSHIM_TOOLS_WHY_STEPS_H

#include "tools/why/graph.h"
#include "tools/why/looks.h"

void hang_take_stacks(struct hang *hang, struct looks *looks);

/* Gives an edge to each thread that is stuck in a known way. Locks are `blocked` already. */
void hang_find_edges(struct hang *hang, const struct looks *looks);

/*
 * Adds the frames and the edges of each interpreter that has a thread which waits or is waited for,
 * or with `all`, of every one in the program. Sets `tool_problem` if a tool is missing or fails.
 */
void hang_ask_interpreters(struct hang *hang, const struct looks *looks, bool all);

void hang_guess_holders(struct hang *hang, const struct looks *looks);
void hang_stop_for_stacks(struct hang *hang, struct looks *looks, bool of_all);

#endif
