#include "tools/cli/when.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"

#define DIGITS "0123456789"

uint64_t unix_now_us(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * US_PER_SECOND + (uint64_t)now.tv_nsec / NS_PER_US;
}

/* Moves past `word` and the spaces after it, if the text starts with it. */
static bool take_word(const char **text, const char *word)
{
    if (strncasecmp(*text, word, strlen(word)) != 0)
        return false;
    *text += strlen(word);
    *text += strspn(*text, " \t\r\n");
    return true;
}

/* Likewise for the first of strptime()'s formats that fits. They end with NULL. */
static bool take_format(const char **text, struct tm *parts, const char *const *formats)
{
    for (; *formats; formats++) {
        struct tm tried = *parts;
        const char *end = strptime(*text, *formats, &tried);
        if (end && !isdigit((unsigned char)*end)) {
            *parts = tried;
            *text = end;
            return take_word(text, "");
        }
    }
    return false;
}

#define TAKE(text, parts, ...) take_format(text, parts, (const char *const[]){__VA_ARGS__, NULL})

/* "15m", "1h30m", "-2 hours" or "3 days ago". A bare number could be an hour, so it is refused. */
static bool parse_age(const char *text, uint64_t *age_us)
{
    (void)(take_word(&text, "now-") || take_word(&text, "-"));
    for (*age_us = 0; isdigit((unsigned char)*text) && *age_us < UINT64_MAX / NS_PER_US;) {
        const char *unit = text + strspn(text, DIGITS ". ");
        const char *end = unit;
        uint64_t ns = 0;
        while (isalpha((unsigned char)*end))
            end++;
        char *part = must(strndup(text, (size_t)(end - text)));
        const bool valid = end > unit && (parse_duration(part, &ns) || strtod(part, NULL) == 0);
        free(part);
        if (!valid)
            return false;
        *age_us += ns / NS_PER_US;
        text = end + strspn(end, " \t\r\n");
        if (!*text || (take_word(&text, "ago") && !*text))
            return true;
    }
    return false;
}

/* Takes UTC, an offset, or a name of the local zone, which says whether it is summer time. */
static bool take_zone(const char **text, struct tm *parts, long *offset)
{
    struct tm zone = {0};
    const bool utc = take_word(text, "UTC") || take_word(text, "GMT") || take_word(text, "Z");
    const bool numeric = TAKE(text, &zone, "%z");
    *offset = zone.tm_gmtoff;
    for (int summer = 0; summer < 2 && !utc && !numeric; summer++) {
        if (**text && take_word(text, tzname[summer]))
            parts->tm_isdst = summer;
    }
    return utc || numeric;
}

static bool parse_moment(const char *text, time_t now, time_t latest, double *seconds)
{
    struct tm parts;
    long offset;
    double fraction = 0;
    const bool yesterday = take_word(&text, "yesterday");
    const bool named = yesterday || take_word(&text, "today");
    tzset();
    (void)localtime_r(named ? &now : &latest, &parts);
    parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
    parts.tm_isdst = -1;
    const bool basic = strspn(text, DIGITS) == strlen("20261230");
    const bool dated = named || TAKE(&text, &parts, basic ? "%Y%m%d" : "%Y-%m-%d", "%Y/%m/%d");
    const bool joined = dated && take_word(&text, "T");
    const bool timed = TAKE(&text, &parts, "%I:%M:%S %p", "%I:%M %p", "%I %p", "%T", "%R") ||
                       (joined && TAKE(&text, &parts, "%H%M%S", "%H%M", "%H"));
    if (timed && (*text == '.' || *text == ',')) {
        for (int place = 1; isdigit((unsigned char)*++text); place++)
            fraction += (*text - '0') / pow(10, place);
        (void)take_word(&text, "");
    }
    const bool zoned = take_zone(&text, &parts, &offset);
    if (*text || !(timed || (dated && !joined)))
        return false;
    /* Without a date, go back from tomorrow, which it may be already in another zone. */
    for (int days = dated ? -yesterday : 1;; days--) {
        struct tm tried = parts;
        tried.tm_mday += days;
        const time_t moment = zoned ? timegm(&tried) - offset : mktime(&tried);
        *seconds = (double)moment + fraction;
        if (dated || moment <= latest)
            return !dated || named || tried.tm_mday == parts.tm_mday; /* there is no 30 February */
    }
}

bool parse_when(const char *text, uint64_t now_us, uint64_t latest_us, uint64_t *unix_us)
{
    uint64_t age_us = 0;
    double seconds;
    (void)take_word(&text, "");
    const char *rest = text;
    if ((take_word(&rest, "now") && !*rest) || parse_age(text, &age_us)) {
        *unix_us = age_us < now_us ? now_us - age_us : 0;
        return true;
    }
    if (take_word(&text, "@")) {
        char *end;
        seconds = strtod(text, &end);
        if (end == text || *end)
            return false;
    } else if (!parse_moment(text, (time_t)(now_us / US_PER_SECOND),
                             (time_t)(latest_us / US_PER_SECOND), &seconds)) {
        return false;
    }
    if (!(seconds > -1e5 && seconds < 1e10))
        return false;
    *unix_us = (uint64_t)round(fmax(0, seconds) * US_PER_SECOND);
    return true;
}
