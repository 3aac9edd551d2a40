#include <inttypes.h>

#include "tools/show/values.h"
#include "tools/why/why.h"

static json_t *frame_json(const struct frame *frame)
{
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:b, s:b}", "function", text_json(frame->function), "file",
        text_json(frame->file), "line", frame->line ? json_integer(frame->line) : json_null(),
        "module", text_json(frame->module), "address", json_sprintf("0x%" PRIx64, frame->address),
        "inlined", frame->inlined, "wrapper", frame->wrapper);
}

static json_t *ids_json(const struct hang *hang, const struct thread_list *list)
{
    json_t *ids = list->count > 0 ? json_array() : json_null();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(ids, json_integer(hang->threads[list->items[i]].thread));
    return ids;
}

static json_t *thread_json(const struct hang *hang, const struct hang_thread *thread)
{
    static const char *const states[] = {[THREAD_WAITING] = "waiting",
                                         [THREAD_RUNNING] = "running",
                                         [THREAD_SYSCALL] = "syscall",
                                         [THREAD_STOPPED] = "stopped",
                                         [THREAD_EXITED] = "exited"};
    bool waits = thread->edge != NULL;
    json_t *stack = json_array();
    for (size_t i = 0; i < thread->depth; i++)
        json_array_append_new(stack, frame_json(&thread->stack[i]));
    const struct {
        const char *key;
        json_t *value;
    } members[] = {
        {"pid", json_integer(thread->pid)},
        {"thread", json_integer(thread->thread)},
        {"name", text_json(thread->name)},
        {"state", json_string(states[thread->state])},
        {"stopped", json_boolean(thread->stopped)},
        {"syscall", text_json(thread->call)},
        {"syscall_file", text_json(thread->subject)},
        {"kind", text_json(waits ? thread->kind : NULL)},
        {"lock", text_json(waits ? thread->lock : NULL)},
        {"waiting_ns", figure_json(waits ? thread->waiting_ns : UNMEASURED)},
        {"timed", json_boolean(waits && thread->timed)},
        {"holders", waits ? ids_json(hang, &thread->holders) : json_array()},
        {"holders_may_be_stale", json_boolean(thread->holders_noted)},
        {"likely_holders", ids_json(hang, &thread->likely)},
        {"guess_evidence", text_json(thread->likely.count ? thread->evidence : NULL)},
        {"note", text_json(waits ? thread->note : NULL)},
        {"query_id",
         thread->query_id ? json_sprintf("%" PRId64, (int64_t)thread->query_id) : json_null()},
        {"session", text_json(thread->session)},
        {"acquired_at", thread->acquired_at ? frame_json(thread->acquired_at) : json_null()},
        {"function",
         text_json(thread->depth ? thread->stack[first_own_frame(thread)].function : NULL)},
        {"stack", stack},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < sizeof members / sizeof *members; i++)
        json_object_set_new(object, members[i].key, members[i].value);
    return object;
}

void why_write_json(FILE *out, const struct hang *hang, bool all)
{
    json_t *threads = json_array();
    json_t *cycles = json_array();
    json_t *probable = json_array();
    json_t *in_doubt = json_array();
    for (const struct hang_thread *thread = hang->threads;
         thread < hang->threads + hang->thread_count; thread++) {
        if ((all && !thread->foreign) || thread->involved)
            json_array_append_new(threads, thread_json(hang, thread));
        if (thread->in_doubt)
            json_array_append_new(in_doubt, json_integer(thread->thread));
    }
    for (size_t i = 0; i < hang->cycle_count; i++) {
        json_array_append_new(cycles, ids_json(hang, &hang->cycles[i].members));
        if (!hang->cycles[i].certain)
            json_array_append_new(probable, ids_json(hang, &hang->cycles[i].members));
    }
    text_write_json(
        out, json_pack("{s:o, s:i, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "name",
                       text_json(hang->name), "pid", hang->pid, "watched_ns",
                       count_json(hang->watched_ns), "trace_obstacle", text_json(hang->obstacle),
                       "tool_problem", text_json(hang->tool_problem), "cycles", cycles,
                       "probable_cycles", probable, "in_doubt", in_doubt, "threads", threads));
}
