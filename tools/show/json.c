/* The JSON report, which is also the saved form of a profile. docs/formats.md lists its keys. */
#include <inttypes.h>
#include <stdlib.h>

#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/show/formats.h"
#include "tools/show/postgres.h"
#include "tools/show/threads.h"
#include "tools/show/values.h"
#include "tools/show/verdict.h"
#include "tools/store/saved.h"

#define SET json_object_set_new

static json_t *positive_or_null(int64_t number)
{
    return number > 0 ? json_integer(number) : json_null();
}

static json_t *with_frame(json_t *object, const struct frame *frame)
{
    SET(object, "function", text_json(frame->function));
    SET(object, "file", text_json(frame->file));
    SET(object, "line", positive_or_null(frame->line));
    SET(object, "module", text_json(frame->module));
    SET(object, "address", json_sprintf("0x%" PRIx64, frame->address));
    if (frame->inlined)
        SET(object, "inlined", json_true());
    if (frame->wrapper)
        SET(object, "wrapper", json_true());
    return object;
}

static json_t *located(const char *kind, enum wait_class class, const char *lock,
                       const struct frame *frame)
{
    return with_frame(
        json_pack("{ss ss so}", "kind", kind, "class", class_names[class], "lock", text_json(lock)),
        frame);
}

static json_t *bucket_json(json_t *bound, total_t count)
{
    return json_pack("{so so}", "le", bound, "count", count_json(count));
}

static json_t *histogram_json(const struct profile_site *site, enum histogram_id id)
{
    json_t *list = json_array();
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        uint64_t count = site->histograms[id][bucket];
        if (count > 0)
            json_array_append_new(list, bucket_json(count_json(histogram_bound(bucket)), count));
    }
    if (id == HISTOGRAM_SPIN && site->figures[FIGURE_SPINS_UNSEEN] > 0)
        json_array_append_new(list, bucket_json(json_null(), site->figures[FIGURE_SPINS_UNSEEN]));
    return list;
}

static json_t *stack_json(const struct profile_stack *stack)
{
    json_t *frames = json_array();
    for (size_t i = 0; i < stack->depth; i++)
        json_array_append_new(frames, with_frame(json_object(), &stack->frames[i]));
    return json_pack("{ss so so so so}", "role", role_names[stack->role], "samples",
                     count_json(stack->samples), "count", count_json(stack->count), "ns",
                     count_json(stack->ns), "frames", frames);
}

