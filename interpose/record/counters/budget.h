/*
 * When counters may be opened. They are not free: opening and closing take 100 us, each context
 * switch of a counted thread about 1.5 us, and the first open on a machine that has had no perf
 * event for a second stalls for 10 ms. So a program and its forks share one budget of short leases.
 *
 * All of it is relaxed, since a race costs one lease more or less.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_COUNTERS_BUDGET_H
#define SPINSHIM_INTERPOSE_RECORD_COUNTERS_BUDGET_H

#include <stdbool.h>
#include <stdint.h>

/* `asked_for`: the user named events, so they need not be earned by waiting. False on failure. */
bool budget_start(bool asked_for);

/* True if this is a good time to ask for a lease, which every short wait cannot afford. */
bool budget_add_waiting(uint64_t now, uint64_t wait_ns);

/* `in_wait`: a stall would fall inside a wait, rather than after an unlock. */
bool budget_allows(uint64_t now, bool in_wait);
void budget_take(uint64_t now);

#endif
