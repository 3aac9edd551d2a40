/* Follows every segment in the folder, and enters what is new in each into a ledger. */
#ifndef SPINSHIM_TOOLS_SERVE_WATCH_H
#define SPINSHIM_TOOLS_SERVE_WATCH_H

#include "tools/cli/errors.h"
#include "tools/metrics/ledger.h"

struct watch {
    struct ledger ledger;
    struct watched *segments;
    size_t segment_count;
    uint64_t refreshed_ns;
};

/* The caller settles the ledger. False if the folder cannot be read; nothing is forgotten then. */
bool watch_refresh(struct watch *watch, char error[ERROR_MAX]);

void watch_free(struct watch *watch);

#endif
