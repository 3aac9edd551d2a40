/* Dealing a wrapper's time out among its callers, by sampled stacks. */
#include "tools/segment/steps.h"

/* Last, since cmocka has a macro named like one of the command's functions. */
#include "tests/support/unit.h"

#define MILLISECOND UINT64_C(1000000)

struct samples {
    uint64_t count;
    uint64_t ns;
};

/* The first of two callers' part of all the waiting, in percent. */
static uint64_t first_share(uint64_t waits, uint64_t ns, const struct samples samples[2])
{
    static const struct frame frames[2][2] = {
        {{.label = "lock", .function = "lock", .wrapper = true}, {.label = "a", .function = "a"}},
        {{.label = "lock", .function = "lock", .wrapper = true}, {.label = "b", .function = "b"}}};
    struct profile *profile = profile_new();
    struct profile_site *site = profile_add_site(profile);
    site->waits = waits;
    site->figures[FIGURE_WAIT_NS] = ns;
    for (unsigned i = 0; i < 2; i++)
        *site_add_stack(site) = (struct profile_stack){
            .samples = samples[i].count, .ns = samples[i].ns, .depth = 2, .frames = frames[i]};
    profile_look_through(profile, 0, STACK_WAITER);
    const total_t first = profile->sites[1].figures[FIGURE_WAIT_NS];
    assert_true(first + profile->sites[2].figures[FIGURE_WAIT_NS] == ns);
    profile_free(profile);
    return (uint64_t)(first * 100 / ns);
}

static void one_long_sample_among_few_does_not_take_it_all(void **state)
{
    (void)state;
    const struct samples samples[] = {{9, 3 * MILLISECOND}, {9, 9000}};
    assert_in_range(first_share(1000000, 2000 * MILLISECOND, samples), 50, 65);
}

static void many_samples_are_believed(void **state)
{
    (void)state;
    const struct samples samples[] = {{2000, 90 * MILLISECOND}, {2000, 10 * MILLISECOND}};
    assert_in_range(first_share(1000000, 25000 * MILLISECOND, samples), 88, 90);
}

static void so_are_few_that_cover_every_wait(void **state)
{
    (void)state;
    const struct samples samples[] = {{2, 99 * MILLISECOND}, {2, MILLISECOND}};
    assert_int_equal(first_share(4, 100 * MILLISECOND, samples), 99);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_long_sample_among_few_does_not_take_it_all),
        cmocka_unit_test(many_samples_are_believed),
        cmocka_unit_test(so_are_few_that_cover_every_wait)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
