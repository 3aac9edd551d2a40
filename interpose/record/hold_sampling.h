/* Which holds are timed and which are blamed. A weight is how many holds one stands for, or 0. */
#ifndef SPINSHIM_INTERPOSE_RECORD_HOLD_SAMPLING_H
#define SPINSHIM_INTERPOSE_RECORD_HOLD_SAMPLING_H

#include "interpose/platform/state.h"
#include "profile/record.h"

/* How many holds this thread passes over before its next sample. */
extern HIDDEN THREAD_LOCAL uint8_t timing_skips;
extern HIDDEN THREAD_LOCAL uint8_t blame_skips;

/* Whether the record's holds are so many and so short that only a sample should be timed. */
bool timing_is_sampled(const struct record *record);

uint8_t next_timing_weight(void);
uint8_t next_mutex_blame_weight(void);

#endif
