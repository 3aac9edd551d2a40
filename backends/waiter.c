#include "backends/waiter.h"

#include "backends/arch/arch.h"

THREAD_LOCAL uint32_t thread_acquisitions;

uint32_t waiter_spins_left(const struct waiter *waiter)
{
    uint64_t spent = waiter->spins - waiter->spins_at_sleep;
    if (spent >= waiter->spec.spins || (waiter->deadline && system_has_passed(waiter->deadline)))
        return 0;
    return waiter->spec.spins - (uint32_t)spent;
}

void waiter_spin(struct waiter *waiter, uint32_t count)
{
    const unsigned delay = waiter->spec.option[OPTION_DELAY];
    waiter->spins += count;
    if (waiter->spins >= BRIEF_SPINS || delay == DELAY_YIELD)
        waiter_lingers(waiter);
    for (uint32_t i = 0; i < count; i++) {
        if (delay <= DELAY_PAUSE)
            arch_pause();
        else if (delay == DELAY_NONE)
            atomic_signal_fence(memory_order_seq_cst); /* no instruction; keeps the loop */
        else if (delay == DELAY_ISB)
            arch_isb();
        else
            ARCH_HAS_YIELD ? arch_yield() : system_yield();
    }
}

uint64_t waiter_spin_for(struct waiter *waiter, uint64_t duration_ns)
{
    uint64_t now = system_now();
    for (const uint64_t end = now + duration_ns; now < end && waiter_spins_left(waiter) > 0;) {
        waiter_spin(waiter, 1);
        now = system_now();
    }
    return now;
}

bool waiter_poll_while_spinning(struct waiter *waiter)
{
    while (!waiter_poll(waiter)) {
        if (waiter_spins_left(waiter) == 0)
            return false;
        waiter_spin(waiter, 1);
    }
    return true;
}

void waiter_count_sleep(struct waiter *waiter)
{
    waiter_lingers(waiter);
    waiter->sleeps++;
    waiter->spins_at_sleep = waiter->spins;
}

uint64_t waiter_nap_ns(struct waiter *waiter)
{
    const struct protocol *protocol = waiter->protocol;
    uint64_t waited = system_now() - waiter->started_ns;
    if (protocol->patience_ns != 0 && waited >= protocol->patience_ns) {
        waiter->gave_up = true;
        return 0;
    }
    uint64_t nap = waited >> protocol->nap_shift;
    if (nap < protocol->shortest_nap_ns)
        nap = protocol->shortest_nap_ns;
    if (nap > protocol->longest_nap_ns)
        nap = protocol->longest_nap_ns;
    /* Waiters that were stopped by the same holder should not all come back at once. */
    return waiter_jitter(waiter, (uint32_t)nap) + nap / 4;
}

void waiter_nap(struct waiter *waiter, uint64_t duration_ns)
{
    waiter_count_sleep(waiter);
    system_nap(duration_ns);
    waiter_woke(waiter);
}

bool waiter_sleep(struct waiter *waiter)
{
    if (waiter->protocol->sleep) {
        waiter_lingers(waiter);
        waiter->spins_at_sleep = waiter->spins;
        if (waiter->protocol->sleep(waiter))
            return true;
        waiter_woke(waiter);
        return false;
    }
    const uint64_t nap = waiter_nap_ns(waiter);
    if (nap != 0)
        waiter_nap(waiter, nap);
    return nap == 0;
}

void waiter_delay(struct waiter *waiter)
{
    if (waiter_spins_left(waiter) > 0)
        waiter_spin(waiter, 1);
    else
        (void)waiter_sleep(waiter);
}

uint32_t waiter_jitter(struct waiter *waiter, uint32_t bound)
{
    /* A linear congruential step; its high bits are good enough to keep waiters out of step. */
    waiter->random = waiter->random * 1664525 + 1013904223;
    return bound - (uint32_t)(((uint64_t)(bound / 2) * waiter->random) >> 32);
}
