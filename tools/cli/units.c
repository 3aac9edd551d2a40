#include "tools/cli/units.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "tools/cli/memory.h"

struct unit {
    const char *suffix;
    double size;
    double limit; /* from here on the next unit takes over */
};

/* Three significant digits, in the first unit that is large enough. */
static struct unit_text scaled(double value, const struct unit *units, size_t count, bool whole)
{
    struct unit_text result;
    const struct unit *unit = units;
    while (unit < units + count - 1 && fabs(value) / unit->size >= unit->limit)
        unit++;
    value /= unit->size;
    int decimals = (fabs(value) < 99.95) + (fabs(value) < 9.995);
    (void)snprintf(result.text, sizeof result.text, "%.*f%s", whole && unit == units ? 0 : decimals,
                   value, unit->suffix);
    return result;
}

struct unit_text human_time(total_t nanoseconds)
{
    static const struct unit units[] = {{" ns", 1, 999.5}, {" us", 1e3, 999.5}, {" ms", 1e6, 999.5},
                                        {" s", 1e9, 600},  {" min", 6e10, 120}, {" h", 3.6e12, 72},
                                        {" d", 8.64e13, 0}};
    return scaled((double)nanoseconds, units, COUNT_OF(units), true);
}

struct unit_text human_number(double number)
{
    static const struct unit units[] = {
        {"", 1, 999.5}, {"k", 1e3, 999.5}, {"M", 1e6, 999.5}, {"G", 1e9, 999.5}, {"T", 1e12, 0}};
    return scaled(number, units, COUNT_OF(units), number == floor(number));
}

struct unit_text human_bytes(uint64_t bytes)
{
    static const struct unit units[] = {
        {" B", 1, 1024}, {" KiB", 0x1p10, 1024}, {" MiB", 0x1p20, 1024}, {" GiB", 0x1p30, 0}};
    return scaled((double)bytes, units, COUNT_OF(units), true);
}

/* With `grouped`, a comma stands before every three digits from the right. */
static struct unit_text digits_of(total_t number, bool grouped)
{
    struct unit_text result = {{0}};
    char *end = result.text + sizeof result.text;
    char *start = end - 1;
    for (unsigned count = 0; count == 0 || number > 0; count++, number /= 10) {
        if (grouped && count > 0 && count % 3 == 0)
            *--start = ',';
        *--start = (char)('0' + number % 10);
    }
    memmove(result.text, start, (size_t)(end - start));
    return result;
}

struct unit_text decimal(total_t number)
{
    return digits_of(number, false);
}

struct unit_text human_count(total_t count)
{
    return digits_of(count, true);
}

struct unit_text human_share(double part, double whole)
{
    struct unit_text result;
    if (whole <= 0)
        return (struct unit_text){"-"};
    double percent = 100 * part / whole;
    if (percent > 0 && percent < 0.05)
        return (struct unit_text){"<0.1%"};
    (void)snprintf(result.text, sizeof result.text, "%.*f%%", percent < 99.95, percent);
    return result;
}

static struct tm local_time(uint64_t unix_us)
{
    struct tm parts = {0};
    time_t seconds = (time_t)(unix_us / (NS_PER_SECOND / NS_PER_US));
    (void)localtime_r(&seconds, &parts);
    return parts;
}

struct unit_text clock_time(uint64_t unix_us)
{
    struct unit_text result;
    struct tm parts = local_time(unix_us);
    size_t length = strftime(result.text, sizeof result.text, "%Y-%m-%d %H:%M:%S", &parts);
    (void)snprintf(result.text + length, sizeof result.text - length, ".%03u",
                   (unsigned)(unix_us / 1000 % 1000));
    return result;
}

struct unit_text clock_zone(uint64_t unix_us)
{
    struct unit_text result = {""};
    struct tm parts = local_time(unix_us);
    (void)strftime(result.text, sizeof result.text, "%Z", &parts);
    return result;
}

const char *plural(total_t count)
{
    return count == 1 ? "" : "s";
}

bool parse_duration(const char *text, uint64_t *nanoseconds)
{
    static const struct {
        const char *suffix;
        double size;
    } units[] = {{"", 1e9},          {"ns", 1},         {"us", 1e3},       {"ms", 1e6},
                 {"s", 1e9},         {"secs", 1e9},     {"seconds", 1e9},  {"m", 6e10},
                 {"mins", 6e10},     {"minutes", 6e10}, {"h", 3.6e12},     {"hrs", 3.6e12},
                 {"hours", 3.6e12},  {"d", 8.64e13},    {"days", 8.64e13}, {"w", 6.048e14},
                 {"weeks", 6.048e14}};
    char *end;
    text += strspn(text, " ");
    double number = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789."))
        return false;
    end += strspn(end, " ");
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        double value = round(number * units[i].size);
        const char *suffix = units[i].suffix;
        const bool singular = strlen(end) > 1 && strlen(end) + 1 == strlen(suffix);
        if (strncasecmp(end, suffix, strlen(suffix) + 1 - 2 * singular) == 0 && value >= 1 &&
            value < 0x1p62) {
            *nanoseconds = (uint64_t)value;
            return true;
        }
    }
    return false;
}

bool parse_count(const char *text, uint64_t *count)
{
    char *end;
    if (!isdigit((unsigned char)*text))
        return false;
    errno = 0;
    *count = strtoull(text, &end, 10);
    return errno == 0 && *end == '\0';
}

uint64_t monotonic_ns(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}
