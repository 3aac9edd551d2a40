#include "tools/why/postgres.h"

#include "backends/words.h"
#include "tools/cli/memory.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/model/assembly.h"
#include "tools/model/names.h"
#include "tools/postgres/server.h"
#include "tools/show/blockers.h"

enum {
    QUERY_WIDTH = 200
};

static bool waits_for_session(const struct session *session)
{
    return session->lock.type && (session->kind == KIND_PG_LOCK || session->kind == KIND_PG_WAIT);
}

static struct known_wait *waits_of(const struct activity *activity, size_t *count)
{
    struct known_wait *waits = NULL;
    for (size_t i = 0; i < activity->count; i++) {
        const struct session *session = &activity->sessions[i];
        const struct ids *holders = &session->blockers;
        for (size_t j = 0; waits_for_session(session) && (j == 0 || j < holders->count); j++) {
            waits = grow(waits, *count, sizeof *waits);
            waits[(*count)++] =
                (struct known_wait){session->who.pid, holders->count ? holders->items[j] : 0,
                                    kind_names[session->kind], session->lock.type};
        }
    }
    return waits;
}

static struct safe_text describe(const struct profile *names, const struct session *session)
{
    const struct blocking_session *who = &session->who;
    const char *statement = who->last_query_id != 0
                                ? query_text(names, (uint64_t)who->last_query_id)
                                : session_text(names, who->pid);
    char text[sizeof(struct safe_text)] = "";
    if (session->lock.type && session->lock.mode)
        text_append(text, sizeof text, "Wants %s", wanted_lock_text(names, &session->lock).text);
    else if (!session->lock.type && who->state)
        text_append(text, sizeof text, "%s%s, user %s, %s for %s", who->application ? "App " : "",
                    who->application ? who->application : "No app",
                    user_label(names, who->user).text, who->state, human_time(who->state_ns).text);
    if (session->root && session->root->gid && session->depth == 1)
        text_append(text, sizeof text, ", from the prepared transaction '%s'", session->root->gid);
    if (text[0] && statement)
        text_append(text, sizeof text, "; its latest statement is %s",
                    statement_label(statement, QUERY_WIDTH).text);
    return text_terminal(text);
}

static void describe_threads(struct hang *hang, const struct activity *activity,
                             struct pg_server *server)
{
    struct profile *names = profile_new();
    for (size_t i = 0; i < hang->thread_count; i++) {
        const struct session *session = activity_find(activity, hang->threads[i].inner_id);
        if (session && hang->threads[i].involved)
            *blocking_add(&names->blocking) =
                (struct blocking){.root = session->who, .lock = session->lock, .waiting = 1};
    }
    pg_server_name(server, names);
    for (size_t i = 0; i < hang->thread_count; i++) {
        struct hang_thread *thread = &hang->threads[i];
        const struct session *session = activity_find(activity, thread->inner_id);
        if (!session || !thread->involved || thread->foreign)
            continue;
        thread->session = pool_text(hang->pool, describe(names, session).text);
        if (waits_for_session(session) && session->since_unix_us != 0)
            thread->waiting_ns = session->waited_ns;
        if (thread->query_id == 0)
            thread->query_id = (uint64_t)session->who.last_query_id;
    }
    profile_free(names);
}

struct hang *hang_examine_asking(int segment, int32_t pid, enum stacks_wanted stacks,
                                 char error[ERROR_MAX])
{
    struct pg_server *server = pg_server_open(segment, pid);
    struct activity activity;
    char problem[ERROR_MAX];
    size_t count = 0;
    const bool asked = pg_server_look(server, &activity, problem);
    struct known_wait *waits = waits_of(&activity, &count);
    /* The postmaster leads to every session, with the library or without. */
    struct hang *hang =
        hang_examine(segment, server ? pg_server_pid(server) : pid, stacks, waits, count, error);
    if (hang && asked)
        describe_threads(hang, &activity, server);
    else if (hang && pg_server_has_unseen(server))
        hang->tool_problem = pool_take_text(
            hang->pool, format_text("Waits for rows and tables may be missing, because %s",
                                    text_terminal(problem).text));
    free(waits);
    activity_free(&activity);
    pg_server_close(server);
    return hang;
}
