/* How a thread that keeps retaking a lock makes way for a waiter that `adaptive` finds starving. */
#ifndef SPINSHIM_BACKENDS_ADAPTIVE_H
#define SPINSHIM_BACKENDS_ADAPTIVE_H

#include "backends/waiter.h"

/*
 * To be asked after a release that woke somebody. If so, the thread should skip its next fast
 * attempt on this lock, and wait with `steps_aside` set.
 */
bool adaptive_has_starving(uintptr_t identity);

#endif
