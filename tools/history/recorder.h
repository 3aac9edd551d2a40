/* Follows every program in the folder of profiles, and writes what each does to a history. */
#ifndef SPINSHIM_TOOLS_HISTORY_RECORDER_H
#define SPINSHIM_TOOLS_HISTORY_RECORDER_H

#include "tools/history/writer.h"

struct recorder;

/*
 * It holds the file from now on, and begins with a first look. NULL on failure, and `taken` says
 * whether that is only because another recorder holds the file.
 */
struct recorder *recorder_start(const char *path, struct history_limits limits, bool *taken,
                                char error[ERROR_MAX]);

/*
 * Does what is due, and returns the nanoseconds until it should be called again. It tells of
 * trouble on stderr, and goes on. Like all that makes profiles, it is for one thread at a time.
 */
uint64_t recorder_step(struct recorder *recorder);

/* Takes a last look. */
void recorder_stop(struct recorder *recorder);

#endif
