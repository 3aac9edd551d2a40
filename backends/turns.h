/*
 * Threads that share a CPU and mostly wait for one lock take short turns on it.
 *
 * Left to the scheduler, each runs for milliseconds and is then pre-empted, as likely as not while
 * holding the lock. Yielding at the start of a wait rotates them faster, and never with that lock
 * held. It would also hand the CPU to any unrelated program, so a thread that finds its yields
 * going to those stops making them for a while. Nor does it yield if others have run on its CPU
 * during its turn: then they rotate already.
 */
#ifndef SPINSHIM_BACKENDS_TURNS_H
#define SPINSHIM_BACKENDS_TURNS_H

#include <stdint.h>

/* Yields if this thread's turn is over. Returns the time after that. */
uint64_t turn_check(uint64_t now);

void turn_add_spinning(uint64_t duration_ns);

#endif
