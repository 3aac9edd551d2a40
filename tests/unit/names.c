#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "tools/cli/memory.h"
#include "tools/symbols/names.h"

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

static void both_of_rusts_schemes_give_one_spelling(void **state)
{
    static const char *const cases[][2] = {
        {"_ZN4shop5store6record17h0123456789abcdefE", "shop::store::record"},
        {"_ZN4shop4cold17h0123456789abcdefE.llvm.123", "shop::cold"},
        {"_ZN4shop4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
         "shop::main::{{closure}}"},
        {"_ZN4shop13Till$LT$T$GT$3add17h0123456789abcdefE", "shop::Till<T>::add"},
        {"_ZN52_$LT$shop..Till$u20$as$u20$core..ops..drop..Drop$GT$4drop17h0123456789abcdefE",
         "shop::Till::drop"},
        {"_RNvNtCs1234_4shop5store6record", "shop::store::record"},
        {"_RNvNtCs1234_4shop5store6record.llvm.123", "shop::store::record"},
        {"_RNvMCs1234_4shopNtCs1234_4shop4Till3add", "shop::Till::add"},
        {"_RNvXCs1234_4shopNtCs1234_4shop4TillNtCs1_4core4Drop4drop", "shop::Till::drop"},
        {"_RNvXCs1234_4shopRhNtCs1_4core4Show4show", "<&u8 as core::Show>::show"},
        {"_RINvCs1234_4shop4takehE", "shop::take<u8>"},
        {"_Rnot_mangled", "_Rnot_mangled"},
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
    assert_true(name_is_wrapper("std::call_once<load()::<lambda()> >"));
    assert_true(name_is_wrapper("std::io::stdio::Stdout::lock"));
    assert_true(name_is_wrapper("std::thread::local::LocalKey<T>::try_with"));
    assert_false(name_is_wrapper("std::vector<std::mutex::native_handle_type>::clear"));
    assert_false(name_is_wrapper("Cache<port::Mutex>::Lock"));
    assert_false(name_is_wrapper("test_mutex_lock"));
}

static void patterns_are_read_as_people_write_them(void **state)
{
    static const char *const cases[][2] = {
        {"Pool::next", "\"other, Pool::next\"\r\n"},
        {"Pool::next", "'other';'Pool::*'"},
        {"Pool::next", "Pool::next()"},
        {"Pool::next", "Pool::next(int, char const*) const"},
        {"Pool::next", "Key::operator<,Pool::next"},
        {"Pool<int, long>::next", "other, Pool<int, long>::next (pool.cc:12)"},
        {"Pool<...>::next", "Pool<*>::next"},
        {"(anonymous namespace)::work", "(anonymous namespace)::work"},
        {"db::run::{lambda()#1}::operator()", "db::run::{lambda()#1}::operator()"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(name_is_listed(cases[i][0], cases[i][1]));
        assert_false(name_is_listed("Queue::next", cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(symbols_become_readable),
                                       cmocka_unit_test(both_of_rusts_schemes_give_one_spelling),
                                       cmocka_unit_test(wrappers_are_told_from_callers),
                                       cmocka_unit_test(patterns_are_read_as_people_write_them)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
