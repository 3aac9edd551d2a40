/* docs/formats.md describes these keys. A key that the first release lacked is not REQUIRED. */
#include "tools/store/keys.h"
#include "tools/store/blocking_keys.h"

#include "tools/cli/order.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/model/assembly.h"
#include "tools/model/causes.h"
#include "tools/model/names.h"
#include "tools/store/figures.h"
#include "tools/store/timeline_keys.h"

#define SET json_object_set_new

enum {
    /* More than the largest segment holds; each takes 5 KiB here, however short its text is. */
    SITES_MAX = 100000
};

static const char *const role_names[] = {[STACK_WAITER] = "waiter", [STACK_HOLDER] = "holder"};

static void label_frame(struct loading *loading, const json_t *object, void *frame)
{
    (void)object;
    frame_set_label(frame, loading->profile->pool);
}

const struct key frame_keys[] = {
    KEY(frame, "function", function, 0),
    KEY(frame, "under", under, ABSENT_IF_ZERO),
    KEY(frame, "file", file, 0),
    KEY(frame, "line", line, NULL_IF_ZERO),
    KEY(frame, "module", module, 0),
    KEY(frame, "address", address, REQUIRED | ADDRESS),
    KEY(frame, "inlined", inlined, ABSENT_IF_ZERO),
    KEY(frame, "wrapper", wrapper, ABSENT_IF_ZERO),
    {.read = label_frame},
    {0},
};

static void adopt_frames(struct loading *loading, const json_t *object, void *item)
{
    struct profile_stack *stack = item;
    (void)object;
    pool_adopt(loading->profile->pool, (void *)stack->frames);
    if (stack->depth == 0)
        load_refuse(loading, "frames", "is empty");
}

static const struct key stack_keys[] = {
    CHOICE(profile_stack, "role", role, role_names, REQUIRED | ESSENTIAL),
    KEY(profile_stack, "samples", samples, REQUIRED),
    KEY(profile_stack, "count", count, REQUIRED),
    KEY(profile_stack, "ns", ns, REQUIRED),
    LIST(profile_stack, "frames", frames, depth, frame_keys, REQUIRED),
    {.read = adopt_frames},
    {0},
};

