#include "interpose/platform/rwlock_bug.h"

#include "tests/support/unit.h"

/* As before the fix: it begins the write phase anew, even if the lock is in one. */
static int faulty_trylock(pthread_rwlock_t *lock)
{
    const int status = pthread_rwlock_trywrlock(lock);
    lock->__data.__wrphase_futex = 1;
    return status;
}

static void tells_the_faulty_trylock_from_this_glibcs(void **state)
{
    (void)state;
    assert_true(trylock_loses_sleepers(faulty_trylock));
    assert_false(trylock_loses_sleepers(pthread_rwlock_trywrlock));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(tells_the_faulty_trylock_from_this_glibcs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
