/* The ledger under more sites than a test program can have. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "tools/cli/units.h"
#include "tools/metrics/ledger.h"

enum {
    SEATS = 5,
    BATCH = 20
};

static struct profile_site sites[BATCH];
static char labels[BATCH][16];

static void set_site(size_t index, unsigned number, uint64_t waits, uint64_t wait_ns)
{
    (void)snprintf(labels[index], sizeof labels[index], "%u", number);
    sites[index] = (struct profile_site){
        .frame.label = labels[index], .waits = waits, .figures[FIGURE_WAIT_NS] = wait_ns};
}

static const struct account *scrape(struct ledger *ledger, size_t count)
{
    ledger_begin(ledger, 60 * NS_PER_SECOND);
    ledger_add(ledger, &(struct profile){.name = "shop", .sites = sites, .site_count = count});
    ledger_settle(ledger);
    return ledger->accounts[0];
}

static void each_wait_counts_once_while_sites_come_and_go(void **state)
{
    enum {
        FUNCTIONS = 300
    };
    struct ledger ledger = {.profiles_max = 1, .sites_max = SEATS};
    uint64_t last_seen[FUNCTIONS + 1] = {0};
    uint64_t planted = 0;
    uint64_t exported = 0;
    unsigned seed = 1;
    for (int round = 0; round < 1000; round++) {
        for (size_t i = 0; i < BATCH; i++) {
            set_site(i, (unsigned)rand_r(&seed) % FUNCTIONS, 1 + i, 1U << rand_r(&seed) % 30);
            planted += sites[i].waits;
        }
        const struct account *account = scrape(&ledger, BATCH);
        size_t series = 0;
        for (size_t i = 0; i < account->site_count; i++) {
            const struct ledger_site *site = &account->sites[i];
            if (!site->seat.taken)
                continue;
            bool other = strcmp(site->function, OTHER) == 0;
            uint64_t *seen = &last_seen[other ? FUNCTIONS : strtoul(site->function, NULL, 10)];
            assert_true(site->shown.values[SITE_WAITS] >= *seen);
            exported += (uint64_t)site->shown.values[SITE_WAITS] - *seen;
            *seen = (uint64_t)site->shown.values[SITE_WAITS];
            series++;
        }
        assert_int_equal(series, SEATS + 1);
        assert_int_equal(exported, planted);
        assert_int_equal(account->shown.kinds[CLASS_CONTENTION][KIND_MUTEX].waits, planted);
    }
    size_t visitors = 0;
    for (size_t i = 0; i < FUNCTIONS; i++)
        visitors += last_seen[i] > 0;
    assert_true(visitors > FUNCTIONS / 2);
    ledger_free(&ledger);
    (void)state;
}

static void endless_new_sites_take_bounded_memory_and_can_still_get_a_seat(void **state)
{
    struct ledger ledger = {.profiles_max = 1, .sites_max = SEATS};
    for (unsigned round = 0; round < 200; round++) {
        for (unsigned i = 0; i < BATCH; i++)
            set_site(i, round * BATCH + i, 1, 1000);
        assert_true(scrape(&ledger, BATCH)->site_count < 1100);
    }
    set_site(0, 99999, 1, NS_PER_SECOND);
    const struct ledger_site *first = &scrape(&ledger, 1)->sites[1]; /* after OTHER */
    assert_string_equal(first->function, "99999");
    assert_true(first->seat.taken);
    ledger_free(&ledger);
    (void)state;
}

static void scribbled_figures_do_not_wrap_a_counter(void **state)
{
    struct ledger ledger = {.profiles_max = 1, .sites_max = SEATS};
    set_site(0, 0, UINT64_MAX - 1, 1);
    (void)scrape(&ledger, 1);
    assert_true(scrape(&ledger, 1)->sites[0].shown.values[SITE_WAITS] ==
                2 * (total_t)(UINT64_MAX - 1));
    ledger_free(&ledger);
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_wait_counts_once_while_sites_come_and_go),
        cmocka_unit_test(endless_new_sites_take_bounded_memory_and_can_still_get_a_seat),
        cmocka_unit_test(scribbled_figures_do_not_wrap_a_counter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