#define CONTEXT_KEY(id, name, ...)                   \
    KEY(profile_detail, name, context[CONTEXT_##id], \
        WORD | ABSENT_IF_ZERO | (CONTEXT_##id <= CONTEXT_THREAD_NAME_END ? DERIVED : 0)),

static const struct key detail_keys[] = {
    CHOICE(profile_detail, "role", role, role_names, REQUIRED | ESSENTIAL),
    KEY(profile_detail, "count", count, REQUIRED),
    KEY(profile_detail, "ns", ns, REQUIRED),
    KEY(profile_detail, "thread_name", thread_name, 0),
    CONTEXT_TABLE(CONTEXT_KEY){0},
};

/* A kind that only a newer release knows keeps its name, so two rows share that key. */
#define KIND_KEYS(tag)                                                        \
    CHOICE(tag, "kind", kind, kind_names, REQUIRED, .otherwise = KIND_OTHER), \
        KEY(tag, "kind", other_kind, REQUIRED | ABSENT_IF_ZERO),              \
        CHOICE(tag, "class", class, class_names, 0, .otherwise = CLASS_UNKNOWN)

/* The first release wrote no class, and went by the kind. */
static void settle_kind(const json_t *object, enum lock_kind kind, const char **other_kind,
                        enum wait_class *class)
{
    if (kind != KIND_OTHER)
        *other_kind = NULL;
    if (!json_object_get(object, "class"))
        *class = kind_class(kind);
}

static void settle_site(struct loading *loading, const json_t *object, void *item)
{
    struct profile_site *site = item;
    (void)loading;
    settle_kind(object, site->kind, &site->other_kind, &site->class);
}

const struct key site_place_keys[] = {
    KIND_KEYS(profile_site),
    KEY(profile_site, "lock", lock, 0),
    OBJECT(profile_site, NULL, frame, frame_keys),
    KEY(profile_site, "via", via, 0),
    KEY(profile_site, "lock_name", lock_name, 0),
    KEY(profile_site, "other_locks", other_locks, 0),
    KEY(profile_site, "estimated", estimated, 0),
    KEY(profile_site, "sampled", sampled, 0),
    {.read = settle_site},
    {0},
};

static const struct key site_keys[] = {
    {.type = VALUE_OBJECT, .keys = site_place_keys},
    {.write = figures_write, .read = figures_read},
    LIST(profile_site, "stacks", stacks, stack_count, stack_keys, REQUIRED),
    LIST(profile_site, "details", details, detail_count, detail_keys, 0),
    {0},
};

static const struct key activity_keys[] = {
    KEY(activity, "holder", holder, REQUIRED),
    KEY(activity, "lock", lock, 0),
    CHOICE(activity, "cause", cause, cause_names, 0),
    KEY(activity, "detail", detail, 0),
    KEY(activity, "next_holder", next, 0),
    KEY(activity, "ns", ns, REQUIRED),
    KEY(activity, "samples", samples, REQUIRED),
    {0},
};

static void write_cause(json_t *object, const void *holder, const struct profile *profile)
{
    const struct activity *chief = holder_diagnosis(profile, holder).chief;
    SET(object, "cause", text_json(chief ? cause_names[chief->cause] : NULL));
    SET(object, "cause_detail", text_json(chief ? chief->detail : NULL));
}

static const struct key lock_keys[] = {
    KIND_KEYS(profile_lock),
    KEY(profile_lock, "lock", lock, 0),
    KEY(profile_lock, "lock_name", name, 0),
    KEY(profile_lock, "locks", count, 0),
    KEY(profile_lock, "wait_ns", wait_ns, 0),
    KEY(profile_lock, "blamed_ns", blamed_ns, 0),
    KEY(profile_lock, "unheld_ns", unheld_ns, 0),
    KEY(profile_lock, "unexplained_ns", unexplained_ns, 0),
    {0},
};

static const struct key holder_thread_keys[] = {
    KEY(holder_thread, "name", name, 0),
    KEY(holder_thread, "blamed_ns", blamed_ns, 0),
    {0},
};

static void write_share(json_t *object, const void *item, const struct profile *profile)
{
    const struct profile_holder *holder = item;
    const struct profile_lock *lock = &profile->locks[holder->lock_index];
    SET(object, "class", json_string(class_names[lock->class]));
    SET(object, "share", json_real((double)holder->blamed_ns / (double)lock->wait_ns));
}

static const struct key holder_keys[] = {
    OBJECT(profile_holder, NULL, frame, frame_keys),
    KEY(profile_holder, "lock", lock, 0),
    KEY(profile_holder, "lock_index", lock_index, 0),
    {.write = write_share},
    KEY(profile_holder, "blames", blames, 0),
    KEY(profile_holder, "blamed_ns", blamed_ns, 0),
    KEY(profile_holder, "estimated", estimated, 0),
    KEY(profile_holder, "query_id", query, WORD),
    LIST(profile_holder, "thread_names", threads, thread_count, holder_thread_keys, DERIVED),
    {.write = write_cause},
    {0},
};

static void settle_wait(struct loading *loading, const json_t *object, void *item)
{
    struct profile_wait *wait = item;
    (void)loading;
    settle_kind(object, wait->kind, &wait->other_kind, &wait->class);
}

static const struct key wait_keys[] = {
    KIND_KEYS(profile_wait),
    {.read = settle_wait},
    KEY(profile_wait, "lock", lock, 0),
    OBJECT(profile_wait, NULL, frame, frame_keys),
    KEY(profile_wait, "pid", pid, NULL_IF_ZERO),
    KEY(profile_wait, "thread", thread, REQUIRED),
    KEY(profile_wait, "thread_name", thread_name, 0),
    {0},
};

static const struct key ongoing_keys[] = {
    {.type = VALUE_OBJECT, .keys = wait_keys},
    KEY(profile_wait, "age_ns", age_ns, MEASURED),
    {0},
};

static void write_holder_frame(json_t *object, const void *item, const struct profile *profile)
{
    const struct frame *frame = &((const struct profile_stall *)item)->holder_frame;
    SET(object, "holder_frame",
        frame->label ? mapping_write(json_object(), frame_keys, frame, profile) : json_null());
}

static void read_holder_frame(struct loading *loading, const json_t *object, void *item)
{
    const json_t *frame = json_object_get(object, "holder_frame");
    if (json_is_object(frame))
        mapping_read(loading, frame, frame_keys, &((struct profile_stall *)item)->holder_frame);
}

const struct key stall_keys[] = {
    OBJECT(profile_stall, NULL, wait, wait_keys),
    KEY(profile_stall, "started_unix_us", started_unix_us, REQUIRED,
        .most = UINT64_MAX / NS_PER_US),
    KEY(profile_stall, "wait_ns", wait.age_ns, REQUIRED, .most = INT64_MAX),
    KEY(profile_stall, "unfinished", unfinished, 0),
    KEY(profile_stall, "holder", holder, NULL_IF_ZERO),
    KEY(profile_stall, "holder_pid", holder_pid, NULL_IF_ZERO),
    KEY(profile_stall, "holder_name", holder_name, 0),
    {.write = write_holder_frame, .read = read_holder_frame},
    KEY(profile_stall, "query_id", query, WORD),
    KEY(profile_stall, "database", database, ABSENT_IF_ZERO),
    KEY(profile_stall, "user", user, ABSENT_IF_ZERO),
    {.write = write_wanted, .read = read_wanted},
    {0},
};

/* A note's state is two flags, and `on` is the key of the first. */
static void write_state(json_t *object, const struct profile_note *note, const char *on)
{
    SET(object, on, json_boolean(note->state == NOTE_ON));
    SET(object, "failed", json_boolean(note->state == NOTE_FAILED));
}

static enum note_state read_state(struct loading *loading, const json_t *object, const char *on)
{
    enum note_state off = load_flag(loading, object, "failed") ? NOTE_FAILED : NOTE_NOT_DUE;
    return load_flag(loading, object, on) ? NOTE_ON : off;
}

static void write_hook(json_t *object, const void *note, const struct profile *profile)
{
    (void)profile;
    write_state(object, note, "attached");
}

static void read_hook(struct loading *loading, const json_t *object, void *item)
{
    struct profile_note *note = item;
    note->state = read_state(loading, object, "attached");
    profile_add_hook(loading->profile, *note);
    loading->skip = true;
}

static const struct key hook_keys[] = {
    KEY(profile_note, "symbol", name, REQUIRED),
    KEY(profile_note, "reason", reason, 0),
    {.write = write_hook, .read = read_hook},
    {0},
};

static const struct key counter_keys[] = {
    KEY(profile_note, "name", name, REQUIRED),
    KEY(profile_note, "reason", reason, 0),
    {0},
};

static void write_counters(json_t *root, const void *item, const struct profile *profile)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNTERS_MAX; i++) {
        const struct profile_note *note = &((const struct profile *)item)->counters[i];
        if (note->state == NOTE_UNUSED)
            continue;
        json_t *object = mapping_write(json_object(), counter_keys, note, profile);
        write_state(object, note, "available");
        SET(object, "delay_unit", json_boolean(i == profile->delay_counter));
        json_array_append_new(list, object);
    }
    SET(root, "counters", list);
}

static void read_counters(struct loading *loading, const json_t *root, void *item)
{
    struct profile *profile = item;
    const json_t *list = load_array(loading, root, "counters", COUNTERS_MAX);
    for (uint32_t i = 0; i < json_array_size(list); i++) {
        const json_t *object = json_array_get(list, i);
        mapping_read(loading, object, counter_keys, &profile->counters[i]);
        profile->counters[i].state = read_state(loading, object, "available");
        if (load_flag(loading, object, "delay_unit"))
            profile->delay_counter = i;
    }
}

static void write_kinds(json_t *object, const void *item, const struct profile *profile)
{
    json_t *kinds = json_array();
    (void)profile;
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        if (((const struct profile_rule *)item)->kinds & 1U << kind)
            json_array_append_new(kinds, json_string(kind_names[kind]));
    }
    SET(object, "kinds", kinds);
}

