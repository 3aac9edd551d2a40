#include "tools/postgres/link.h"

#include <errno.h>
#include <fcntl.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/proc/files.h"
#include "tools/proc/paths.h"

/* The server gives up first, so this is reached only if it does not answer at all. */
#define PATIENCE_NS (2 * NS_PER_SECOND)
#define PAUSE_MAX_NS (120 * NS_PER_SECOND)
#define SEARCH_PATH "pg_catalog,pg_temp"
/* These win over whatever a database's owner has set with ALTER DATABASE. */
static const char options[] =
    "-c search_path=" SEARCH_PATH " -c statement_timeout=1500 -c lock_timeout=100 -c jit=off "
    "-c default_transaction_read_only=on -c client_min_messages=error";
/* libpq would take these from the environment, which is meant for other servers. */
#define OWN_SOCKET "hostaddr='' dbname=postgres target_session_attrs=any channel_binding=disable"
/* Anyone can start a process that looks like a server, and have it ask for a password. */
#define NO_PASSWORD "password='' passfile=/dev/null/none"

enum {
    COLUMNS_MAX = 16
};

struct link {
    PGconn *connection;
    struct pg_route *route;
};

static bool refuse(struct pg_route *route, const char *message)
{
    /* libpq begins by naming the socket, by a path that would tell the user nothing. */
    const char *cause = route->conninfo ? NULL : strstr(message, "failed: ");
    cause = cause ? cause + strlen("failed: ") : message;
    if (strncmp(cause, "FATAL:  ", 8) == 0 || strncmp(cause, "ERROR:  ", 8) == 0)
        cause += 8;
    return set_error(route->error, "%.*s", (int)strcspn(cause, "\n"), cause);
}

static bool await(struct link *link, short events, uint64_t deadline_ns)
{
    for (uint64_t now = monotonic_ns(); now < deadline_ns; now = monotonic_ns()) {
        struct pollfd socket = {.fd = PQsocket(link->connection), .events = events};
        if (poll(&socket, 1, (int)((deadline_ns - now) / NS_PER_MS) + 1) > 0)
            return true;
    }
    return refuse(link->route, "the server did not answer in time");
}

static bool is_with_postmaster(const struct link *link)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(PQsocket(link->connection), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.pid == link->route->postmaster.pid;
}

/* Only the first dbname is read as a connection string, so a database's name stays a name. */
static bool dial(struct link *link, const char *conninfo, const char *host, const char *role,
                 const char *database)
{
    const char *const keys[] = {"dbname",
                                "host",
                                "user",
                                "dbname",
                                "options",
                                "client_encoding",
                                "fallback_application_name",
                                NULL};
    const char *const values[] = {conninfo, host,   role,       database,
                                  options,  "UTF8", "spinshim", NULL};
    const uint64_t deadline_ns = monotonic_ns() + PATIENCE_NS;
    PQfinish(link->connection);
    PGconn *connection = link->connection = must(PQconnectStartParams(keys, values, 1));
    PostgresPollingStatusType state =
        PQstatus(connection) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    if (host && state == PGRES_POLLING_WRITING && !is_with_postmaster(link))
        return refuse(link->route, "another process listens on the server's socket");
    while (state == PGRES_POLLING_READING || state == PGRES_POLLING_WRITING) {
        if (!await(link, state == PGRES_POLLING_READING ? POLLIN : POLLOUT, deadline_ns))
            return false;
        state = PQconnectPoll(connection);
    }
    return state == PGRES_POLLING_OK || refuse(link->route, PQerrorMessage(connection));
}

/* The superuser is nearly always `postgres`. Otherwise it is named after the server's user. */
static bool dial_either_role(struct link *link, const char *conninfo, const char *host,
                             const char *database)
{
    struct pg_route *route = link->route;
    char first[ERROR_MAX];
    if (dial(link, conninfo, host, route->by_user_name ? NULL : "postgres", database))
        return true;
    if (route->by_user_name || PQstatus(link->connection) != CONNECTION_BAD)
        return false;
    memcpy(first, route->error, sizeof first);
    route->by_user_name = dial(link, conninfo, host, NULL, database);
    if (!route->by_user_name && !strstr(first, "role \"postgres\""))
        memcpy(route->error, first, sizeof first);
    return route->by_user_name;
}

/* Root connects as the server's user, which passes peer authentication and lends it nothing. */
static bool dial_own_socket(struct link *link, const char *database)
{
    struct pg_route *route = link->route;
    const struct postmaster *postmaster = &route->postmaster;
    if (postmaster->pid == 0)
        return refuse(route, "the server is not running");
    if (postmaster->port == 0)
        return refuse(route, "only root and the server's user may look for its socket");
    if (!postmaster->folder[0])
        return refuse(route, "the server has no Unix socket");
    const bool ours = postmaster->owner.user == getuid() && getuid() != 0;
    const bool abstract = postmaster->folder[0] == '@';
    char *conninfo =
        format_text(OWN_SOCKET " port=%u %s", postmaster->port, ours ? "" : NO_PASSWORD);
    struct own_rights own;
    const bool became = rights_become(postmaster->owner, &own);
    const int folder =
        became && !abstract ? process_open_path(postmaster->pid, postmaster->folder, O_PATH) : -1;
    const bool done =
        became && (abstract || folder >= 0)
            ? dial_either_role(link, conninfo,
                               abstract ? postmaster->folder
                                        : proc_path(getpid(), "fd/%d", folder).text,
                               database)
            : set_error(route->error, "cannot reach %s: %s", postmaster->folder, strerror(errno));
    rights_restore(&own);
    if (folder >= 0)
        (void)close(folder);
    free(conninfo);
    return done;
}

