/*
 * The recent long waits in the Trace Event format, which Perfetto and chrome://tracing open. Each
 * thread has a track and each wait a slice, and an arrow leads from the holder to the waiter.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "tools/cli/memory.h"
#include "tools/show/values.h"
#include "tools/show/verdict.h"

#define SET json_object_set_new

struct trace {
    FILE *out;
    const struct profile *profile;
    uint64_t origin_us;
    json_t *named; /* a set of the tracks and processes that have been named */
    size_t events;
};

/* One to a line, so that a large trace never has to be in memory. */
static void write_event(struct trace *trace, const char *phase, const char *name, int32_t pid,
                        int32_t thread, json_t *rest)
{
    json_t *event = json_pack("{ss so si si}", "ph", phase, "name", text_json(name), "pid",
                              (int)pid, "tid", (int)thread);
    (void)json_object_update(event, rest);
    (void)fputs(trace->events++ ? ",\n" : "\n", trace->out);
    (void)json_dumpf(event, trace->out, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    json_decref(event);
    json_decref(rest);
}

static void name_once(struct trace *trace, const char *what, int32_t pid, int32_t thread,
                      const char *name)
{
    char key[64];
    (void)snprintf(key, sizeof key, "%" PRId32 " %" PRId32, pid, thread);
    if (!name || json_object_get(trace->named, key))
        return;
    SET(trace->named, key, json_true());
    write_event(trace, "M", what, pid, thread,
                json_pack("{s{so}}", "args", "name", text_json(name)));
}

static void name_track(struct trace *trace, int32_t pid, int32_t thread, const char *name)
{
    name_once(trace, "process_name", pid, 0, trace->profile->program);
    name_once(trace, "thread_name", pid, thread, name);
}

static json_t *stall_arguments(const struct profile_stall *stall)
{
    const struct profile_wait *wait = &stall->wait;
    json_t *arguments = json_pack("{so so so so}", "kind", text_json(wait_kind(wait)), "lock",
                                  text_json(wait->lock), "function", text_json(wait->frame.label),
                                  "location", text_json(frame_location(&wait->frame).text));
    if (stall->holder)
        SET(arguments, "holder", json_integer(stall->holder));
    if (stall->query)
        SET(arguments, "query_id", word_json(stall->query));
    if (stall->unfinished)
        SET(arguments, "unfinished", json_true());
    return arguments;
}

/*
 * An arrow must start on a slice. Only the moment at which the holder was seen is known, and not
 * how long it held the lock, so its slice is a mark of one microsecond.
 */
static void write_stall(struct trace *trace, const struct profile_stall *stall, json_int_t id)
{
    const struct profile_wait *wait = &stall->wait;
    const char *lock = wait->lock ? wait->lock : wait_kind(wait);
    json_int_t at = (json_int_t)(stall->started_unix_us - trace->origin_us);
    bool arrow = stall->holder && stall->holder != wait->thread;
    if (arrow) {
        char *name = format_text("holds %s", lock);
        name_track(trace, stall->holder_pid, stall->holder, stall->holder_name);
        write_event(trace, "X", name, stall->holder_pid, stall->holder,
                    json_pack("{ss sI si}", "cat", "holder", "ts", at, "dur", 1));
        write_event(trace, "s", "blocks", stall->holder_pid, stall->holder,
                    json_pack("{ss sI sI}", "cat", "blocks", "ts", at, "id", id));
        free(name);
    }
    char *name = format_text("%s in %s%s", lock, wait->frame.label,
                             stall->unfinished ? " (unfinished)" : "");
    name_track(trace, wait->pid, wait->thread, wait->thread_name);
    write_event(trace, "X", name, wait->pid, wait->thread,
                json_pack("{ss sI sf so}", "cat", class_names[wait->class], "ts", at, "dur",
                          (double)wait->age_ns / NS_PER_US, "args", stall_arguments(stall)));
    if (arrow)
        write_event(trace, "f", "blocks", wait->pid, wait->thread,
                    json_pack("{ss sI sI ss}", "cat", "blocks", "ts", at + 1, "id", id, "bp", "e"));
    free(name);
}

static json_t *about_json(const struct trace *trace)
{
    const struct profile *profile = trace->profile;
    json_t *warnings = json_array();
    for (size_t i = 0; profile_caveat(profile, i).text[0]; i++)
        json_array_append_new(warnings, text_json(profile_caveat(profile, i).text));
    return json_pack("{so so so so}", "profile", text_json(profile->name), "origin_unix_us",
                     count_json(trace->origin_us), "origin",
                     text_json(clock_time(trace->origin_us).text), "warnings", warnings);
}

bool trace_write(FILE *out, const struct profile *profile, const struct format_options *options)
{
    struct trace trace = {out, profile,
                          profile->started_unix_ns / NS_PER_MS * (NS_PER_MS / NS_PER_US),
                          must(json_object()), 0};
    (void)options;
    if (profile->stall_count > 0 && profile->stalls[0].started_unix_us < trace.origin_us)
        trace.origin_us = profile->stalls[0].started_unix_us;
    (void)fputs("{\"traceEvents\": [", out);
    name_track(&trace, profile->pid, 0, NULL);
    for (size_t i = 0; i < profile->stall_count; i++)
        write_stall(&trace, &profile->stalls[i], (json_int_t)i + 1);
    if (profile->stalls_lost_until_us > trace.origin_us)
        write_event(&trace, "i", "some waits before this have been overwritten", profile->pid,
                    profile->pid,
                    json_pack("{ss sI}", "s", "g", "ts",
                              (json_int_t)(profile->stalls_lost_until_us - trace.origin_us)));
    (void)fputs("\n],\n\"displayTimeUnit\": \"ms\",\n\"otherData\": ", out);
    text_write_json(out, about_json(&trace));
    (void)fputs("}\n", out);
    json_decref(trace.named);
    return true;
}