static void read_kinds(struct loading *loading, const json_t *object, void *item)
{
    const struct key *kind = &wait_keys[0];
    const json_t *kinds = load_array(loading, object, "kinds", SIZE_MAX);
    for (size_t i = 0; i < json_array_size(kinds); i++)
        ((struct profile_rule *)item)->kinds |=
            1U << load_choice(loading, json_array_get(kinds, i), kind);
}

static const struct key rule_keys[] = {
    KEY(profile_rule, "backend", backend, REQUIRED),
    {.write = write_kinds, .read = read_kinds},
    KEY(profile_rule, "site", pattern, 0),
    {0},
};

static const struct key module_keys[] = {
    KEY(profile_module, "path", path, REQUIRED),
    KEY(profile_module, "build_id", build_id, 0),
    KEY(profile_module, "problem", problem, 0),
    {0},
};

const struct key warning_keys[] = {
    KEY(profile_warning, "id", id, REQUIRED),
    KEY(profile_warning, "text", text, REQUIRED),
    {0},
};

static const struct key unseen_keys[] = {
    KEY(profile, "futex_ns", unseen_futex_ns, MEASURED),
    KEY(profile, "note", sampling_note, 0),
    {0},
};

/* Not in nanoseconds, which tools that hold numbers as doubles would round. */
static void write_start(json_t *root, const void *item, const struct profile *profile)
{
    (void)item;
    SET(root, "started_unix_ms", count_json(profile->started_unix_ns / NS_PER_MS));
}

