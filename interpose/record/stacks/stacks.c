#include "interpose/record/stacks/stacks.h"

#include "backends/words.h"
#include "interpose/platform/modules.h"
#include "interpose/platform/state.h"
#include "interpose/record/callers.h"
#include "interpose/record/stacks/unwind.h"

enum {
    /* So that a rare site has a stack, however busy the others keep the sampler. */
    SAMPLES_AT_FIRST = 16,
    /* After a sample the whole program rests this many times as long: 1% of one CPU. */
    REST_FACTOR = 100,
    /* A sample that took longer was pre-empted. */
    DEAREST_SAMPLE_NS = 200000,
    /* What libunwind needs, with room to spare. */
    STACK_NEEDED = 16384
};

/* Shared with forks. Relaxed: a race only takes one sample more. */
static _Atomic uint64_t *next_sample_ns;

static bool has_libunwind;

void stacks_start(bool libunwind)
{
    char remark[sizeof((struct note *)NULL)->reason] = "";
    void *memory = common_memory("stacks", sizeof *next_sample_ns);
    if (!memory) {
        note_hook("stacks", NOTE_FAILED, "out of memory");
        return;
    }
    next_sample_ns = memory;
    if (!libunwind)
        return;
    const char *obstacle = libunwind_load();
    has_libunwind = !obstacle;
    text_append(remark, sizeof remark, "unwinding with %s%s",
                obstacle ? "the built-in walker: " : "libunwind", obstacle ? obstacle : "");
    note_hook("stacks", NOTE_ON, remark);
}

/* The top of the stack if the thread is on its own one with room to unwind, else 0. */
static uintptr_t usable_stack_top(void)
{
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    const uintptr_t top = callers_stack_top(here - STACK_NEEDED);
    return top > here ? top : 0;
}

static bool is_due(struct record *record, enum stack_role role, uint64_t now)
{
    const unsigned shift = role == STACK_HOLDER ? 16 : 0;
    if ((uint16_t)(RELAXED_LOAD(&record->stack_samples) >> shift) < SAMPLES_AT_FIRST) {
        atomic_fetch_add_explicit(&record->stack_samples, 1U << shift, memory_order_relaxed);
        return true;
    }
    uint64_t due = RELAXED_LOAD(next_sample_ns);
    return now >= due &&
           atomic_compare_exchange_strong_explicit(next_sample_ns, &due, now + MILLISECOND,
                                                   memory_order_relaxed, memory_order_relaxed);
}

static SLOW_PATH struct stack_entry *take_sample(const struct record *record, enum stack_role role)
{
    _Static_assert(sizeof(uintptr_t) == sizeof(place_t), "addresses become places where they are");
    uintptr_t addresses[FRAMES_MAX];
    struct frames frames = {.addresses = addresses, .capacity = FRAMES_MAX};
    const uintptr_t stack_top = has_libunwind ? usable_stack_top() : 0;
    if (stack_top == 0 || !unwind_with_libunwind(&frames, stack_top))
        callers_unwind(&frames);
    for (unsigned i = 0; i < frames.depth; i++)
        addresses[i] = place_of(addresses[i]);
    return frames.depth > 0 ? stack_find(record, role, addresses, frames.depth) : NULL;
}

struct stack_entry *stacks_sample(struct record *record, enum stack_role role, uint64_t now)
{
    if (!next_sample_ns || !is_due(record, role, now))
        return NULL;
    struct stack_entry *stack = take_sample(record, role);
    uint64_t cost = system_now() - now;
    RELAXED_STORE(next_sample_ns,
                  now + REST_FACTOR * (cost < DEAREST_SAMPLE_NS ? cost : DEAREST_SAMPLE_NS));
    return stack;
}
