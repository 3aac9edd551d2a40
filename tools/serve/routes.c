#include "tools/serve/routes.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/metrics/exposition.h"
#include "tools/model/period.h"
#include "tools/postgres/server.h"
#include "tools/proc/sockets.h"
#include "tools/sampler/sampler.h"
#include "tools/show/formats.h"
#include "tools/show/html_report.h"
#include "tools/show/samples.h"
#include "tools/target/choice.h"

#define TYPE_TEXT "text/plain; charset=utf-8"
#define TYPE_HTML "text/html; charset=utf-8"
#define TYPE_BYTES "application/octet-stream"
#define TYPE_OPENMETRICS "application/openmetrics-text"
#define SINCE_DEFAULT "15m"

enum {
    WINDOW_SECONDS_MAX = 600,
    WINDOWS_MAX = 8, /* well under the connection limit, so that scrapes always get in */
};

struct request {
    struct service *service;
    struct MHD_Connection *connection;
    const struct route *route;
    FILE *body;
    char choice[ERROR_MAX];  /* see choice_describe() */
    char problem[ERROR_MAX]; /* why the status is not 200 */
    struct chart_source source;
    unsigned status;
    const char *type;
};

struct route {
    const char *path;
    const char *type;
    void (*answer)(struct request *request);
    format_writer *write;
};

__attribute__((format(printf, 3, 4))) static void refuse(struct request *request, unsigned status,
                                                         const char *format, ...)
{
    va_list values;
    va_start(values, format);
    (void)vsnprintf(request->problem, sizeof request->problem, format, values);
    va_end(values);
    request->status = status;
}

/* A form sends its empty fields too, and they count as left out. */
static const char *parameter(const struct request *request, const char *name)
{
    const char *value =
        MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
    return value && *value ? value : NULL;
}

/* The index of its value in `names`, which is `count` if it is none of them; 0 if it is left out.
 */
static unsigned choice_of(const struct request *request, const char *name, const char *const *names,
                          unsigned count)
{
    const char *value = parameter(request, name);
    unsigned index = 0;
    while (value && index < count && strcmp(value, names[index]) != 0)
        index++;
    return index;
}

static void answer_metrics(struct request *request)
{
    char error[ERROR_MAX];
    if (!watch_refresh(&request->service->watch, error)) {
        refuse(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "%s", error);
        return;
    }
    /* Only here, or an increase could go to a site that loses its seat before anybody sees it. */
    ledger_settle(&request->service->watch.ledger);
    const char *accepted =
        MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ACCEPT);
    bool open = accepted && strstr(accepted, TYPE_OPENMETRICS);
    if (open)
        request->type = TYPE_OPENMETRICS "; version=1.0.0; charset=utf-8";
    exposition_write(request->body, &request->service->watch.ledger,
                     open ? DIALECT_OPENMETRICS : DIALECT_PROMETHEUS);
}

/* Not target_open(): that also takes a path, and a client must not be able to name one. */
static int open_wanted(const char *wanted, char choice[ERROR_MAX])
{
    char ignored[ERROR_MAX];
    struct listing listing;
    (void)listing_read(&listing, ignored);
    const struct listed_segment *found = wanted ? NULL : listing_find(&listing, NULL, MATCH_ANY);
    for (enum match match = MATCH_NAME; wanted && !found && match < MATCH_ANY; match++)
        found = listing_find(&listing, wanted, match);
    if (found)
        choice_describe(&listing, found, wanted, choice);
    int file = found ? listed_open(found) : -1;
    listing_free(&listing);
    return file;
}

/* Other requests are answered while this one waits for time to pass, or for PostgreSQL. */
static void step_aside(struct service *service)
{
    service->windows++;
    (void)pthread_mutex_unlock(&service->lock);
}

static void step_back(struct service *service)
{
    (void)pthread_mutex_lock(&service->lock);
    service->windows--;
}

static void let_time_pass(struct service *service, int file, uint64_t seconds)
{
    uint64_t now = monotonic_ns();
    uint64_t end = now + seconds * NS_PER_SECOND;
    for (; !service->stopping && now < end && program_is_running(file); now = monotonic_ns()) {
        long nap_ns = end - now < WINDOW_CHECK_NS ? (long)(end - now) : WINDOW_CHECK_NS;
        (void)nanosleep(&(struct timespec){0, nap_ns}, NULL);
    }
}

