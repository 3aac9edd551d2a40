/* Which holds are timed and which have their callers kept. */
#ifndef SPINSHIM_INTERPOSE_RECORD_HOLD_SAMPLING_H
#define SPINSHIM_INTERPOSE_RECORD_HOLD_SAMPLING_H

#include "interpose/platform/state.h"
#include "profile/record.h"

/* How many holds this thread passes over before its next sample. */
extern HIDDEN THREAD_LOCAL uint8_t timing_skips;
extern HIDDEN THREAD_LOCAL uint8_t caller_skips;

/* Whether the record's holds are so many and so short that only a sample should be timed. */
bool timing_is_sampled(const struct record *record);

/* How many holds this one stands for, or 0. */
uint8_t next_timing_weight(void);
bool callers_are_due(void);

#endif
