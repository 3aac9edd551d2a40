/* Progress and time left, on stderr: one line that is rewritten on a terminal, a few in a log. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_PROGRESS_H
#define SPINSHIM_TOOLS_EXPERIMENTS_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct progress {
    bool quiet;
    size_t total; /* the caller lowers it for runs that it skips */
    size_t begun;
    uint64_t started_ns;
    uint64_t logged_ns;
};

/* Announces the next run. */
void progress_step(struct progress *progress, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Makes way for other output. */
void progress_clear(const struct progress *progress);

#endif
