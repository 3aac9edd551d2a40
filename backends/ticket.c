/*
 * Queues by number. All waiters watch one word, `serving`. A waiter that leaves moves it past its
 * own number, and so past those of any dead waiters before it.
 */
#include "backends/queue.h"

static uint32_t wake_bit(uint32_t ticket)
{
    return UINT32_C(1) << ticket % 32;
}

static void ticket_rouse(const struct place *place)
{
    if (RELAXED_LOAD(&place->bucket->next_ticket) != place->mine + 1)
        futex_wake_one(place->grant, true, wake_bit(place->mine + 1));
}

static void ticket_leave(const struct place *place)
{
    uint32_t serving = RELAXED_LOAD(place->grant);
    while ((int32_t)(serving - place->mine) <= 0 &&
           !atomic_compare_exchange_weak_explicit(place->grant, &serving, place->mine + 1,
                                                  memory_order_relaxed, memory_order_relaxed))
        continue;
}

struct place ticket_join(const struct waiter *waiter)
{
    struct bucket *bucket = bucket_for(waiter->identity);
    uint32_t ticket = atomic_fetch_add_explicit(&bucket->next_ticket, 1, memory_order_relaxed);
    return (struct place){.bucket = bucket,
                          .grant = &bucket->serving,
                          .mine = ticket,
                          .wake_bits = wake_bit(ticket),
                          .head_spins = waiter->spec.spins,
                          .progress = &bucket->serving,
                          .rouse = ticket_rouse,
                          .leave = ticket_leave};
}

static void ticket_wait(struct waiter *waiter)
{
    struct place place = ticket_join(waiter);
    queue_wait(waiter, &place);
}

const struct backend ticket_backend = {.wait = ticket_wait, .delay = waiter_delay};
