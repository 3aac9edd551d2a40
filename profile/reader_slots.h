/* Reads what threads' slots and the rings hold: waits not yet in their records, and stalls. */
#ifndef SPINSHIM_PROFILE_READER_SLOTS_H
#define SPINSHIM_PROFILE_READER_SLOTS_H

#include "profile/reader_image.h"

/* Takes the reading's two images, and notes the time. */
bool reader_fetch_images(struct reading *reading);

/* The copy must have its tallies and details, in order. */
void reader_add_slots(struct reading *reading);

#endif
