/* The order in which mcs and cna serve waiters, on a simulated topology. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "backends/node.h"
#include "tests/support/unit.h"

enum {
    WAITERS_MAX = 80,
    IDENTITY = 64
};

static struct buckets table;
static struct waiter waiters[WAITERS_MAX];
static _Atomic bool is_open;
static _Atomic unsigned served;
static unsigned order[WAITERS_MAX];

/* Never free to a waiter behind the head, which thus never takes the line to have stalled. */
static bool looks_free(const struct waiter *waiter)
{
    const struct node *node = node_named(waiter->thread);
    return is_open && node->grant == node->link >> 32;
}

static bool try_acquire(struct waiter *waiter)
{
    order[served++] = (unsigned)(waiter - waiters);
    return true;
}

static const struct protocol protocol = {.looks_free = looks_free,
                                         .try_acquire = try_acquire,
                                         .shortest_nap_ns = 200 * MICROSECOND,
                                         .longest_nap_ns = 4 * MILLISECOND};

static void *wait_in_line(void *argument)
{
    struct waiter *waiter = argument;
    backends[waiter->spec.backend]->wait(waiter);
    return NULL;
}

/* `nodes` has a digit for each waiter, in their order of arrival. */
static void serve(enum backend_id backend, const char *nodes)
{
    pthread_t threads[WAITERS_MAX];
    const unsigned count = (unsigned)strlen(nodes);
    bucket_table = memset(&table, 0, sizeof table);
    is_open = false;
    served = 0;
    for (uint32_t i = 0, previous = 0; i < count; i++) {
        waiters[i] = (struct waiter){.protocol = &protocol,
                                     .identity = IDENTITY,
                                     .spec = {.backend = (uint8_t)backend},
                                     .started_ns = system_now(),
                                     .numa_node = (uint32_t)(nodes[i] - '0'),
                                     .thread = i + 1};
        assert_int_equal(pthread_create(&threads[i], NULL, wait_in_line, &waiters[i]), 0);
        while (previous != 0 ? node_successor(previous) == 0 : bucket_for(IDENTITY)->tail == 0)
            system_nap(10 * MICROSECOND);
        previous = bucket_for(IDENTITY)->tail;
    }
    is_open = true;
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(served, count);
    assert_int_equal(bucket_for(IDENTITY)->tail, 0);
}

static void mcs_serves_in_order_of_arrival(void **state)
{
    (void)state;
    serve(BACKEND_mcs, "010101");
    assert_memory_equal(order, ((unsigned[]){0, 1, 2, 3, 4, 5}), 6 * sizeof *order);
}

static void cna_serves_one_node_at_a_time(void **state)
{
    (void)state;
    serve(BACKEND_cna, "010101");
    assert_memory_equal(order, ((unsigned[]){0, 2, 4, 1, 3, 5}), 6 * sizeof *order);
    serve(BACKEND_cna, "011"); /* nobody local, and nobody set aside */
    assert_memory_equal(order, ((unsigned[]){0, 1, 2}), 3 * sizeof *order);
    serve(BACKEND_cna, "0120120");
    assert_memory_equal(order, ((unsigned[]){0, 3, 6, 1, 4, 2, 5}), 7 * sizeof *order);
}

static void cna_passes_a_remote_waiter_over_at_most_64_times(void **state)
{
    (void)state;
    char nodes[WAITERS_MAX] = "";
    memset(nodes, '0', 70);
    nodes[1] = '1';
    serve(BACKEND_cna, nodes);
    assert_int_equal(order[65], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mcs_serves_in_order_of_arrival),
        cmocka_unit_test(cna_serves_one_node_at_a_time),
        cmocka_unit_test(cna_passes_a_remote_waiter_over_at_most_64_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
