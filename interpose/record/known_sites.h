/*
 * The record and detail of a wait.
 *
 * Finding them means walking the stack and searching the segment, which takes longer than many a
 * critical section. So the answer is kept, with the places on the stack where the walk found its
 * return addresses. If those words are the same at a later wait, so is the answer.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_KNOWN_SITES_H
#define SPINSHIM_INTERPOSE_RECORD_KNOWN_SITES_H

#include "interpose/record/origin.h"

/* Either may be NULL if the segment is full. */
struct site_entries {
    struct record *record;
    struct detail *detail;
};

/* A waiter's record has its histogram of waits, and of spins if `counts_spins`. */
struct site_entries site_entries_for(const struct origin *origin, bool counts_spins);

/* For when code has been unloaded, since other code may take its addresses. */
void known_sites_forget(void);

#endif
