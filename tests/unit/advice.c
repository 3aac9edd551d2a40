/* The advice table's choices and limits, and the sums under it, on made-up waiting. */
#include <string.h>

#include "profile/analysis/advice.h"
#include "tests/support/unit.h"

#define SECONDS(count) ((uint64_t)((count)*1e9))

enum {
    PARTS_MAX = 8
};

static struct advice given[ADVICE_MAX];

static struct part waited(enum lock_kind kind, const char *lock, const char *function,
                          double seconds)
{
    return (struct part){
        .kind = kind, .lock = lock, .function = function, .count = 1000, .ns = SECONDS(seconds)};
}

/* Over ten seconds. */
static size_t advise_on(unsigned major, unsigned cpus, const struct part *parts, size_t count)
{
    struct part scratch[PARTS_MAX];
    struct part_sum sums[PARTS_MAX];
    return advise(&(struct workload){major, cpus, SECONDS(10), parts, count},
                  (struct advice_scratch){scratch, sums}, given);
}

static void only_a_real_share_of_the_time_earns_advice(void **state)
{
    (void)state;
    struct part parts[] = {waited(KIND_LWLOCK, "WALInsert", NULL, 4.9),
                           waited(KIND_LWLOCK, "BufferMapping", NULL, 200)};
    assert_int_equal(advise_on(15, 2, parts, 1), 0);
    parts[0].ns = SECONDS(5.1);
    assert_int_equal(advise_on(15, 2, parts, 1), 1);
    assert_int_equal(advise_on(15, 64, parts, 1), 0);
    assert_int_equal(advise_on(15, 2, parts, 2), 1);
    assert_string_equal(given[0].id, "buffer_mapping");
}

static void short_waits_for_rows_are_normal_and_long_ones_hide_nothing(void **state)
{
    (void)state;
    struct part parts[] = {waited(KIND_PG_LOCK, "transactionid", NULL, 30),
                           waited(KIND_LWLOCK, "WALInsert", NULL, 6)};
    assert_int_equal(advise_on(15, 2, parts, 1), 0);
    parts[0].count = 3;
    assert_int_equal(advise_on(15, 2, parts, 1), 1);
    parts[0].ns = SECONDS(3000);
    assert_int_equal(advise_on(15, 2, parts, 2), 2);
}

static void a_queue_for_rows_is_not_taken_for_fast_path_overflow(void **state)
{
    (void)state;
    const struct part parts[] = {waited(KIND_LWLOCK, "LockManager", NULL, 20),
                                 waited(KIND_PG_LOCK, "transactionid", NULL, 500)};
    assert_int_equal(advise_on(15, 2, parts, 1), 1);
    assert_int_equal(advise_on(15, 2, parts, 2), 1);
    assert_string_equal(given[0].id, "row_lock");
}

static void a_flood_of_transaction_ids_is_not_taken_for_fast_path_overflow(void **state)
{
    (void)state;
    struct part parts[] = {waited(KIND_LWLOCK, "LockManager", NULL, 20),
                           waited(KIND_LWLOCK, "XidGen", NULL, 6)};
    assert_int_equal(advise_on(15, 2, parts, 2), 2);
    parts[1].ns = SECONDS(15);
    assert_int_equal(advise_on(15, 2, parts, 2), 1);
    assert_string_equal(given[0].id, "transaction_ids");
}

static void nor_is_a_flood_of_subtransactions(void **state)
{
    (void)state;
    struct part parts[] = {waited(KIND_LWLOCK, "LockManager", NULL, 20),
                           waited(KIND_LWLOCK, "SubtransSLRU", "SubTransSetParent", 7),
                           waited(KIND_LWLOCK, "XidGen", NULL, 6)};
    assert_int_equal(advise_on(15, 2, parts, 3), 2);
    assert_string_equal(given[0].id, "subtransaction_rate");
}

static void a_queue_for_rows_takes_its_relation_from_the_same_querys_tuple_locks(void **state)
{
    (void)state;
    char evidence[EVIDENCE_MAX];
    struct part parts[] = {
        waited(KIND_PG_LOCK, "transactionid", NULL, 500), waited(KIND_PG_LOCK, "tuple", NULL, 5),
        waited(KIND_PG_LOCK, "tuple", NULL, 9), waited(KIND_PG_LOCK, "tuple", NULL, 4)};
    for (size_t i = 0; i < 4; i++) {
        parts[i].context[CONTEXT_QUERY] = i == 2 ? 8 : 7;
        parts[i].context[CONTEXT_RELATION] = i == 0 ? 0 : 100 + i;
    }
    assert_int_equal(advise_on(15, 2, parts, 3), 1);
    assert_int_equal(given[0].relation.key.oid, 101);
    advice_evidence(&given[0], evidence);
    assert_non_null(strstr(evidence, "probably in the relation with OID 101 "));
    /* The query waits in two relations, so neither is named. */
    assert_int_equal(advise_on(15, 2, parts, 4), 1);
    assert_int_equal(given[0].relation.key.oid, 0);
}