/* libpq's complaint about a malformed string quotes it, password and all. */
static bool dial_as_told(struct link *link, const char *database)
{
    const char *conninfo = link->route->conninfo;
    PQconninfoOption *parsed = PQconninfoParse(conninfo, NULL);
    const bool well_formed = parsed || !strpbrk(conninfo, "=:");
    PQconninfoFree(parsed);
    return well_formed ? dial(link, conninfo, NULL, NULL, database)
                       : refuse(link->route, "--connect is not like 'host=/tmp user=monitor'");
}

struct greeting {
    bool has_our_path;
    int32_t pid;
};

static void read_greeting(const char *const *values, void *context)
{
    *(struct greeting *)context = (struct greeting){strcmp(values[0], SEARCH_PATH) == 0,
                                                    (int32_t)strtol(values[1], NULL, 10)};
}

static bool has_status(const struct link *link, const char *name, const char *value)
{
    const char *status = PQparameterStatus(link->connection, name);
    return status && strcmp(status, value) == 0;
}

static bool greet(struct link *link)
{
    struct pg_route *route = link->route;
    struct greeting greeting = {0};
    if (!link_ask(link,
                  "SELECT pg_catalog.current_setting('search_path'), pg_catalog.pg_backend_pid()",
                  0, read_greeting, &greeting))
        return false;
    if (!greeting.has_our_path)
        return refuse(route,
                      "a pooler drops the connection's options; connect to the server itself");
    if (route->conninfo && route->postmaster.pid != 0 &&
        !postmaster_has_child(&route->postmaster, greeting.pid))
        return refuse(route, "--connect leads to another server than the profile's");
    /* Such a server would refuse to send a name that is not valid UTF-8. */
    if (has_status(link, "server_encoding", "SQL_ASCII"))
        (void)link_ask(link, "SET client_encoding = SQL_ASCII", 0, NULL, NULL);
    /* Our queries must not push the server's own out of pg_stat_statements. */
    if (has_status(link, "is_superuser", "on"))
        (void)link_ask(link, "SET pg_stat_statements.track = none", 0, NULL, NULL);
    return true;
}

struct link *link_open(struct pg_route *route, const char *database)
{
    if (monotonic_ns() < route->retry_ns)
        return NULL;
    struct link *link = copy_array(&(struct link){.route = route}, 1, sizeof *link);
    if ((route->conninfo ? dial_as_told : dial_own_socket)(link, database) && greet(link)) {
        route->pause_ns = 0;
        return link;
    }
    /* Each refusal is a line in the server's log. One database's says nothing about the others. */
    if (!database || PQstatus(link->connection) != CONNECTION_BAD) {
        route->pause_ns = 2 * route->pause_ns + NS_PER_SECOND;
        route->pause_ns = route->pause_ns < PAUSE_MAX_NS ? route->pause_ns : PAUSE_MAX_NS;
        route->retry_ns = monotonic_ns() + route->pause_ns;
    }
    link_close(link);
    return NULL;
}

void link_close(struct link *link)
{
    if (link)
        PQfinish(link->connection);
    free(link);
}

unsigned link_major(const struct link *link)
{
    return (unsigned)PQserverVersion(link->connection) / 10000;
}

static void read_rows(const PGresult *result, row_reader *read, void *context)
{
    const char *values[COLUMNS_MAX];
    for (int row = 0; read && row < PQntuples(result); row++) {
        for (int column = 0; column < COLUMNS_MAX; column++)
            values[column] = column < PQnfields(result) ? PQgetvalue(result, row, column) : "";
        read(values, context);
    }
}

bool link_ask(struct link *link, const char *sql, uint32_t type, row_reader *read, void *context)
{
    PGconn *connection = link->connection;
    const uint64_t deadline_ns = monotonic_ns() + PATIENCE_NS;
    const char *const null = NULL;
    bool answered = true;
    if (!PQsendQueryParams(connection, sql, type != 0, &type, &null, NULL, NULL, 0))
        return refuse(link->route, PQerrorMessage(connection));
    for (;;) {
        while (PQisBusy(connection)) {
            if (!await(link, POLLIN, deadline_ns))
                return false;
            if (!PQconsumeInput(connection))
                return refuse(link->route, PQerrorMessage(connection));
        }
        PGresult *result = PQgetResult(connection);
        if (!result)
            return answered;
        if (PQresultStatus(result) == PGRES_FATAL_ERROR)
            answered = refuse(link->route, PQresultErrorMessage(result));
        read_rows(result, read, context);
        PQclear(result);
    }
}
