/*
 * A lease is one thread's set of open counters. A process has a fixed number, and an idle one can
 * be taken over, so threads that exit with one leak nothing.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_COUNTERS_LEASE_H
#define SPINSHIM_INTERPOSE_RECORD_COUNTERS_LEASE_H

#include "interpose/record/counters/events.h"
#include "interpose/record/counters/page.h"

/* Keeps `choice`, and writes the counters' notes. False if there will be no leases. */
bool leases_start(const struct event_choice *choice);

/* False for good once the kernel has refused, or a filter may forbid asking. */
bool leases_are_possible(void);

/* These two make system calls. */
bool lease_take(uint64_t now);
void lease_return(void);

/* Whether the calling thread has one. It may have been taken over, or lost in a fork. */
bool lease_is_held(void);

/* How often the thread has lost its CPU since it took the lease. */
uint64_t lease_switches(void);

/* A reading for each of the chosen events; false if there is none to be had just now. */
bool lease_read(struct counter_reading *readings, uint64_t now);

#endif
