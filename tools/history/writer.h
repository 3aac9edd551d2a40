/*
 * Writes a history. All that one look at the programs found goes into one transaction, with the
 * record that its time was covered. So a kill loses a whole look or nothing, and leaves a gap.
 */
#ifndef SPINSHIM_TOOLS_HISTORY_WRITER_H
#define SPINSHIM_TOOLS_HISTORY_WRITER_H

#include "tools/history/database.h"
#include "tools/model/model.h"

struct history_limits {
    uint64_t keep_us;
    uint64_t bytes;
};

#define HISTORY_LIMITS_DEFAULT                             \
    {                                                      \
        7 * 86400 * UINT64_C(1000000), UINT64_C(400) << 20 \
    }

struct writer {
    struct database database;
    struct history_limits limits;
    uint64_t tidied_us;
};

/* One life of a program. */
struct run {
    const char *name;
    uint32_t uid;
    uint64_t started_us;
    char *backend;         /* the last that was written; NULL before that. Free it. */
    uint64_t described_us; /* when its settings were last written */
};

/* Begins the transaction of a look that covers `period`. */
void writer_begin(struct writer *writer, struct period period);

/* Adds what a program did in a part of that period. It trims the profile. */
void writer_add(struct writer *writer, struct run *run, struct profile *profile,
                struct period period);

/* Commits, and now and then merges and removes older intervals. */
bool writer_end(struct writer *writer, uint64_t now_us, char error[ERROR_MAX]);

#endif