static json_t *details_json(const struct profile_site *site)
{
    json_t *list = json_array();
    for (size_t at = 0; at < site->detail_count; at++) {
        const struct profile_detail *detail = &site->details[at];
        json_t *object = json_pack("{ss so so so}", "role", role_names[detail->role], "count",
                                   count_json(detail->count), "ns", count_json(detail->ns),
                                   "thread_name", text_json(detail->thread_name));
        for (unsigned i = 0; i < CONTEXT_COUNT; i++) {
            if (detail->context[i] != 0)
                SET(object, context_names[i], word_json(detail->context[i]));
        }
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *thread_names_json(const struct profile *profile)
{
    json_t *list = json_array();
    struct thread_rows rows = threads_of(profile);
    for (size_t i = 0; i < rows.count; i++) {
        const struct thread_row *row = &rows.items[i];
        json_array_append_new(list, json_pack("{so so so so so}", "name", text_json(row->name),
                                              "contended", count_json(row->waits), "wait_ns",
                                              count_json(row->wait_ns[CLASS_CONTENTION]),
                                              "unknown_ns", count_json(row->wait_ns[CLASS_UNKNOWN]),
                                              "idle_ns", count_json(row->wait_ns[CLASS_IDLE])));
    }
    free(rows.items);
    return list;
}

static json_t *site_json(const struct profile *profile, const struct profile_site *site)
{
    json_t *object = located(site_kind(site), site->class, site->lock, &site->frame);
    json_t *counters = json_object();
    json_t *stacks = json_array();
    double cpu_share = site_cpu_share(profile, site);
    SET(object, "via", text_json(site->via));
    SET(object, "lock_name", text_json(site->lock_name));
    SET(object, "other_locks", json_boolean(site->other_locks));
    SET(object, "estimated", json_boolean(site->estimated));
    SET(object, "sampled", json_boolean(site->sampled));
    SET(object, "contended", figure_json(site_waits(site)));
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        const struct profile_note *counter = figure_counter(profile, figure);
        const char *key = counter ? counter->name : figure_table[figure].name;
        if (key)
            SET(counter ? counters : object, key, figure_json(site_figure(profile, site, figure)));
    }
    SET(object, "p50_ns", figure_json(site_percentile(site, P50)));
    SET(object, "p99_ns", figure_json(site_percentile(site, P99)));
    SET(object, "cpu_share", cpu_share < 0 ? json_null() : json_real(cpu_share));
    SET(object, "counters", counters);
    for (enum histogram_id id = 0; id < HISTOGRAM_COUNT; id++)
        SET(object, histogram_key(id).text, histogram_json(site, id));
    for (size_t i = 0; i < site->stack_count; i++)
        json_array_append_new(stacks, stack_json(&site->stacks[i]));
    SET(object, "stacks", stacks);
    SET(object, "details", details_json(site));
    return object;
}

static json_t *note_json(const struct profile_note *note, const char *name_key, const char *on_key)
{
    return json_pack("{so sb sb so}", name_key, text_json(note->name), on_key,
                     note->state == NOTE_ON, "failed", note->state == NOTE_FAILED, "reason",
                     text_json(note->reason));
}

static json_t *rule_json(const struct profile_rule *rule)
{
    json_t *kinds = json_array();
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        if (rule->kinds & 1U << kind)
            json_array_append_new(kinds, json_string(kind_names[kind]));
    }
    return json_pack("{so so so}", "backend", text_json(rule->backend), "kinds", kinds, "site",
                     text_json(rule->pattern));
}

static json_t *holder_json(const struct profile_holder *holder)
{
    json_t *object = with_frame(json_object(), &holder->frame);
    SET(object, "lock", text_json(holder->lock));
    SET(object, "blames", count_json(holder->blames));
    SET(object, "blamed_ns", count_json(holder->blamed_ns));
    SET(object, "estimated", json_boolean(holder->estimated));
    SET(object, "query_id", holder->query ? word_json(holder->query) : json_null());
    return object;
}

static json_t *wait_json(const struct profile_wait *wait)
{
    json_t *object = located(wait_kind(wait), wait->class, wait->lock, &wait->frame);
    SET(object, "pid", positive_or_null(wait->pid));
    SET(object, "thread", json_integer(wait->thread));
    SET(object, "thread_name", text_json(wait->thread_name));
    SET(object, "age_ns", figure_json(wait->age_ns));
    return object;
}

static json_t *stall_json(const struct profile_stall *stall)
{
    json_t *object = wait_json(&stall->wait);
    (void)json_object_del(object, "age_ns");
    SET(object, "started_unix_us", count_json(stall->started_unix_us));
    SET(object, "wait_ns", count_json(stall->wait.age_ns));
    SET(object, "unfinished", json_boolean(stall->unfinished));
    SET(object, "holder", positive_or_null(stall->holder));
    SET(object, "holder_pid", positive_or_null(stall->holder_pid));
    SET(object, "holder_name", text_json(stall->holder_name));
    SET(object, "query_id", stall->query ? word_json(stall->query) : json_null());
    return object;
}

static json_t *new_list(json_t *root, const char *key)
{
    SET(root, key, json_array());
    return json_object_get(root, key);
}