static struct profile *read_segment(struct request *request, int file, uint64_t seconds)
{
    char error[ERROR_MAX];
    struct service *service = request->service;
    struct snapshot *earlier = NULL;
    struct pg_server *server = pg_server_open(file, 0);
    step_aside(service);
    (void)pg_server_watch(server, error);
    pg_server_mark(server);
    struct sampler *sampler = seconds > 0 ? sampler_start(family_of(file, 0), true) : NULL;
    if (seconds > 0 && (earlier = snapshot_take(file, error)))
        let_time_pass(service, file, seconds);
    struct snapshot *later = seconds == 0 || earlier ? snapshot_take(file, error) : NULL;
    pg_server_mark(server);
    if (sampler)
        sampler_mark(sampler);
    step_back(service);
    struct profile *profile = later ? profile_between(earlier, later, 0) : NULL;
    if (profile && sampler)
        sampler_add_to(sampler, profile);
    sampler_free(sampler);
    step_aside(service);
    if (profile)
        pg_server_add_to(server, profile);
    pg_server_close(server);
    step_back(service);
    if (profile)
        choice_warn(profile, request->choice);
    else
        refuse(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "%s", error);
    snapshot_free(earlier);
    snapshot_free(later);
    return profile;
}

/* This and the next give NULL after refusing. */
static struct profile *profile_from_folder(struct request *request)
{
    const char *window = parameter(request, "seconds");
    const char *wanted = parameter(request, "profile");
    struct profile *profile = NULL;
    uint64_t seconds = 0;
    int file = open_wanted(wanted, request->choice);

    if (window && (!parse_count(window, &seconds) || seconds > WINDOW_SECONDS_MAX))
        refuse(request, MHD_HTTP_BAD_REQUEST, "seconds must be a whole number up to %d",
               WINDOW_SECONDS_MAX);
    else if (file < 0 && wanted)
        refuse(request, MHD_HTTP_NOT_FOUND, "there is no profile '%s'", wanted);
    else if (file < 0)
        refuse(request, MHD_HTTP_NOT_FOUND, "there are no profiles");
    else if (seconds > 0 && !program_is_running(file))
        refuse(request, MHD_HTTP_CONFLICT,
               "seconds needs a running program, and this has finished");
    else if (request->service->windows >= WINDOWS_MAX + (seconds == 0))
        refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, "%d requests with seconds are under way",
               WINDOWS_MAX);
    else
        profile = read_segment(request, file, seconds);
    if (file >= 0)
        (void)close(file);
    return profile;
}

/* The port must not show a private file to the machine's other users. */
static bool may_see_history(const struct request *request)
{
    const char *caller = getenv("SUDO_UID");
    uint32_t user;
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    return request->service->shared || (tcp_peer_user(info->connect_fd, &user) &&
                                        (user == 0 || user == geteuid() ||
                                         (caller && strcmp(caller, decimal(user).text) == 0)));
}

/* The page's list has each name as it is shown, which is with control characters spelled out. */
static const char *program_shown_as(struct history *history, const char *shown)
{
    for (const struct history_program *known = history_programs(history); shown && known->name;
         known++) {
        if (strcmp(text_terminal(known->name).text, shown) == 0)
            return known->name;
    }
    return shown;
}

/* Only from the history that this service was given, never from the machine's usual one. */
static struct profile *profile_from_history(struct request *request)
{
    struct chart_source *source = &request->source;
    struct profile *profile = NULL;
    if (!request->service->history || parameter(request, "seconds"))
        refuse(request, MHD_HTTP_BAD_REQUEST,
               "since and until need 'spinshim serve --history FILE', and do not go with seconds");
    else if (!may_see_history(request))
        refuse(request, MHD_HTTP_FORBIDDEN,
               "the history is only for the user who started 'spinshim serve'; --share opens it");
    else if (!(source->history = history_open(request->service->history, request->problem)))
        request->status = MHD_HTTP_INTERNAL_SERVER_ERROR;
    else if (!(profile =
                   history_profile(source->history,
                                   program_shown_as(source->history, parameter(request, "profile")),
                                   source->range, request->problem)))
        request->status = MHD_HTTP_NOT_FOUND;
    return profile;
}

static bool read_range(struct request *request, const char *since)
{
    const char *until = parameter(request, "until");
    if ((since || until) &&
        !parse_range(since, until, "", &request->source.range, request->problem))
        request->status = MHD_HTTP_BAD_REQUEST;
    return request->status == MHD_HTTP_OK;
}

