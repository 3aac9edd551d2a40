#include "backends/node.h"

static uint64_t link_word(uint32_t name, uint32_t successor)
{
    return (uint64_t)name << 32 | successor;
}

struct node *node_named(uint32_t name)
{
    return &bucket_table->nodes[name % NODE_COUNT];
}

uint32_t node_successor(uint32_t name)
{
    /* Acquire: pairs with node_relink(), so that the successor's node is seen ready. */
    uint64_t link = atomic_load_explicit(&node_named(name)->link, memory_order_acquire);
    return link >> 32 == name && (uint32_t)link != NODE_GONE ? (uint32_t)link : 0;
}

bool node_relink(uint32_t name, uint32_t from, uint32_t to)
{
    uint64_t expected = link_word(name, from);
    return atomic_compare_exchange_strong_explicit(&node_named(name)->link, &expected,
                                                   link_word(name, to), memory_order_acq_rel,
                                                   memory_order_relaxed);
}

void node_grant(uint32_t name)
{
    uint32_t waiting = name - 1;
    if (name != 0)
        atomic_compare_exchange_strong_explicit(&node_named(name)->grant, &waiting, name,
                                                memory_order_relaxed, memory_order_relaxed);
}

void node_replace_tail(const struct place *place, uint32_t tail)
{
    uint32_t expected = place->mine;
    /* Release: pairs with the exchange in node_join(), whose caller links to `tail` next. */
    atomic_compare_exchange_strong_explicit(&place->bucket->tail, &expected, tail,
                                            memory_order_release, memory_order_relaxed);
}

uint32_t node_close(const struct place *place)
{
    struct bucket *bucket = place->bucket;
    RELAXED_STORE(&bucket->passes, RELAXED_LOAD(&bucket->passes) + 1);
    uint32_t successor = node_successor(place->mine);
    if (node_relink(place->mine, successor, NODE_GONE))
        return successor;
    /* A successor has just arrived. Should this fail too, another thread has taken the node. */
    successor = node_successor(place->mine);
    (void)node_relink(place->mine, successor, NODE_GONE);
    return successor;
}

void node_leave(const struct place *place)
{
    uint32_t successor = node_close(place);
    if (successor != 0)
        node_grant(successor);
    else
        node_replace_tail(place, 0);
}

static void node_rouse(const struct place *place)
{
    uint32_t successor = node_successor(place->mine);
    if (successor != 0)
        futex_wake_one(&node_named(successor)->grant, true, FUTEX_ANYONE);
}

struct place node_join(const struct waiter *waiter, void (*leave)(const struct place *))
{
    struct bucket *bucket = bucket_for(waiter->identity);
    uint32_t number = waiter->thread % NODE_COUNT;
    struct node *node = node_named(number);
    uint32_t serial = (uint32_t)(RELAXED_LOAD(&node->link) >> 32) / NODE_COUNT + 1;
    uint32_t name = (serial * NODE_COUNT == 0 ? NODE_COUNT : serial * NODE_COUNT) + number;

    RELAXED_STORE(&node->grant, name - 1);
    RELAXED_STORE(&node->numa_node, waiter->numa_node);
    RELAXED_STORE(&node->link, link_word(name, 0));
    /* Release publishes this node to the next to join; acquire sees the previous one's. */
    uint32_t previous = atomic_exchange_explicit(&bucket->tail, name, memory_order_acq_rel);
    if (previous == 0 || !node_relink(previous, 0, name))
        RELAXED_STORE(&node->grant, name);
    return (struct place){.bucket = bucket,
                          .grant = &node->grant,
                          .mine = name,
                          .wake_bits = FUTEX_ANYONE,
                          .head_spins = waiter->spec.spins,
                          .progress = &bucket->passes,
                          .rouse = node_rouse,
                          .leave = leave};
}
