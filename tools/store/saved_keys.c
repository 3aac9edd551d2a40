/* Reads the keys of a saved profile, which tools/show/json.c writes. */
#include <stdlib.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/model/assembly.h"
#include "tools/store/fields.h"
#include "tools/store/saved.h"

#define ANY UINT64_MAX

enum {
    /* More than the largest segment holds; each takes 5 KiB here, however short its text is. */
    SITES_MAX = 100000
};

/* Every release writes these. Any other figure may be absent, and is then unmeasured. */
static const enum figure required_figures[] = {
    FIGURE_WAIT_NS,      FIGURE_SPINS,         FIGURE_SLEEPS,       FIGURE_SLEEPS_UNSEEN,
    FIGURE_SPINS_UNSEEN, FIGURE_TIMEOUTS,      FIGURE_ACQUISITIONS, FIGURE_HOLDS_TIMED,
    FIGURE_HOLD_NS,      FIGURE_COUNTED_WAITS, FIGURE_COUNTED_NS};

const char *const role_names[] = {"waiter", "holder"};

struct frame_text histogram_key(enum histogram_id id)
{
    struct frame_text key;
    (void)snprintf(key.text, sizeof key.text, "%s_histogram", histogram_names[id]);
    return key;
}

static struct frame read_frame(struct fields *fields, const json_t *object)
{
    const char *address = field_text(fields, object, "address");
    char *end;
    struct frame frame = {.function = field_text_or_null(fields, object, "function"),
                          .file = field_text_or_null(fields, object, "file"),
                          .module = field_text_or_null(fields, object, "module"),
                          .address = strtoull(address, &end, 16),
                          .line = (uint32_t)field_count_or(fields, object, "line", UINT32_MAX, 0),
                          .inlined = field_flag(fields, object, "inlined"),
                          .wrapper = field_flag(fields, object, "wrapper")};
    if (*end)
        field_refuse(fields, "address", "is not a hexadecimal number");
    frame_set_label(&frame, fields->pool);
    return frame;
}

static enum lock_kind read_kind(struct fields *fields, const json_t *value)
{
    unsigned kind = field_choice(fields, value, "kind", kind_names, KIND_COUNT);
    return kind < KIND_COUNT ? (enum lock_kind)kind : KIND_OTHER;
}

static const char *read_other_kind(struct fields *fields, const json_t *object, enum lock_kind kind)
{
    return kind == KIND_OTHER ? field_text(fields, object, "kind") : NULL;
}

/* The first release wrote no class, and went by the kind. */
static enum wait_class read_class(struct fields *fields, const json_t *object, enum lock_kind kind)
{
    const json_t *value = json_object_get(object, "class");
    if (!value)
        return kind_class(kind);
    unsigned class = field_choice(fields, value, "class", class_names, CLASS_COUNT);
    return class < CLASS_COUNT ? (enum wait_class) class : CLASS_UNKNOWN;
}

static bool read_role(struct fields *fields, const json_t *object, enum stack_role *role)
{
    unsigned index = field_choice(fields, json_object_get(object, "role"), "role", role_names,
                                  COUNT_OF(role_names));
    *role = (enum stack_role)index;
    fields->passed_over += index == COUNT_OF(role_names);
    return index < COUNT_OF(role_names);
}

static void read_stack(struct fields *fields, const json_t *object, struct profile_site *site)
{
    enum stack_role role;
    if (!read_role(fields, object, &role))
        return;
    const json_t *list = field_array(fields, object, "frames", SIZE_MAX);
    struct profile_stack *stack = site_add_stack(site);
    stack->role = role;
    stack->samples = field_count(fields, object, "samples", ANY);
    stack->count = field_count(fields, object, "count", ANY);
    stack->ns = field_total(fields, object, "ns", true);
    stack->depth = json_array_size(list);
    if (stack->depth == 0)
        field_refuse(fields, "frames", "is empty");
    struct frame *frames = pool_adopt(fields->pool, allocate(stack->depth, sizeof *frames));
    for (size_t i = 0; i < stack->depth && !fields->problem[0]; i++)
        frames[i] = read_frame(fields, json_array_get(list, i));
    stack->frames = frames;
}