static void read_start(struct loading *loading, const json_t *root, void *item)
{
    ((struct profile *)item)->started_unix_ns =
        (uint64_t)load_number(loading, root, "started_unix_ms", REQUIRED, UINT64_MAX) * NS_PER_MS;
}

static void write_unmeasured(json_t *root, const void *item, const struct profile *profile)
{
    (void)item;
    if (!profile->full)
        SET(root, "dropped_acquisitions", json_null());
    if (!profile->stacks_used)
        SET(root, "dropped_stacks", json_null());
}

static const struct key name_keys[] = {
    CHOICE(profile_name, "kind", kind, name_kinds, ESSENTIAL),
    KEY(profile_name, "database", database, NULL_IF_ZERO),
    KEY(profile_name, "id", id, WORD),
    KEY(profile_name, "text", text, 0),
    {0},
};

static const struct key server_keys[] = {
    KEY(profile_server, "version", major, NULL_IF_ZERO),
    KEY(profile_server, "query_ids_off", query_ids_off, 0),
    KEY(profile_server, "problem", problem, 0),
    KEY(profile_server, "overflow", overflow, 0),
    {0},
};

static void sort_names(struct loading *loading, const json_t *root, void *item)
{
    struct profile *profile = item;
    (void)loading, (void)root;
    sort(profile->names, profile->name_count, sizeof *profile->names, names_compare);
}

const struct key profile_keys[] = {
    KEY(profile, "name", name, REQUIRED),
    KEY(profile, "program", program, REQUIRED),
    KEY(profile, "pid", pid, NULL_IF_ZERO),
    KEY(profile, "programs", merged, REQUIRED),
    KEY(profile, "cpus", cpus, NULL_IF_ZERO),
    KEY(profile, "backend", backend, REQUIRED),
    KEY(profile, "backend_history", backend_history, 0),
    KEY(profile, "running", running, 0),
    KEY(profile, "window", window, 0),
    KEY(profile, "full", full, 0),
    KEY(profile, "switchable", switchable, 0),
    KEY(profile, "stacks_on", stacks_on, 0),
    KEY(profile, "stacks_used", stacks_used, 0),
    {.write = write_start, .read = read_start},
    KEY(profile, "duration_ns", duration_ns, MEASURED),
    KEY(profile, "contended", waits, DERIVED),
    KEY(profile, "wait_ns", wait_ns, DERIVED),
    KEY(profile, "dropped", dropped, REQUIRED),
    KEY(profile, "dropped_ns", dropped_ns, REQUIRED),
    KEY(profile, "dropped_acquisitions", dropped_acquisitions, 0),
    KEY(profile, "dropped_stacks", dropped_stacks, 0),
    KEY(profile, "dropped_details", dropped_details, 0),
    {.write = write_unmeasured},
    {.name = "unseen", .type = VALUE_OBJECT, .keys = unseen_keys},
    ARRAY(profile, "warnings", warnings, warning_count, warning_keys, 0),
    ARRAY(profile, "hooks", hooks, hook_count, hook_keys, REQUIRED),
    {.write = write_counters, .read = read_counters},
    ARRAY(profile, "rules", rules, rule_count, rule_keys, REQUIRED),
    LIST(profile, "modules", modules, module_count, module_keys, REQUIRED),
    LIST(profile, "sites", sites, site_count, site_keys, REQUIRED, .most = SITES_MAX),
    LIST(profile, "locks", locks, lock_count, lock_keys, DERIVED),
    LIST(profile, "holders", holders, holder_count, holder_keys, DERIVED),
    LIST(profile, "activities", activities, activity_count, activity_keys, 0,
         .most = ACTIVITIES_MAX),
    LIST(profile, "ongoing", ongoing, ongoing_count, ongoing_keys, REQUIRED),
    KEY(profile, "stalls_lost_until_unix_us", stalls_lost_until_us, NULL_IF_ZERO,
        .most = UINT64_MAX / NS_PER_US),
    OBJECT(profile, "blocking", blocking, blocking_keys),
    LIST(profile, "stalls", stalls, stall_count, stall_keys, 0, .most = SITES_MAX),
    OBJECT(profile, NULL, timeline, timeline_keys),
    OBJECT(profile, "server", server, server_keys),
    LIST(profile, "names", names, name_count, name_keys, 0),
    {.read = sort_names},
    {0},
};
