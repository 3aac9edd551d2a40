/* Moments as people type them. */
#ifndef SPINSHIM_TOOLS_CLI_WHEN_H
#define SPINSHIM_TOOLS_CLI_WHEN_H

#include <stdbool.h>
#include <stdint.h>

#define WHEN_EXAMPLES "03:12, '2026-12-30 03:12', 2026-12-30T03:12:00Z or an age such as 15m"

uint64_t unix_now_us(void);

/*
 * Reads ISO 8601 with or without a zone, a time of day, an age, "now", or "@" and the seconds since
 * 1970. A time of day is the latest one up to `latest_us`, and an age counts back from `now_us`.
 */
bool parse_when(const char *text, uint64_t now_us, uint64_t latest_us, uint64_t *unix_us);

#endif