static void one_long_wait_for_a_session_earns_advice_and_one_for_an_lwlock_does_not(void **state)
{
    (void)state;
    struct part parts[] = {waited(KIND_PG_LOCK, "transactionid", NULL, 2),
                           waited(KIND_LWLOCK, "WALInsert", NULL, 2)};
    assert_int_equal(advise_on(15, 64, parts, 2), 0);
    parts[0].longest_ns = parts[1].longest_ns = SECONDS(1.5);
    assert_int_equal(advise_on(15, 64, parts, 2), 1);
    assert_string_equal(given[0].id, "row_lock");
}

static void the_cure_fits_the_version(void **state)
{
    static const struct {
        const char *lock;
        unsigned since;
        const char *setting;
    } cases[] = {{"LockManager", 18, "max_locks_per_transaction"},
                 {"SubtransSLRU", 16, "pg_stat_get_backend_subxact"},
                 {"SubtransSLRU", 17, "subtransaction_buffers"},
                 {"MultiXactOffsetSLRU", 17, "multixact_offset_buffers"},
                 {"XactSLRU", 17, "transaction_buffers"}};
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const struct part part = waited(KIND_LWLOCK, cases[i].lock, NULL, 20);
        for (unsigned major = 14; major <= 18; major++) {
            assert_int_equal(advise_on(major, 2, &part, 1), 1);
            assert_int_equal(strstr(given[0].text, cases[i].setting) != NULL,
                             major >= cases[i].since);
            assert_int_equal(given[0].text[strlen(given[0].text) - 1], '.');
        }
    }
}

static void a_wait_belongs_to_one_row(void **state)
{
    (void)state;
    struct part parts[] = {waited(KIND_LWLOCK, "BufferContent", "_bt_getbuf", 30),
                           waited(KIND_LWLOCK, "BufferContent", "heap_update", 20),
                           waited(KIND_S_LOCK, "0x10", "pgss_store", 10),
                           waited(KIND_MUTEX, "BufferContent", NULL, 40)};
    parts[2].file = "pg_stat_statements.c";
    assert_int_equal(advise_on(15, 2, parts, 4), 3);
    assert_string_equal(given[0].id, "hot_index_page");
    assert_string_equal(given[1].id, "hot_page");
    assert_string_equal(given[2].id, "pg_stat_statements_entry");
    assert_int_equal(given[1].wait_ns, SECONDS(20));
    assert_int_equal(given[2].kind, KIND_S_LOCK);
}

static void sums_keep_what_a_query_suffered_apart_from_what_it_caused(void **state)
{
    (void)state;
    struct part site = waited(KIND_LWLOCK, "WALInsert", NULL, 10);
    struct part other = waited(KIND_LWLOCK, "ProcArray", NULL, 5);
    const uint64_t first[CONTEXT_COUNT] = {[CONTEXT_QUERY] = UINT64_MAX, [CONTEXT_DATABASE] = 5};
    const uint64_t second[CONTEXT_COUNT] = {[CONTEXT_QUERY] = 7, [CONTEXT_DATABASE] = 5};
    struct part parts[PARTS_MAX];
    struct part_sum sums[PARTS_MAX];
    parts[0] = part_split(&site, STACK_WAITER, first, 1, SECONDS(3));
    parts[1] = part_split(&other, STACK_WAITER, first, 1, SECONDS(5));
    parts[2] = part_split(&site, STACK_WAITER, first, 1, SECONDS(3));
    parts[3] = part_split(&site, STACK_HOLDER, second, 1, SECONDS(9));
    parts[4] = site;
    assert_int_equal(site.ns, SECONDS(4));
    assert_int_equal(parts_sum(parts, 5, SUM_BY_QUERY, sums), 2);
    assert_true(sums[0].key.query_id == -1 && sums[0].wait_ns == SECONDS(11));
    assert_string_equal(sums[0].lock, "WALInsert");
    assert_true(sums[1].wait_ns == 0 && sums[1].blamed_ns == SECONDS(9) && !sums[1].lock);
    assert_int_equal(advise_on(15, 2, parts, 5), 2);
    assert_int_equal(given[0].holder.key.query_id, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_real_share_of_the_time_earns_advice),
        cmocka_unit_test(short_waits_for_rows_are_normal_and_long_ones_hide_nothing),
        cmocka_unit_test(a_queue_for_rows_is_not_taken_for_fast_path_overflow),
        cmocka_unit_test(a_queue_for_rows_takes_its_relation_from_the_same_querys_tuple_locks),
        cmocka_unit_test(a_flood_of_transaction_ids_is_not_taken_for_fast_path_overflow),
        cmocka_unit_test(nor_is_a_flood_of_subtransactions),
        cmocka_unit_test(one_long_wait_for_a_session_earns_advice_and_one_for_an_lwlock_does_not),
        cmocka_unit_test(the_cure_fits_the_version),
        cmocka_unit_test(a_wait_belongs_to_one_row),
        cmocka_unit_test(sums_keep_what_a_query_suffered_apart_from_what_it_caused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
