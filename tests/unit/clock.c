/* system_now() beside the kernel's clock, and beside one that jumps. */
#include <string.h>

#include "backends/clock.h"
#include "backends/system.h"
#include "interpose/platform/small_file.h"
#include "tests/support/unit.h"

enum {
    TOLERANCE_NS = 5000,
    READINGS = 400000
};

static uint64_t offset_ns;
static unsigned libc_calls;

static uint64_t true_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec + offset_ns;
}

static int counting_clock(clockid_t clock, struct timespec *time)
{
    (void)clock;
    const uint64_t now = true_now();
    *time = (struct timespec){(time_t)(now / SECOND), (long)(now % SECOND)};
    libc_calls++;
    return 0;
}

static void compare(void)
{
    uint64_t last = 0;
    libc_calls = 0;
    for (unsigned i = 0; i < READINGS; i++) {
        const uint64_t before = true_now();
        const uint64_t now = system_now();
        assert_in_range(now, before - TOLERANCE_NS, true_now() + TOLERANCE_NS);
        assert_true(now >= last);
        last = now;
    }
}

static void any_other_source_leaves_it_to_libc(void **state)
{
    (void)state;
    clock_start("kvm-clock\n");
    compare();
    assert_int_equal(libc_calls, READINGS);
}

static void the_counter_keeps_to_the_kernels_clock(void **state)
{
    (void)state;
    char source[32];
    if (!small_file_read(CLOCK_SOURCE_FILE, source, sizeof source) || strcmp(source, "tsc\n") != 0)
        skip();
    clock_start(source);
    compare();
    assert_in_range(libc_calls, 1, READINGS * 3 / 4);
    /* As after a suspend or a migration, the two clocks no longer fit together. */
    for (uint64_t jump = 10 * MICROSECOND; jump < 10000 * SECOND; jump *= 100) {
        system_nap(2 * MILLISECOND);
        offset_ns += jump;
        compare();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_other_source_leaves_it_to_libc),
                                       cmocka_unit_test(the_counter_keeps_to_the_kernels_clock)};
    system_state.read_clock = counting_clock;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