static void add_summary(json_t *root, const struct profile *profile)
{
    SET(root, "format", json_integer(SAVED_FORMAT));
    SET(root, "type", json_string(SAVED_TYPE));
    SET(root, "name", text_json(profile->name));
    SET(root, "program", text_json(profile->program));
    SET(root, "pid", positive_or_null(profile->pid));
    SET(root, "programs", json_integer(profile->merged));
    SET(root, "cpus", positive_or_null(profile->cpus));
    SET(root, "backend", text_json(profile->backend));
    SET(root, "backend_history", text_json(profile->backend_history));
    SET(root, "running", json_boolean(profile->running));
    SET(root, "window", json_boolean(profile->window));
    SET(root, "full", json_boolean(profile->full));
    SET(root, "switchable", json_boolean(profile->switchable));
    SET(root, "stacks_on", json_boolean(profile->stacks_on));
    SET(root, "stacks_used", json_boolean(profile->stacks_used));
    /* Not in nanoseconds, which tools that hold numbers as doubles would round. */
    SET(root, "started_unix_ms", count_json(profile->started_unix_ns / NS_PER_MS));
    SET(root, "duration_ns", figure_json(profile->duration_ns));
    SET(root, "contended", count_json(profile->waits));
    SET(root, "wait_ns", count_json(profile->wait_ns));
    SET(root, "dropped", count_json(profile->dropped));
    SET(root, "dropped_ns", count_json(profile->dropped_ns));
    SET(root, "dropped_acquisitions",
        figure_json(profile->full ? profile->dropped_acquisitions : UNMEASURED));
    SET(root, "dropped_stacks",
        figure_json(profile->stacks_used ? profile->dropped_stacks : UNMEASURED));
    SET(root, "dropped_details", count_json(profile->dropped_details));
}

static void add_doubts(json_t *root, const struct profile *profile)
{
    struct class_total unknown = profile_class(profile, CLASS_UNKNOWN);
    SET(root, "unknown",
        json_pack("{so so}", "waits", count_json(unknown.waits), "wait_ns",
                  count_json(unknown.wait_ns)));
    SET(root, "unseen",
        json_pack("{soso}", "futex_ns", figure_json(profile->unseen_futex_ns), "note",
                  text_json(profile->sampling_note)));
    SET(root, "all_clear", json_boolean(profile_verdict(profile).clear));
    SET(root, "warnings", warnings_json(profile));
}

static void add_settings(json_t *root, const struct profile *profile)
{
    json_t *list = new_list(root, "hooks");
    for (size_t i = 0; i < profile->hook_count; i++)
        json_array_append_new(list, note_json(&profile->hooks[i], "symbol", "attached"));
    list = new_list(root, "counters");
    for (size_t i = 0; i < COUNTERS_MAX; i++) {
        if (profile->counters[i].state == NOTE_UNUSED)
            continue;
        json_t *counter = note_json(&profile->counters[i], "name", "available");
        SET(counter, "delay_unit", json_boolean(i == profile->delay_counter));
        json_array_append_new(list, counter);
    }
    list = new_list(root, "rules");
    for (size_t i = 0; i < profile->rule_count; i++)
        json_array_append_new(list, rule_json(&profile->rules[i]));
    list = new_list(root, "modules");
    for (size_t i = 0; i < profile->module_count; i++) {
        const struct profile_module *module = &profile->modules[i];
        json_array_append_new(list, json_pack("{so so so}", "path", text_json(module->path),
                                              "build_id", text_json(module->build_id), "problem",
                                              text_json(module->problem)));
    }
}

bool json_write(FILE *out, const struct profile *profile, const struct format_options *options)
{
    json_t *root = json_object();
    size_t shown = rows_shown(profile->site_count, options, SIZE_MAX);
    add_summary(root, profile);
    add_doubts(root, profile);
    add_settings(root, profile);
    SET(root, "sites_omitted", count_json(profile->site_count - shown));
    json_t *list = new_list(root, "sites");
    for (size_t i = 0; i < shown; i++)
        json_array_append_new(list, site_json(profile, &profile->sites[i]));
    list = new_list(root, "holders");
    for (size_t i = 0; i < profile->holder_count; i++)
        json_array_append_new(list, holder_json(&profile->holders[i]));
    SET(root, "thread_names", thread_names_json(profile));
    list = new_list(root, "ongoing");
    for (size_t i = 0; i < profile->ongoing_count; i++)
        json_array_append_new(list, wait_json(&profile->ongoing[i]));
    SET(root, "stalls_lost_until_unix_us",
        positive_or_null((int64_t)profile->stalls_lost_until_us));
    list = new_list(root, "stalls");
    for (size_t i = 0; i < profile->stall_count; i++)
        json_array_append_new(list, stall_json(&profile->stalls[i]));
    postgres_add_json(root, profile, options);
    text_write_json(out, root);
    return true;
}
