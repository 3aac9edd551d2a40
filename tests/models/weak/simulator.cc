// simulator BACKEND private|shared|naps ITERATIONS [FILE:LINE|no-wakes]
//
// Runs subject.c under Relacy, whose loads may return any value that C11 allows. It fails on a data
// race in the critical section, on a deadlock and on a livelock. The operation at FILE:LINE is made
// relaxed, or every wake-up is dropped. After a clean run it lists the operations that were
// reached, with their orderings.
#include <cerrno>
#include <cstdio>
#include <cstring>

#include <relacy/relacy.hpp>

#include "tests/models/weak/model.h"

// The subject's thread-local variables, which are swapped, since Relacy's threads are coroutines.
extern "C" char __start_model_tls[], __stop_model_tls[];

namespace
{
enum {
    CELLS_MAX = 48,
    SITES_MAX = 256,
    TLS_MAX = 512
};

atomic_step sites[SITES_MAX];
unsigned site_count;
char weakened_file[256];
unsigned weakened_line;
bool wakes_are_lost;

struct Sleeper {
    const volatile void *word;
    uint32_t bits;
};

// A cell starts as 0 before any thread does, so it holds an object's difference from its first
// value.
struct Cell {
    const volatile void *object = nullptr;
    uint64_t first = 0;
    uint64_t latest = 0;
    rl::atomic<uint64_t> difference;
};

struct World : rl::test_suite<World, MODEL_THREADS> {
    Cell cells[CELLS_MAX];
    Sleeper sleepers[MODEL_THREADS] = {};
    rl::var<unsigned> sections;

    void before();
    void thread(unsigned index)
    {
        memset(__start_model_tls, 0, __stop_model_tls - __start_model_tls);
        subject_run(index);
    }
} * world;

void World::before()
{
    world = this;
    for (Cell &cell : cells)
        cell.difference.store(0, rl::mo_relaxed, RL_INFO);
    sections(RL_INFO) = 0;
    subject_reset();
}

// Lives across any step in which Relacy may switch threads.
struct KeepLocals {
    char saved[TLS_MAX];
    size_t size = __stop_model_tls - __start_model_tls;
    KeepLocals()
    {
        RL_VERIFY(size <= TLS_MAX);
        memcpy(saved, __start_model_tls, size);
    }
    ~KeepLocals()
    {
        memcpy(__start_model_tls, saved, size);
    }
};

uint64_t read_plainly(const volatile void *object, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, const_cast<const void *>(object), size);
    return value;
}

Cell &cell_of(const volatile void *object, size_t size)
{
    Cell *cell = world->cells;
    for (; cell->object && cell->object != object; cell++)
        RL_VERIFY(cell + 1 < world->cells + CELLS_MAX);
    if (!cell->object)
        cell->first = cell->latest = read_plainly(object, size);
    cell->object = object;
    return *cell;
}

struct Step : KeepLocals {
    Cell &cell;
    atomic_step site;
    rl::debug_info where;

    explicit Step(const atomic_step &at)
        : cell(cell_of(at.object, at.size)), site(at), where("", at.file, at.line)
    {
        unsigned i = 0;
        while (i < site_count && (sites[i].line != at.line || strcmp(sites[i].file, at.file) != 0))
            i++;
        RL_VERIFY(i < SITES_MAX);
        if (i == site_count || at.order != __ATOMIC_RELAXED)
            sites[i] = at;
        site_count += i == site_count;
    }

    rl::memory_order order(int given) const
    {
        if (site.line == weakened_line && strcmp(site.file, weakened_file) == 0)
            return rl::mo_relaxed;
        return given == __ATOMIC_RELAXED   ? rl::mo_relaxed
               : given == __ATOMIC_ACQUIRE ? rl::mo_acquire
               : given == __ATOMIC_RELEASE ? rl::mo_release
               : given == __ATOMIC_ACQ_REL ? rl::mo_acq_rel
                                           : rl::mo_seq_cst;
    }

    uint64_t cut(uint64_t value) const
    {
        return value & UINT64_MAX >> (64 - 8 * site.size);
    }

