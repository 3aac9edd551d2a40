#include <stdlib.h>

#include "tests/support/unit.h"
#include "tools/cli/units.h"
#include "tools/cli/when.h"

/* 2026-12-30 12:00:00 UTC, which is 13:00 in the zone of these tests. */
#define NOW INT64_C(1798632000)
#define HOUR INT64_C(3600)
#define NIGHT (NOW - 10 * HOUR + 720) /* 03:12 there */

static void spellings(void **state)
{
    static const struct {
        const char *text;
        int64_t seconds;
    } cases[] = {
        {"03:12", NIGHT},
        {" 3:12 ", NIGHT},
        {"03:12:07", NIGHT + 7},
        {"3:12 AM", NIGHT},
        {"3:12pm", NIGHT - 12 * HOUR},
        {"3am", NIGHT - 720},
        {"13:00", NOW},
        {"13:01", NOW + 60 - 24 * HOUR},
        {"02:12Z", NIGHT},
        {"today 03:12", NIGHT},
        {"yesterday 03:12", NIGHT - 24 * HOUR},
        {"2026-12-30 03:12", NIGHT},
        {"2026-12-30T03:12:00", NIGHT},
        {"2026-12-30t02:12:00z", NIGHT},
        {"2026-12-30T04:12:00+02:00", NIGHT},
        {"2026-12-29T21:12-0500", NIGHT},
        {"2026-12-30 02:12:00+00", NIGHT},
        {"2026-12-30 02:12:00.000 UTC", NIGHT},
        {"2026-12-30 03:12:00 CET", NIGHT},
        {"20261230T021200Z", NIGHT},
        {"20261230T0212Z", NIGHT},
        {"2026-12-30T03", NIGHT - 720},
        {"2026/12/30 03:12", NIGHT},
        {"2026-12-30", NOW - 13 * HOUR},
        {"2026-07-01 02:00", 1782864000},
        {"15m", NOW - 900},
        {"15 min ago", NOW - 900},
        {"-15m", NOW - 900},
        {"1h30m", NOW - 5400},
        {"1.5h", NOW - 5400},
        {"24H", NOW - 24 * HOUR},
        {"1 hour ago", NOW - HOUR},
        {"7d", NOW - 168 * HOUR},
        {"2 days", NOW - 48 * HOUR},
        {"0s", NOW},
        {"now", NOW},
        {"now-1h", NOW - HOUR},
        {"@1798600000", 1798600000},
    };
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        uint64_t us = 0;
        if (!parse_when(cases[i].text, NOW * US_PER_SECOND, NOW * US_PER_SECOND, &us) ||
            us != (uint64_t)cases[i].seconds * US_PER_SECOND)
            fail_msg("'%s' is off by %g s", cases[i].text,
                     (double)us / 1e6 - (double)cases[i].seconds);
    }
    uint64_t us = 0;
    assert_true(parse_when("03:12:00,25", NOW * US_PER_SECOND, NOW * US_PER_SECOND, &us));
    assert_int_equal(us, NIGHT * US_PER_SECOND + 250000);
}

static void nonsense_is_refused(void **state)
{
    static const char *const texts[] = {
        "",           "15",         "0312",     "25:00",      "03:61",     "2026-02-30",
        "2026-13-01", "12/30/2026", "30-12-26", "15 parsecs", "03:12 PST", "2026-12-30T",
        "1h30",       "@",          "@nan",     "soon",       "1 month"};
    (void)state;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        if (parse_when(texts[i], NOW * US_PER_SECOND, NOW * US_PER_SECOND, &(uint64_t){0}))
            fail_msg("'%s' was taken", texts[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(spellings),
                                       cmocka_unit_test(nonsense_is_refused)};
    (void)setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
