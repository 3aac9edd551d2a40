#include "interpose/record/known_sites.h"

#include "interpose/platform/state.h"
#include "interpose/record/callers.h"
#include "interpose/record/thread.h"

enum {
    SET_BITS = 8,
    WAYS = 4,
    OFFSET_BITS = 16,
    OFFSETS_PER_WORD = 64 / OFFSET_BITS,
    OFFSET_WORDS = CALLERS_MAX / OFFSETS_PER_WORD
};

/* Relaxed: `check` covers the other words, so a mixture of two writes matches nothing. */
static struct known_site {
    _Atomic uint64_t check;
    _Atomic uint64_t refs;                  /* the record's, above the detail's */
    _Atomic uint64_t offsets[OFFSET_WORDS]; /* in words below the top of the stack; 0 for none */
} known[1 << SET_BITS][WAYS];

struct stack {
    const uintptr_t *top;
    size_t depth; /* so many words below it may be read */
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    return ((hash << 29 | hash >> 35) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

/* Each word of offsets has a sum of its own, so that the multiplications overlap. Never 0. */
static uint64_t check_for(uint64_t key, const struct stack *stack, const struct known_site *site,
                          uint64_t refs)
{
    uint64_t check = mix(key, refs);
    for (unsigned i = 0; i < OFFSET_WORDS; i++) {
        uint64_t sum = 0;
        for (uint64_t rest = RELAXED_LOAD(&site->offsets[i]); rest != 0; rest >>= OFFSET_BITS) {
            const size_t offset = (uint16_t)rest;
            sum = mix(sum, offset - 1 < stack->depth ? *(stack->top - offset) : 0);
        }
        check = mix(check, sum);
    }
    return check | 1;
}

static struct site_entries search(const struct origin *origin, bool counts_spins)
{
    struct record *record = origin_record(origin);
    if (!record || !record_prepare(record, HISTOGRAM_WAIT))
        return (struct site_entries){0};
    if (counts_spins)
        (void)record_prepare(record, HISTOGRAM_SPIN);
    return (struct site_entries){record, origin_detail(origin, record, STACK_WAITER)};
}

static SLOW_PATH struct site_entries learn(const struct origin *origin, bool counts_spins,
                                           uint64_t key, const struct stack *stack,
                                           struct known_site *set)
{
    uintptr_t callers[CALLERS_MAX];
    const uintptr_t *places[CALLERS_MAX];
    struct origin whole = *origin;
    whole.callers = callers;
    whole.caller_count = callers_locate(origin->caller, callers, places, CALLERS_MAX);
    const struct site_entries found = search(&whole, counts_spins);
    if (!found.detail || stack->depth == 0 || stack->depth > UINT16_MAX)
        return found;
    uint64_t offsets[OFFSET_WORDS] = {0};
    for (unsigned i = 0; i < whole.caller_count; i++)
        offsets[i / OFFSETS_PER_WORD] |= (uint64_t)(stack->top - places[i])
                                         << i % OFFSETS_PER_WORD * OFFSET_BITS;
    const struct known_site fresh = {.offsets = {offsets[0], offsets[1]}};
    const uint64_t refs = (uint64_t)entry_ref(found.record) << 32 | entry_ref(found.detail);
    struct known_site *site = set;
    while (site < set + WAYS && RELAXED_LOAD(&site->check) != 0)
        site++;
    site = site < set + WAYS ? site : &set[thread_random() % WAYS];
    for (unsigned i = 0; i < OFFSET_WORDS; i++)
        RELAXED_STORE(&site->offsets[i], offsets[i]);
    RELAXED_STORE(&site->refs, refs);
    RELAXED_STORE(&site->check, check_for(key, stack, &fresh, refs));
    return found;
}

struct site_entries site_entries_for(const struct origin *origin, bool counts_spins)
{
    _Static_assert(OFFSET_WORDS == 2 && CALLERS_MAX % OFFSETS_PER_WORD == 0, "see learn()");
    /* A host that names its own sites, as PostgreSQL does, needs no callers. */
    if (origin->callers || origin->function || origin->event != 0)
        return search(origin, counts_spins);
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    const uintptr_t top = callers_stack_top(here) / sizeof here * sizeof here;
    const struct stack stack = {(const uintptr_t *)top,
                                top != 0 && !origin->context ? (top - here) / sizeof here : 0};
    const uint64_t key =
        mix(mix((uintptr_t)origin->caller, (uintptr_t)origin->lock) + stack.depth,
            mix(own_name[0], own_name[1]) + ((uint64_t)origin->kind << 1 | counts_spins));
    struct known_site *set = known[key >> (64 - SET_BITS)];
    for (const struct known_site *site = set; site < set + WAYS; site++) {
        const uint64_t refs = RELAXED_LOAD(&site->refs);
        if (RELAXED_LOAD(&site->check) == check_for(key, &stack, site, refs))
            return (struct site_entries){record_at((ref_t)(refs >> 32)),
                                         entry_at((ref_t)refs, sizeof(struct detail))};
    }
    return learn(origin, counts_spins, key, &stack, set);
}

void known_sites_forget(void)
{
    for (unsigned i = 0; i < WAYS << SET_BITS; i++) {
        _Atomic uint64_t *check = &known[i / WAYS][i % WAYS].check;
        if (RELAXED_LOAD(check) != 0)
            RELAXED_STORE(check, 0);
    }
}