static void read_detail(struct fields *fields, const json_t *object, struct profile_site *site)
{
    enum stack_role role;
    if (!read_role(fields, object, &role))
        return;
    struct profile_detail *detail = site_add_detail(site);
    detail->role = role;
    detail->count = field_count(fields, object, "count", ANY);
    detail->ns = field_total(fields, object, "ns", true);
    detail->thread_name = field_text_or_null(fields, object, "thread_name");
    for (unsigned i = CONTEXT_THREAD_NAME_END + 1; i < CONTEXT_COUNT; i++)
        detail->context[i] = field_word(fields, object, context_names[i]);
}

/* The buckets with a bound must add up to `total`. */
static void read_histogram(struct fields *fields, const json_t *object, enum histogram_id id,
                           struct profile_site *site, total_t total)
{
    struct frame_text name = histogram_key(id);
    const char *key = name.text;
    const json_t *list = field_array(fields, object, key, HISTOGRAM_BUCKETS + 1);
    bool exceeded = false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        uint64_t bound = field_count_or(fields, json_array_get(list, i), "le", ANY, UNMEASURED);
        uint64_t count = field_count(fields, json_array_get(list, i), "count", ANY);
        if (bound == UNMEASURED)
            continue;
        site->histograms[id][histogram_bucket(bound)] += count;
        exceeded |= count > total;
        total -= count;
    }
    if ((exceeded || total != 0) && !site->sampled)
        field_refuse(fields, key, "does not add up to the site's waits");
}

static void read_figures(struct fields *fields, const json_t *object, const struct profile *profile,
                         struct profile_site *site)
{
    uint64_t absent = 0;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        const struct profile_note *counter = figure_counter(profile, figure);
        const char *key = counter ? counter->name : figure_table[figure].name;
        const json_t *parent = counter ? json_object_get(object, "counters") : object;
        site->figures[figure] = key ? field_total(fields, parent, key, false) : UNMEASURED;
        if (site->figures[figure] == UNMEASURED && !figure_has(figure, TRAIT_MAXIMUM)) {
            absent |= UINT64_C(1) << figure;
            site->figures[figure] = 0;
        }
    }
    if (site->waits == 0)
        site->figures[FIGURE_MAX_NS] = 0;
    if (site->figures[FIGURE_HOLDS_TIMED] == 0)
        site->figures[FIGURE_HOLD_MAX_NS] = 0;
    /* A gap must not turn into a measured 0. */
    uint64_t gaps = 0;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if (site_figure(profile, site, figure) != UNMEASURED)
            gaps |= absent & UINT64_C(1) << figure;
    }
    site->unrecorded = gaps;
    for (size_t i = 0; i < COUNT_OF(required_figures); i++) {
        if (gaps >> required_figures[i] & 1)
            field_refuse(fields, figure_table[required_figures[i]].name, "is missing from a site");
    }
}

