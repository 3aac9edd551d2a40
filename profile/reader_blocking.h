/* The reader's part for PostgreSQL's blockers and deadlocks. */
#ifndef SPINSHIM_PROFILE_READER_BLOCKING_H
#define SPINSHIM_PROFILE_READER_BLOCKING_H

#include "profile/reader_image.h"

void reader_add_blocking(struct reading *reading, const struct view *view);

#endif
