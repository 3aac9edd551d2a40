/* Figures for people, and from them. A result lives to the end of its statement. */
#ifndef SPINSHIM_TOOLS_CLI_UNITS_H
#define SPINSHIM_TOOLS_CLI_UNITS_H

#include <stdbool.h>
#include <stdint.h>

#include "profile/schema.h"

#define NS_PER_SECOND UINT64_C(1000000000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_US UINT64_C(1000)
#define US_PER_SECOND UINT64_C(1000000)

struct unit_text {
    char text[56];
};

struct unit_text human_time(total_t nanoseconds);        /* 870 ns, 12.3 us, 1.50 s, 2.5 min */
struct unit_text human_count(total_t count);             /* 1,234,567 */
struct unit_text human_number(double number);            /* 0.25, 87.1, 12.3k, 4.56M */
struct unit_text human_bytes(uint64_t bytes);            /* 1.5 MiB */
struct unit_text human_share(double part, double whole); /* 12.3%, <0.1%, or - if whole is 0 */

/* All the digits and nothing else, since printf() cannot write 128 bits. */
struct unit_text decimal(total_t number);

/* In the local time zone: "2031-05-17 14:03:27.512", and that zone's name. */
struct unit_text clock_time(uint64_t unix_us);
struct unit_text clock_zone(uint64_t unix_us);

/* "" or "s". */
const char *plural(total_t count);

/* Reads a positive time such as 10s, 1.5m, 250ms, 2 hours or 7d. A bare number is seconds. */
bool parse_duration(const char *text, uint64_t *nanoseconds);

/* Reads a whole decimal number without a sign. */
bool parse_count(const char *text, uint64_t *count);

uint64_t monotonic_ns(void);

#endif
