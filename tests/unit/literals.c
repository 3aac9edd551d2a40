/* No data may stay in a statement's text, however it is written or cut short. */
#include <stdlib.h>

#include "tests/support/unit.h"
#include "tools/postgres/literals.h"

static void each_kind_of_literal_goes(void **state)
{
    static const char *const cases[][2] = {
        {"select a1, $12 from t\n\twhere b = 'it''s' ", "select a1, $12 from t where b = ?"},
        {"select 1.5e3, 0x1F, -7, x'ff', U&'d'", "select ?, ?, -?, ?, U&?"},
        {"alter role r password 'secret'", "alter role r password ?"},
        {"do $a$ $$ secret $a$; select a$b$", "do ?; select a$b$"},
        {"select /* secret /* secret */ secret */ a -- secret\n, b", "select a , b"},
        {"select \"it's 1\" from \"a\"\"b\"", "select \"it's 1\" from \"a\"\"b\""},
        {"select 'a\\' secret ', b", "select ?"},
        {"select E'a\\'', 'secret'", "select ?"},
        {"set app.token to secret", "set app.token to ?"},
        {"alter system set a=secret", "alter system set a= ?"},
        {"update t set a = b; set c = secret", "update t set a = b; set c = ?"},
        {"select 'secret", "select ?"},
        {"select $$secret", "select ?"},
        {"select /* secret", "select"},
        {"'", "?"},
        {"$", "$"},
        {" ", ""}};
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *text = without_literals(cases[i][0]);
        assert_string_equal(text, cases[i][1]);
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_kind_of_literal_goes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
