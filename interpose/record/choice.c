#include "interpose/record/choice.h"

#include <string.h>

#include "interpose/platform/apart.h"
#include "interpose/platform/function_name.h"
#include "interpose/platform/state.h"
#include "profile/control.h"

enum {
    REMEMBERED_SITES = 1024,
    REMEMBERED_WAYS = 4,
    FUNCTION_NAME_MAX = 256
};

_Static_assert(RULES_MAX <= 16, "a site's matches are remembered in 16 bits");
#define MATCH_BITS UINT64_C(0xffff)

static const struct control *initial; /* private, so never scribbled on */
static const struct control *current; /* the segment's, unless switching is forbidden */
static bool has_buckets;
static bool started_with_patterns;

/* A key of site and generation, above the rules that match. One word, so relaxed will do. */
static _Atomic uint64_t remembered[REMEMBERED_SITES];

void choice_start(const struct settings *settings)
{
    initial = current = &settings->control;
    if (segment.header && segment_set_control(initial) && settings->switchable)
        current = &segment.header->control;
    has_buckets = prepare_start();
    for (unsigned i = 0; i < initial->rule_count; i++)
        started_with_patterns |= initial->rules[i].pattern[0] != '\0';
    if (started_with_patterns)
        function_names_start();
}

void choice_follow_stacks(void)
{
    /* Relaxed: either way of running is right at any moment, and neither needs set-up. */
    bool wanted = segment.header && RELAXED_LOAD(&current->stacks) == STACKS_ON;
    if (wanted == ((RELAXED_LOAD(&process_modes) & MODE_STACKS) != 0))
        return;
    if (wanted) {
        RELAXED_STORE(&segment.header->stacks_used, 1);
        atomic_fetch_or_explicit(&process_modes, MODE_STACKS, memory_order_relaxed);
    } else {
        atomic_fetch_and_explicit(&process_modes, ~(uint32_t)MODE_STACKS, memory_order_relaxed);
    }
}

static bool rule_matches(const struct rule *rule, const struct origin *origin, const char *function,
                         const struct module *module)
{
    char pattern[RULE_PATTERN_MAX];
    text_copy(pattern, sizeof pattern, rule->pattern);
    /* Matches are remembered by the origin's key, and only a name with an event follows from it. */
    const char *names[] = {function, origin->function, origin->file, module->path,
                           origin->event != 0 ? origin->lock_name : NULL};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (names[i] && names[i][0] && pattern_matches(pattern, base_name(names[i])))
            return true;
    }
    uint32_t count = RELAXED_LOAD(&rule->place_count);
    place_t place = segment.header && count > 0 ? place_of((uintptr_t)origin->caller) : 0;
    for (uint32_t i = 0; place != 0 && i < count && i < RULE_PLACES_MAX; i++) {
        if (rule->places[i] == place)
            return true;
    }
    return false;
}

static SLOW_PATH uint64_t work_out_matches(const struct origin *origin)
{
    const uintptr_t call = (uintptr_t)origin->caller - 1;
    const struct module module = module_at(call);
    char function[FUNCTION_NAME_MAX] = "";
    uint64_t matches = 0;
    /* The command sends the places that its own patterns match. */
    if (module.key != 0 && !origin->function &&
        !function_name(&module, call, function, sizeof function) && started_with_patterns)
        note_hook("--site", NOTE_FAILED,
                  "libraries' functions are not matched, since " APART_NEEDS);
    for (unsigned i = 0; i < RULES_MAX && i < RELAXED_LOAD(&current->rule_count); i++) {
        if (current->rules[i].pattern[0] &&
            rule_matches(&current->rules[i], origin, function, &module))
            matches |= UINT64_C(1) << i;
    }
    return matches;
}

/* The rules whose pattern matches. What was read in mid-change goes with its generation. */
static uint64_t site_matches(const struct origin *origin)
{
    /* Acquire: pairs with the last write of control_commit(). */
    uint32_t generation = atomic_load_explicit(&current->generation, memory_order_acquire);
    uint64_t key = key_mix(origin_key(origin), (uint64_t)generation << 1) & ~MATCH_BITS;
    _Atomic uint64_t *ways = &remembered[(key >> 16) % (REMEMBERED_SITES - REMEMBERED_WAYS)];
    for (unsigned i = 0; i < REMEMBERED_WAYS; i++) {
        uint64_t word = RELAXED_LOAD(&ways[i]);
        if ((word & ~MATCH_BITS) == key)
            return word & MATCH_BITS;
    }
    uint64_t matches = work_out_matches(origin);
    RELAXED_STORE(&ways[thread_random() % REMEMBERED_WAYS], key | matches);
    return matches;
}

struct backend_spec choice_for(const struct origin *origin)
{
    struct backend_spec spec = {0};
    uint32_t count = RELAXED_LOAD(&current->rule_count);
    if (!has_buckets)
        return spec;
    for (uint32_t i = count < RULES_MAX ? count : RULES_MAX; i-- > 0;) {
        const struct rule *rule = &current->rules[i];
        if ((RELAXED_LOAD(&rule->kinds) & 1U << origin->kind) &&
            (!rule->pattern[0] || (site_matches(origin) >> i & 1)) &&
            spec_unpack(RELAXED_LOAD(&rule->spec), &spec))
            return spec;
    }
    if (!kind_has(origin->kind, ABILITY_OPT_IN))
        (void)spec_unpack(RELAXED_LOAD(&initial->rules[0].spec), &spec);
    return spec;
}
