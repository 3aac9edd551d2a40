/* Gives a waiter what its backend needs to know about the lock, the thread and the time. */
#ifndef SPINSHIM_INTERPOSE_RECORD_PREPARE_H
#define SPINSHIM_INTERPOSE_RECORD_PREPARE_H

#include "backends/waiter.h"
#include "interpose/record/origin.h"

/* Maps the table that waiters share. If it returns false, only `native` can run. */
bool prepare_start(void);

/* Completes a waiter that has its protocol, deadline and spec. `shared`: between processes. */
void choice_prepare(struct waiter *waiter, const struct origin *origin, bool shared, uint64_t now);

#endif