static void read_site(struct fields *fields, const json_t *object, struct profile *profile)
{
    struct profile_site *site = profile_add_site(profile);
    total_t *figures = site->figures;
    site->kind = read_kind(fields, json_object_get(object, "kind"));
    site->other_kind = read_other_kind(fields, object, site->kind);
    site->class = read_class(fields, object, site->kind);
    site->frame = read_frame(fields, object);
    site->via = field_text_or_null(fields, object, "via");
    site->lock = field_text_or_null(fields, object, "lock");
    site->lock_name = field_text_or_null(fields, object, "lock_name");
    site->other_locks = field_flag(fields, object, "other_locks");
    site->estimated = field_flag(fields, object, "estimated");
    site->sampled = field_flag(fields, object, "sampled");
    site->waits = site->sampled ? field_count_or(fields, object, "contended", INT64_MAX, 0)
                                : field_count(fields, object, "contended", INT64_MAX);
    read_figures(fields, object, profile, site);
    read_histogram(fields, object, HISTOGRAM_WAIT, site, site->waits);
    read_histogram(fields, object, HISTOGRAM_SPIN, site,
                   site->waits - figures[FIGURE_SPINS_UNSEEN]);
    read_histogram(fields, object, HISTOGRAM_DELAY, site, figures[FIGURE_COUNTED_WAITS]);
    const json_t *stacks = field_array(fields, object, "stacks", SIZE_MAX);
    for (size_t i = 0; i < json_array_size(stacks) && !fields->problem[0]; i++)
        read_stack(fields, json_array_get(stacks, i), site);
    const json_t *details = field_array_or_null(fields, object, "details");
    for (size_t i = 0; i < json_array_size(details) && !fields->problem[0]; i++)
        read_detail(fields, json_array_get(details, i), site);
}

static struct profile_note read_note(struct fields *fields, const json_t *object,
                                     const char *name_key, const char *on_key)
{
    enum note_state off = field_flag(fields, object, "failed") ? NOTE_FAILED : NOTE_NOT_DUE;
    return (struct profile_note){field_flag(fields, object, on_key) ? NOTE_ON : off,
                                 field_text(fields, object, name_key),
                                 field_text_or_null(fields, object, "reason")};
}

static void read_hook(struct fields *fields, const json_t *object, struct profile *profile)
{
    profile_add_hook(profile, read_note(fields, object, "symbol", "attached"));
}

static void read_counter(struct fields *fields, const json_t *object, struct profile *profile)
{
    uint32_t at = 0;
    while (profile->counters[at].name)
        at++;
    profile->counters[at] = read_note(fields, object, "name", "available");
    if (field_flag(fields, object, "delay_unit"))
        profile->delay_counter = at;
}

static void read_rule(struct fields *fields, const json_t *object, struct profile *profile)
{
    struct profile_rule *rule = &profile->rules[profile->rule_count++];
    const json_t *kinds = field_array(fields, object, "kinds", SIZE_MAX);
    rule->backend = field_text(fields, object, "backend");
    rule->pattern = field_text_or_null(fields, object, "site");
    for (size_t i = 0; i < json_array_size(kinds); i++)
        rule->kinds |= 1U << read_kind(fields, json_array_get(kinds, i));
}

static void read_module(struct fields *fields, const json_t *object, struct profile *profile)
{
    profile->modules = grow(profile->modules, profile->module_count, sizeof *profile->modules);
    profile->modules[profile->module_count++] = (struct profile_module){
        field_text(fields, object, "path"), field_text_or_null(fields, object, "build_id"),
        field_text_or_null(fields, object, "problem")};
}

static struct profile_wait wait_from(struct fields *fields, const json_t *object)
{
    enum lock_kind kind = read_kind(fields, json_object_get(object, "kind"));
    return (struct profile_wait){
        .kind = kind,
        .other_kind = read_other_kind(fields, object, kind),
        .class = read_class(fields, object, kind),
        .frame = read_frame(fields, object),
        .lock = field_text_or_null(fields, object, "lock"),
        .pid = (int32_t)field_count_or(fields, object, "pid", INT32_MAX, 0),
        .thread = (int32_t)field_count(fields, object, "thread", INT32_MAX),
        .thread_name = field_text_or_null(fields, object, "thread_name"),
        .age_ns = field_count_or(fields, object, "age_ns", ANY, UNMEASURED)};
}

static void read_wait(struct fields *fields, const json_t *object, struct profile *profile)
{
    profile->ongoing = grow(profile->ongoing, profile->ongoing_count, sizeof *profile->ongoing);
    profile->ongoing[profile->ongoing_count++] = wait_from(fields, object);
}

