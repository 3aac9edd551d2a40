/* The random numbers that keep waiters out of step. */
#include <sys/wait.h>
#include <unistd.h>

#include "interpose/platform/state.h"
#include "tests/support/unit.h"

static uint32_t first_of_a_child(void)
{
    int ends[2];
    uint32_t number = 0;
    assert_int_equal(pipe(ends), 0);
    const pid_t child = fork();
    if (child == 0) {
        number = thread_random();
        _exit(write(ends[1], &number, sizeof number) != sizeof number);
    }
    assert_int_equal(read(ends[0], &number, sizeof number), sizeof number);
    assert_int_equal(waitpid(child, NULL, 0), child);
    return number;
}

static void forked_children_have_sequences_of_their_own(void **state)
{
    (void)state;
    (void)thread_random();
    const uint32_t first = first_of_a_child();
    assert_int_not_equal(first, first_of_a_child());
    assert_int_not_equal(first, thread_random());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forked_children_have_sequences_of_their_own)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
