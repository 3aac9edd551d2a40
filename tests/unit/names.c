#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "tools/cli/memory.h"
#include "tools/read/symbols/names.h"

static void symbols_become_readable(void **state)
{
    static const char *const cases[][2] = {
        {"flush.part.0.cold", "flush"},
        {"lock.3", "lock"},
        {"main.worker", "main.worker"},
        {"sem_wait@@GLIBC_2.34", "sem_wait"},
        {"_Znot_mangled", "_Znot_mangled"},
        {"_ZNK2db5Cache3getEi.isra.0", "db::Cache::get"},
        {"_ZN2db4findIiEEPcT_", "db::find<int>"},
        {"_ZN12_GLOBAL__N_14workEv", "(anonymous namespace)::work"},
        {"_ZN2db4nameB5cxx11Ev", "db::name"},
        {"_ZN2db3KeyltERKS0_", "db::Key::operator<"},
        {"_ZN2db3KeycvbEv", "db::Key::operator bool"},
        {"_ZZN2db3runEiENKUlvE_clEv", "db::run::{lambda()#1}::operator()"},
        {"_ZNSt6vectorISt4pairIllESaIS1_EE5clearEv", "std::vector<...>::clear"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *name = name_readable(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
        free(name);
    }
}

static void wrappers_are_told_from_callers(void **state)
{
    (void)state;
    assert_true(name_is_wrapper("std::unique_lock<std::mutex>::lock"));
    assert_true(name_is_wrapper("std::__1::recursive_mutex::lock"));
    assert_true(name_is_wrapper("rocksdb::MutexLock::~MutexLock"));
    assert_false(name_is_wrapper("std::vector<std::mutex::native_handle_type>::clear"));
    assert_false(name_is_wrapper("Cache<port::Mutex>::Lock"));
    assert_false(name_is_wrapper("test_mutex_lock"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(symbols_become_readable),
                                       cmocka_unit_test(wrappers_are_told_from_callers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