static void read_stall(struct fields *fields, const json_t *object, struct profile *profile)
{
    struct profile_stall *stall = profile_add_stall(profile);
    stall->wait = wait_from(fields, object);
    stall->wait.age_ns = field_count(fields, object, "wait_ns", INT64_MAX);
    stall->started_unix_us = field_count(fields, object, "started_unix_us", ANY / NS_PER_US);
    stall->unfinished = field_flag(fields, object, "unfinished");
    stall->holder = (int32_t)field_count_or(fields, object, "holder", INT32_MAX, 0);
    stall->holder_pid = (int32_t)field_count_or(fields, object, "holder_pid", INT32_MAX, 0);
    stall->holder_name = field_text_or_null(fields, object, "holder_name");
    stall->query = field_word(fields, object, "query_id");
}

static void read_warning(struct fields *fields, const json_t *object, struct profile *profile)
{
    profile_warn(profile, field_text(fields, object, "id"), "%s",
                 field_text(fields, object, "text"));
}

void fields_read_profile(struct fields *fields, const json_t *root, struct profile *profile)
{
    static const struct {
        const char *key;
        size_t most;
        void (*read)(struct fields *, const json_t *, struct profile *);
        bool optional; /* the first release did not write it */
    } lists[] = {
        {"hooks", NOTES_MAX, read_hook, false},  {"counters", COUNTERS_MAX, read_counter, false},
        {"rules", RULES_MAX, read_rule, false},  {"modules", SIZE_MAX, read_module, false},
        {"sites", SITES_MAX, read_site, false},  {"ongoing", SIZE_MAX, read_wait, false},
        {"stalls", SITES_MAX, read_stall, true}, {"warnings", SIZE_MAX, read_warning, true},
    };
    profile->saved = true;
    profile->name = field_text(fields, root, "name");
    profile->program = field_text(fields, root, "program");
    profile->backend = field_text(fields, root, "backend");
    profile->backend_history = field_text_or_null(fields, root, "backend_history");
    profile->pid = (int32_t)field_count_or(fields, root, "pid", INT32_MAX, 0);
    profile->cpus = (uint32_t)field_count_or(fields, root, "cpus", UINT32_MAX, 0);
    profile->merged = (uint32_t)field_count(fields, root, "programs", UINT32_MAX);
    profile->running = field_flag(fields, root, "running");
    profile->window = field_flag(fields, root, "window");
    profile->full = field_flag(fields, root, "full");
    profile->switchable = field_flag(fields, root, "switchable");
    profile->stacks_on = field_flag(fields, root, "stacks_on");
    profile->stacks_used = field_flag(fields, root, "stacks_used");
    profile->started_unix_ns = field_count(fields, root, "started_unix_ms", ANY) * NS_PER_MS;
    profile->duration_ns = field_count_or(fields, root, "duration_ns", ANY, UNMEASURED);
    profile->dropped = field_count(fields, root, "dropped", ANY);
    profile->dropped_ns = field_total(fields, root, "dropped_ns", true);
    profile->unseen_futex_ns =
        field_total(fields, json_object_get(root, "unseen"), "futex_ns", false);
    profile->sampling_note = field_text_or_null(fields, json_object_get(root, "unseen"), "note");
    profile->dropped_acquisitions = field_count_or(fields, root, "dropped_acquisitions", ANY, 0);
    profile->dropped_stacks = field_count_or(fields, root, "dropped_stacks", ANY, 0);
    profile->dropped_details = field_count_or(fields, root, "dropped_details", ANY, 0);
    profile->stalls_lost_until_us =
        field_count_or(fields, root, "stalls_lost_until_unix_us", ANY / NS_PER_US, 0);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (lists[i].optional && !json_object_get(root, lists[i].key))
            continue;
        const json_t *list = field_array(fields, root, lists[i].key, lists[i].most);
        for (size_t at = 0; at < json_array_size(list) && !fields->problem[0]; at++)
            lists[i].read(fields, json_array_get(list, at), profile);
    }
}
