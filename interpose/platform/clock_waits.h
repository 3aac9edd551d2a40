/*
 * glibc has the five clock waits from 2.30 on. The library exports them everywhere, so a program
 * that looks for them at run time finds them on an older glibc too, and they have to work there.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_CLOCK_WAITS_H
#define SPINSHIM_INTERPOSE_PLATFORM_CLOCK_WAITS_H

#include "interpose/platform/next_functions.h"

/* Fills in those that were not found, with versions that are built on the timed waits.
 * `home` is where `functions` will be once they are in use. */
void clock_waits_supply(struct next_functions *functions, const struct next_functions *home);

#endif
