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
#include "tools/postgres/server.h"
#include "tools/sampler/sampler.h"
#include "tools/show/formats.h"
#include "tools/show/html_page.h"
#include "tools/show/samples.h"
#include "tools/target/choice.h"

#define TYPE_TEXT "text/plain; charset=utf-8"
#define TYPE_HTML "text/html; charset=utf-8"
#define TYPE_BYTES "application/octet-stream"
#define TYPE_OPENMETRICS "application/openmetrics-text"

enum {
    WINDOW_SECONDS_MAX = 600,
    WINDOWS_MAX = 8, /* well under the connection limit, so that scrapes always get in */
};

struct request {
    struct service *service;
    struct MHD_Connection *connection;
    const struct route *route;
    FILE *body;
    char choice[ERROR_MAX]; /* see choice_describe() */
    unsigned status;
    const char *type;
};

struct route {
    const char *path;
    const char *type;
    void (*answer)(struct request *request);
    void (*write)(FILE *out, const struct profile *profile, enum view view);
};

__attribute__((format(printf, 3, 4))) static void refuse(struct request *request, unsigned status,
                                                         const char *format, ...)
{
    char message[ERROR_MAX];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(message, sizeof message, format, values);
    va_end(values);
    request->status = status;
    request->type = TYPE_TEXT;
    (void)fprintf(request->body, "%s\n", text_terminal(message).text);
}

static const char *parameter(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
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

static void write_segment(struct request *request, int file, uint64_t seconds, enum view view)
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
    if (profile) {
        choice_warn(profile, request->choice);
        request->route->write(request->body, profile, view);
        profile_free(profile);
    } else {
        refuse(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "%s", error);
    }
    snapshot_free(earlier);
    snapshot_free(later);
}

static void answer_profile(struct request *request)
{
    const char *view_name = parameter(request, "view");
    const char *window = parameter(request, "seconds");
    const char *wanted = parameter(request, "profile");
    enum view view = VIEW_WAITERS;
    uint64_t seconds = 0;
    while (view_name && view < VIEW_COUNT && strcmp(view_name, view_names[view]) != 0)
        view++;
#ifdef WITHOUT_PROTOBUF
    if (request->route->write == pprof_write_view) {
        refuse(request, MHD_HTTP_NOT_IMPLEMENTED, PPROF_MISSING);
        return;
    }
#endif
    int file = open_wanted(wanted, request->choice);

    if (view == VIEW_COUNT)
        refuse(request, MHD_HTTP_BAD_REQUEST, "view must be waiters, holders or idle");
    else if (window && (!parse_count(window, &seconds) || seconds > WINDOW_SECONDS_MAX))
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
        write_segment(request, file, seconds, view);
    if (file >= 0)
        (void)close(file);
}

static void write_report(FILE *out, const struct profile *profile, enum view view)
{
    (void)view;
    (void)html_write(out, profile, &(struct format_options){0});
}

static void answer_index(struct request *request)
{
    index_write(request->body);
}

static const struct route routes[] = {
    {"/", TYPE_HTML, answer_index, NULL},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", answer_metrics, NULL},
    {"/report", TYPE_HTML, answer_profile, write_report},
    {"/folded", TYPE_TEXT, answer_profile, folded_write_view},
    {"/debug/pprof/contention", TYPE_BYTES, answer_profile, pprof_write_view},
    /* Where collectors that were made for Go look. */
    {"/debug/pprof/mutex", TYPE_BYTES, answer_profile, pprof_write_view},
    {"/debug/pprof/block", TYPE_BYTES, answer_profile, pprof_write_view},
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
