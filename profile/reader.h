/*
 * Takes a checked private copy of a segment. The file may be hostile, or be changing meanwhile: it
 * is read with pread, never mapped, and after segment_read() every string is terminated and every
 * number that names something is in range. Kinds, figures and context fields have this release's
 * numbers, whatever the library called them.
 */
#ifndef SPINSHIM_PROFILE_READER_H
#define SPINSHIM_PROFILE_READER_H

#include "profile/interval.h"

/* Whether this release can read the file. If not, `error` has the cause. */
bool segment_check(int file, struct summary *summary, char error[READER_ERROR_MAX]);

/* The interval since the program began. NULL on failure, with the cause in `error`. */
struct segment_copy *segment_read(int file, struct lookout lookout, char error[READER_ERROR_MAX]);

#endif