    bool replace(uint64_t &seen, uint64_t value, int failure)
    {
        uint64_t difference = seen ^ cell.first;
        bool done = cell.difference.compare_exchange_strong(
            difference, cut(value) ^ cell.first, order(site.order), where, order(failure), where);
        seen = difference ^ cell.first;
        if (done)
            cell.latest = cut(value);
        return done;
    }
};
} // namespace

uint64_t model_load(atomic_step at)
{
    Step step(at);
    return step.cell.difference.load(step.order(at.order), step.where) ^ step.cell.first;
}

void model_store(atomic_step at, uint64_t value)
{
    Step step(at);
    step.cell.difference.store(step.cut(value) ^ step.cell.first, step.order(at.order), step.where);
    step.cell.latest = step.cut(value);
}

uint64_t model_exchange(atomic_step at, uint64_t value)
{
    Step step(at);
    uint64_t old = step.cell.difference.exchange(step.cut(value) ^ step.cell.first,
                                                 step.order(at.order), step.where);
    step.cell.latest = step.cut(value);
    return old ^ step.cell.first;
}

uint64_t model_add(atomic_step at, uint64_t value)
{
    Step step(at);
    uint64_t seen = step.cell.latest;
    while (!step.replace(seen, seen + value, __ATOMIC_RELAXED))
        continue;
    return seen;
}

bool model_compare_exchange(atomic_step at, void *expected, uint64_t value, int failure)
{
    Step step(at);
    uint64_t seen = read_plainly(expected, at.size);
    bool done = step.replace(seen, value, failure);
    memcpy(expected, &seen, at.size);
    return done;
}

// The kernel compares with the latest value. Its barriers are left out, so that they hide nothing.
int model_sleep(const volatile void *word, uint32_t expected, uint32_t bits, bool timed)
{
    KeepLocals keep;
    rl::ctx().sched();
    if (cell_of(word, sizeof expected).latest != expected)
        return EAGAIN;
    Sleeper &sleeper = world->sleepers[rl::thread_index()];
    sleeper = {word, bits};
    rl::unpark_reason reason = rl::ctx().park_current_thread(timed, false, false, RL_INFO);
    sleeper = {};
    return reason == rl::unpark_reason_normal ? 0 : ETIMEDOUT;
}

bool model_wake(const volatile void *word, uint32_t bits)
{
    KeepLocals keep;
    rl::ctx().sched();
    if (wakes_are_lost)
        return false;
    for (unsigned i = 0, first = rl::rand(MODEL_THREADS); i < MODEL_THREADS; i++) {
        unsigned thread = (first + i) % MODEL_THREADS;
        Sleeper &sleeper = world->sleepers[thread];
        if (sleeper.word == word && (sleeper.bits & bits)) {
            sleeper = {};
            rl::ctx().unpark_thread(thread, false, RL_INFO);
            return true;
        }
    }
    return false;
}

void model_yield()
{
    KeepLocals keep;
    rl::yield(1, RL_INFO);
}

unsigned model_random(unsigned bound)
{
    return rl::rand(bound);
}

void model_section()
{
    unsigned before = world->sections(RL_INFO);
    // Long sections let waiters run out of spins, and short ones let the holder come straight back.
    for (unsigned steps = rl::rand(4) ? 0 : rl::rand(40); steps > 0; steps--)
        model_yield();
    world->sections(RL_INFO) = before + 1;
}

int main(int argc, char **argv)
{
    wakes_are_lost = argc > 4 && strcmp(argv[4], "no-wakes") == 0;
    if (argc < 4 || !subject_choose(argv[1], argv[2]) ||
        (argc > 4 && !wakes_are_lost &&
         sscanf(argv[4], "%255[^:]:%u", weakened_file, &weakened_line) != 2)) {
        fputs("usage: simulator BACKEND private|shared|naps ITERATIONS [FILE:LINE|no-wakes]\n",
              stderr);
        return 2;
    }
    rl::test_params parameters;
    parameters.iteration_count = strtoul(argv[3], nullptr, 10);
    parameters.execution_depth_limit = 100000;
    if (!rl::simulate<World>(parameters))
        return 1;
    for (const atomic_step *site = sites; site < sites + site_count; site++)
        printf("reached %s:%u %s\n", site->file, site->line,
               site->order == __ATOMIC_RELAXED ? "relaxed" : "ordered");
    return 0;
}
