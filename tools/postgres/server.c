#include "tools/postgres/server.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "backends/words.h"
#include "profile/folder.h"
#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/model/postgres.h"
#include "tools/postgres/naming.h"
#include "tools/postgres/watch.h"
#include "tools/proc/processes.h"
#include "tools/segment/snapshot.h"

#define LASTING_NS (200 * NS_PER_MS)

struct pg_server {
    struct pg_route route;
    struct naming naming;
    struct pg_watch *watch;
    bool has_segment;
    struct stat segment;
    struct summary summary;
};

static const char *given_conninfo;

void pg_connect_with(const char *conninfo)
{
    given_conninfo = conninfo;
}

bool pg_find_server(const char *target, int32_t *pid, char error[ERROR_MAX])
{
    if (target ? strcmp(target, "postgres") != 0 : !given_conninfo)
        return false;
    struct ids servers = given_conninfo ? (struct ids){0} : all_postmasters();
    *pid = servers.count == 1 ? servers.items[0] : 0;
    if (servers.count > 1)
        set_error(error, "no profile is named 'postgres', and several servers run; give --connect, "
                         "or the pid of one:");
    for (size_t i = 0; servers.count > 1 && i < servers.count; i++) {
        struct postmaster postmaster = {0};
        (void)postmaster_of(servers.items[i], &postmaster);
        text_append(error, ERROR_MAX, "%s %d", i > 0 ? "," : "", servers.items[i]);
        if (postmaster.port != 0)
            text_append(error, ERROR_MAX, " (port %u)", postmaster.port);
    }
    free(servers.items);
    return given_conninfo || *pid != 0;
}

/* A profile can claim any pid, so the process must have the same owner. */
static bool find_postmaster(struct pg_server *server, int segment)
{
    const struct summary *summary = &server->summary;
    if (fstat(segment, &server->segment) != 0 || !segment_read_summary(segment, &server->summary) ||
        !program_is_running(segment))
        return false;
    struct thread_finder finder = thread_finder_open(summary->pid_namespace);
    struct thread_identity process;
    struct postmaster *postmaster = &server->route.postmaster;
    (void)thread_find(&finder, summary->pid, 0, &process);
    thread_finder_close(&finder);
    return postmaster_of(process.pid, postmaster) &&
           postmaster->owner.user == server->segment.st_uid;
}

struct pg_server *pg_server_open(int segment, int32_t pid)
{
    struct pg_server server = {.route.conninfo = given_conninfo, .has_segment = segment >= 0};
    const bool found = segment >= 0 ? find_postmaster(&server, segment)
                       : pid != 0   ? postmaster_of(pid, &server.route.postmaster)
                                    : given_conninfo != NULL;
    return found ? copy_array(&server, 1, sizeof server) : NULL;
}

void pg_server_close(struct pg_server *server)
{
    if (!server)
        return;
    if (server->watch)
        pg_watch_free(server->watch);
    naming_forget(&server->naming);
    free(server);
}

void pg_server_name(struct pg_server *server, struct profile *profile)
{
    if (!server)
        return;
    /* A server that was only starting has written where its socket is by now. */
    if (!server->route.postmaster.folder[0])
        (void)postmaster_of(server->route.postmaster.pid, &server->route.postmaster);
    naming_apply(&server->naming, &server->route, profile);
}

void pg_name_once(int segment, struct profile *profile)
{
    if (!profile_is_postgres(profile) || (segment < 0 && !given_conninfo))
        return;
    struct pg_server *server = pg_server_open(segment, 0);
    if (!server)
        server =
            copy_array(&(struct pg_server){.route.conninfo = given_conninfo}, 1, sizeof *server);
    pg_server_name(server, profile);
    pg_server_close(server);
}

bool pg_server_has_unseen(const struct pg_server *server)
{
    return server && (!server->has_segment || (server->summary.flags & HEADER_JOINED));
}

bool pg_server_watch(struct pg_server *server, char error[ERROR_MAX])
{
    if (!pg_server_has_unseen(server))
        return server != NULL;
    const uint64_t now_ns = monotonic_ns();
    const uint64_t started_ns = server->has_segment ? server->summary.started_ns : now_ns;
    server->watch = pg_watch_start(&server->route, server->has_segment ? &server->segment : NULL,
                                   started_ns < now_ns ? now_ns - started_ns : 0);
    return !pg_watch_error(server->watch) ||
           set_error(error, "PostgreSQL could not be asked: %s", pg_watch_error(server->watch));
}

void pg_server_mark(struct pg_server *server)
{
    if (server && server->watch)
        pg_watch_mark(server->watch);
}

void pg_server_add_to(struct pg_server *server, struct profile *profile)
{
    if (server && server->watch)
        pg_watch_add_to(server->watch, profile);
    pg_server_name(server, profile);
}

static bool look(struct pg_server *server, struct link *link, struct activity *activity)
{
    return activity_read(activity, link, &server->route) && activity_add_locks(activity, link);
}

bool pg_server_look(struct pg_server *server, struct activity *activity, char error[ERROR_MAX])
{
    struct activity before = {0};
    *activity = (struct activity){0};
    if (!server)
        return false;
    struct link *link = link_open(&server->route, NULL);
    bool done = link && look(server, link, &before);
    if (done && before.count > 1) /* one is our own session */
        (void)nanosleep(&(struct timespec){0, LASTING_NS}, NULL);
    done = done && look(server, link, activity);
    for (size_t i = 0; i < activity->count; i++) {
        struct session *session = &activity->sessions[i];
        const struct session *earlier = activity_find(&before, session->who.pid);
        if (!done || !earlier || !earlier->lock.type ||
            earlier->since_unix_us != session->since_unix_us)
            session->lock.type = NULL;
    }
    activity_free(&before);
    link_close(link);
    return done || set_error(error, "PostgreSQL could not be asked: %s", server->route.error);
}

int32_t pg_server_pid(const struct pg_server *server)
{
    return server ? server->route.postmaster.pid : 0;
}
