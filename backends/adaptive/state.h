/* What the waiters for one lock share under `adaptive`. Like all of a bucket, it is only advice. */
#ifndef SPINSHIM_BACKENDS_ADAPTIVE_STATE_H
#define SPINSHIM_BACKENDS_ADAPTIVE_STATE_H

#include <stdalign.h>

#include "backends/adaptive/trial.h"

struct adaptive_state {
    _Atomic uint32_t watcher;  /* see backends/adaptive/parking.h */
    _Atomic uint32_t spinners; /* a period of SPIN_NS, above a count of those who spin in it */
    alignas(64) struct trial trial;
};

#endif
