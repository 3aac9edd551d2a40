/*
 * A debt is one word: a tag for its lock, the number of sleepers, and a base such that the debt is
 * sleepers * now - base. Nothing else depends on the word, so every access is relaxed.
 */
#include "interpose/hosts/postgres/debts.h"

#include "interpose/hosts/postgres/version.h"
#include "profile/arena.h"

enum {
    CELLS = 2048,
    TICK_SHIFT = 10, /* a tick is about a microsecond, which gives a debt room for 52 days */
    BASE_BITS = 43,
    SLEEPER_BITS = 13,
    SLEEPERS_MAX = (1 << SLEEPER_BITS) - 1,
    TAG_SHIFT = BASE_BITS + SLEEPER_BITS
};

#define BASE_MASK ((UINT64_C(1) << BASE_BITS) - 1)

static struct debts {
    _Atomic uint32_t incarnation;
    struct cell {
        _Atomic uint64_t word;
        /* A payment is its payer, above the low half of its tick. */
        _Atomic uint64_t last_payment;
        _Atomic uint64_t chief_payment; /* the largest of late */
        _Atomic uint64_t chief_until;   /* its tick plus its amount, so that it fades with time */
    } cells[CELLS];
} * debts;

void debts_start(void)
{
    debts = common_memory("postgres debts", sizeof *debts);
}

static struct cell *cell_for(const void *lock)
{
    return &debts->cells[(key_mix(0, (uintptr_t)lock) >> 1) % CELLS];
}

/*
 * Changes the number of sleepers, and clears the debt if `settle`. Gives the debt as it was, in
 * ticks; or -1, with nothing done, if the cell is another lock's or cannot take the change.
 */
static int64_t update(const void *lock, int change, bool settle, uint64_t now)
{
    _Atomic uint64_t *cell = &cell_for(lock)->word;
    const uint64_t tag = key_mix(0, (uintptr_t)lock) >> TAG_SHIFT;
    const uint64_t tick = now >> TICK_SHIFT;
    for (uint64_t word = RELAXED_LOAD(cell);;) {
        const uint64_t before = word >> BASE_BITS & SLEEPERS_MAX;
        const uint64_t after = before + (uint64_t)change;
        if (after > SLEEPERS_MAX || (before == 0 ? change == 0 : word >> TAG_SHIFT != tag))
            return -1;
        const uint64_t debt = before == 0 ? 0 : (before * tick - word) & BASE_MASK;
        const uint64_t base = (after * tick - (settle ? 0 : debt)) & BASE_MASK;
        /* It is below zero if another process read the clock later but got here first. */
        if (atomic_compare_exchange_weak_explicit(cell, &word,
                                                  tag << TAG_SHIFT | after << BASE_BITS | base,
                                                  memory_order_relaxed, memory_order_relaxed))
            return debt > BASE_MASK / 2 ? 0 : (int64_t)debt;
    }
}

/* A sleeper dies only in a crash, after which the server makes its shared memory anew. */
void debts_forget_the_dead(void)
{
    if (!debts || !*server.interlock)
        return;
    const uint32_t incarnation = (*server.interlock)->control_handle;
    if (RELAXED_LOAD(&debts->incarnation) == incarnation ||
        atomic_exchange_explicit(&debts->incarnation, incarnation, memory_order_relaxed) ==
            incarnation)
        return;
    for (unsigned i = 0; i < CELLS; i++) {
        if (RELAXED_LOAD(&debts->cells[i].word) != 0)
            RELAXED_STORE(&debts->cells[i].word, 0);
    }
}

bool debt_arrive(const void *lock, uint64_t now)
{
    return debts && update(lock, 1, false, now) >= 0;
}

static uint32_t payer_since(_Atomic uint64_t *word, uint64_t since, uint64_t now)
{
    const uint64_t payment = RELAXED_LOAD(word);
    const uint32_t first = (uint32_t)(since >> TICK_SHIFT);
    return (uint32_t)payment - first <= (uint32_t)(now >> TICK_SHIFT) - first
               ? (uint32_t)(payment >> 32)
               : 0;
}

uint32_t debt_depart(const void *lock, bool forgive, uint64_t arrived, uint64_t now)
{
    struct cell *cell = cell_for(lock);
    const uint32_t chief = payer_since(&cell->chief_payment, arrived, now);
    const uint32_t payer = chief ? chief : payer_since(&cell->last_payment, arrived, now);
    return update(lock, -1, forgive, now) >= 0 ? payer : 0;
}

void debt_forgive(const void *lock, uint64_t now)
{
    if (debts)
        (void)update(lock, 0, true, now);
}

uint64_t debt_pay(const void *lock, uint32_t holder, uint64_t now)
{
    const int64_t ticks = debts ? update(lock, 0, true, now) : 0;
    if (ticks <= 0)
        return 0;
    struct cell *cell = cell_for(lock);
    const uint64_t payment = (uint64_t)holder << 32 | (uint32_t)(now >> TICK_SHIFT);
    const uint64_t until = (now >> TICK_SHIFT) + (uint64_t)ticks;
    RELAXED_STORE(&cell->last_payment, payment);
    if (until > RELAXED_LOAD(&cell->chief_until)) {
        RELAXED_STORE(&cell->chief_until, until);
        RELAXED_STORE(&cell->chief_payment, payment);
    }
    return (uint64_t)ticks << TICK_SHIFT;
}