static void answer_profile(struct request *request)
{
    const enum view view = choice_of(request, "view", view_names, VIEW_COUNT);
    struct profile *profile = NULL;
#ifdef WITHOUT_PROTOBUF
    if (request->route->write == pprof_write) {
        refuse(request, MHD_HTTP_NOT_IMPLEMENTED, PPROF_MISSING);
        return;
    }
#endif
    if (view == VIEW_COUNT)
        refuse(request, MHD_HTTP_BAD_REQUEST, "view must be waiters, holders, idle or unknown");
    else if (read_range(request, parameter(request, "since")))
        profile = request->source.range.until_us ? profile_from_history(request)
                                                 : profile_from_folder(request);
    if (profile)
        (void)request->route->write(
            request->body, profile,
            &(struct format_options){.view = view, .history = request->source.history});
    profile_free(profile);
}

/* It tells of a problem inside the page, where the reader can choose again. */
static void answer_index(struct request *request)
{
    struct front_page page = {.since = parameter(request, "since"),
                              .until = parameter(request, "until"),
                              .recording = request->service->history != NULL};
    struct profile *profile = NULL;
    if (page.recording && !page.since && !page.until)
        page.since = SINCE_DEFAULT;
    request->source.by = choice_of(request, "by", chart_by_names, CHART_BY_COUNT);
    if (request->source.by == CHART_BY_COUNT)
        refuse(request, MHD_HTTP_BAD_REQUEST, "by must be lock, holder, query or relation");
    else if (read_range(request, page.since))
        profile = page.recording ? profile_from_history(request) : profile_from_folder(request);
    if (request->status == MHD_HTTP_NOT_FOUND && !parameter(request, "profile"))
        request->status = MHD_HTTP_OK; /* no program has run yet */
    page.profile = profile;
    page.problem = request->problem;
    page.source = request->source;
    index_write(request->body, &page);
    profile_free(profile);
}

static const struct route routes[] = {
    {"/", TYPE_HTML, answer_index, NULL},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", answer_metrics, NULL},
    {"/report", TYPE_HTML, answer_profile, html_write},
    {"/folded", TYPE_TEXT, answer_profile, folded_write},
    {"/debug/pprof/contention", TYPE_BYTES, answer_profile, pprof_write},
    /* Where collectors that were made for Go look. */
    {"/debug/pprof/mutex", TYPE_BYTES, answer_profile, pprof_write},
    {"/debug/pprof/block", TYPE_BYTES, answer_profile, pprof_write},
};

static void dispatch(struct request *request, const char *method, const char *path)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (strcmp(path, routes[i].path) == 0)
            request->route = &routes[i];
    if (!request->route) {
        refuse(request, MHD_HTTP_NOT_FOUND,
               "no such page; there are /, /metrics, /report, /folded and /debug/pprof/contention");
    } else if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are allowed");
    } else {
        request->type = request->route->type;
        (void)pthread_mutex_lock(&request->service->lock);
        request->route->answer(request);
        history_close(request->source.history);
        (void)pthread_mutex_unlock(&request->service->lock);
    }
}

enum MHD_Result routes_answer(struct service *service, struct MHD_Connection *connection,
                              const char *method, const char *path)
{
    char *bytes = NULL;
    size_t size = 0;
    struct request request = {.service = service,
                              .connection = connection,
                              .body = must(open_memstream(&bytes, &size)),
                              .status = MHD_HTTP_OK};
    dispatch(&request, method, path);
    if (request.status != MHD_HTTP_OK && ftell(request.body) == 0) {
        request.type = TYPE_TEXT;
        (void)fprintf(request.body, "%s\n", text_terminal(request.problem).text);
    }
    bool whole = !ferror(request.body);
    whole &= fclose(request.body) == 0;
    struct MHD_Response *response =
        whole ? MHD_create_response_from_buffer(size, bytes, MHD_RESPMEM_MUST_FREE) : NULL;
    if (!response) {
        free(bytes);
        return MHD_NO;
    }
    (void)MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, request.type);
    (void)MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    (void)MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (request.status == MHD_HTTP_METHOD_NOT_ALLOWED)
        (void)MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, request.status, response);
    MHD_destroy_response(response);
    return result;
}
