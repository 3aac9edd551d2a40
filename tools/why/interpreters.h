/* Python's and Java's own frames and locks, as py-spy and jcmd tell them. */
#ifndef SPINSHIM_TOOLS_WHY_INTERPRETERS_H
#define SPINSHIM_TOOLS_WHY_INTERPRETERS_H

#include "tools/why/graph.h"
#include "tools/why/looks.h"

/*
 * Adds the frames and the edges of each interpreter that has a thread which waits or is waited for,
 * or with `all`, of every one in the program. Sets `tool_problem` if a tool is missing or fails.
 */
void hang_ask_interpreters(struct hang *hang, const struct looks *looks, bool all);

#endif
