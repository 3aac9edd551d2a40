#include "backends/turns.h"

#include "backends/station.h"

enum {
    /* Long against a context switch, and short enough for eight threads to go round in 3 ms. */
    TURN_NS = 300000,
    /* A thread that spins for less of its turn than this has better uses for the CPU. */
    SPINNING_SHARE = 8,
    /* A yield that lasts longer than this for each turn taken meanwhile went to a stranger. */
    STRANGER_NS = 4 * TURN_NS,
    /* Strangers get 1/32 of the thread's time, and an allowance for the odd hiccup. */
    REPAYMENT = 32,
    ALLOWANCE_NS = 5000000
};

static THREAD_LOCAL struct {
    uint64_t started_ns;
    uint64_t spinning_ns;
    uint64_t in_debt_until_ns;
    uint32_t number; /* among the turns on its CPU */
} turn;

void turn_add_spinning(uint64_t duration_ns)
{
    turn.spinning_ns += duration_ns;
}

uint64_t turn_check(uint64_t now)
{
    if (now - turn.started_ns < TURN_NS)
        return now;
    const bool mostly_waiting = turn.spinning_ns * SPINNING_SHARE >= now - turn.started_ns;
    turn.started_ns = now;
    turn.spinning_ns = 0;
    if (RELAXED_LOAD(&system_state.confined))
        return now;

    /* Every turn counts, or threads that are resting would look like strangers to the others. */
    _Atomic uint32_t *turns = &station_table->cpus[system_cpu() % STATION_CPUS].turns;
    const uint32_t mine = atomic_fetch_add_explicit(turns, 1, memory_order_relaxed);
    const bool had_cpu_to_itself = mine == turn.number;
    turn.number = mine + 1;
    if (!mostly_waiting || !had_cpu_to_itself ||
        turn.in_debt_until_ns > now + (uint64_t)REPAYMENT * ALLOWANCE_NS)
        return now;
    system_yield();
    turn.started_ns = system_now();
    turn.number = RELAXED_LOAD(turns);
    const uint64_t excused_ns = (uint64_t)(turn.number - mine) * STRANGER_NS;
    if (turn.started_ns - now > excused_ns)
        turn.in_debt_until_ns = (turn.in_debt_until_ns > now ? turn.in_debt_until_ns : now) +
                                REPAYMENT * (turn.started_ns - now - excused_ns);
    return turn.started_ns;
}
