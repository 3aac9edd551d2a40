/* Human units, durations, and text that is safe for a terminal. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"

static void units_round_into_the_next(void **state)
{
    (void)state;
    assert_string_equal(human_time(999).text, "999 ns");
    assert_string_equal(human_time(9996).text, "10.0 us");
    assert_string_equal(human_time(999600).text, "1.00 ms");
    assert_string_equal(human_time(900 * NS_PER_SECOND).text, "15.0 min");
    assert_string_equal(human_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(human_share(1, 1e6).text, "<0.1%");
    assert_string_equal(human_share(0, 0).text, "-");
}

static void durations_are_read_strictly(void **state)
{
    static const char *const wrong[] = {"",    "s",    "0",    "-1s",     "1e3",
                                        "nan", "0x10", "1,5s", "9999999h"};
    uint64_t nanoseconds;
    (void)state;
    assert_true(parse_duration("1.5 M", &nanoseconds));
    assert_int_equal(nanoseconds, 90 * NS_PER_SECOND);
    assert_true(parse_duration("2", &nanoseconds));
    assert_int_equal(nanoseconds, 2 * NS_PER_SECOND);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(parse_duration(wrong[i], &nanoseconds));
}

static void terminals_get_only_printable_text(void **state)
{
    (void)state;
    assert_string_equal(text_terminal("é\n\302\233\355\240\200").text,
                        "é\\x0a\\xc2\\x9b\\xed\\xa0\\x80");
    assert_string_equal(text_shortened("éééééé", 6).text, "éééééé");
    assert_string_equal(text_shortened("ééééééé", 6).text, "ééé...");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(units_round_into_the_next),
                                       cmocka_unit_test(durations_are_read_strictly),
                                       cmocka_unit_test(terminals_get_only_printable_text)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
