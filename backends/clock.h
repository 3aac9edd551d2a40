/*
 * system_now() reads CLOCK_MONOTONIC. Where the kernel keeps that clock from the CPU's counter, a
 * thread asks libc only once a millisecond, and in between scales the counter itself, which takes
 * less than half as long. A thread's readings never fall, and are within about a microsecond of
 * the kernel's.
 */
#ifndef SPINSHIM_BACKENDS_CLOCK_H
#define SPINSHIM_BACKENDS_CLOCK_H

#define CLOCK_SOURCE_FILE "/sys/devices/system/clocksource/clocksource0/current_clocksource"

/* Takes the text of that file. Until then, every reading is libc's. */
void clock_start(const char *source);

#endif
