#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/commands/commands.h"
#include "tools/commands/reporting.h"
#include "tools/history/recorder.h"
#include "tools/serve/routes.h"
#include "tools/target/target.h"

#define LOOPBACK "127.0.0.1"
#define LISTEN_DEFAULT LOOPBACK ":9777"

enum {
    CONNECTIONS_MAX = 64, /* each is a thread */
    IDLE_SECONDS = 30,
    LIMIT_MAX = 10000
};

/* Takes ADDRESS:PORT, [ADDRESS]:PORT, or a port alone. No name is looked up. */
static struct addrinfo *parse_address(const char *text)
{
    const char *colon = strrchr(text, ':');
    const char *port = colon ? colon + 1 : text;
    int length = colon ? (int)(colon - text) : 0;
    bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
    char host[NI_MAXHOST];
    (void)snprintf(host, sizeof host, "%.*s", length - 2 * bracketed, text + bracketed);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                   .ai_family = bracketed ? AF_INET6 : AF_INET,
                                   .ai_socktype = SOCK_STREAM};
    struct addrinfo *address = NULL;
    uint64_t number = 0;
    if (!parse_count(port, &number) || number > UINT16_MAX ||
        getaddrinfo(!host[0] || strcmp(host, "localhost") == 0 ? LOOPBACK : host, port, &hints,
                    &address) != 0)
        usage_error("--listen needs a numeric address and a port, such as " LISTEN_DEFAULT
                    " or [::1]:9777, not '%s'",
                    text);
    return address;
}

/* -1 on failure, with errno set. */
static int listen_on(const struct addrinfo *address)
{
    int listener = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0)
        return -1;
    (void)setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, address->ai_addr, address->ai_addrlen) == 0 &&
        listen(listener, SOMAXCONN) == 0)
        return listener;
    int cause = errno;
    (void)close(listener);
    errno = cause;
    return -1;
}

static void announce(int listener)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    (void)getsockname(listener, (struct sockaddr *)&address, &size);
    (void)getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                      NI_NUMERICHOST | NI_NUMERICSERV);
    bool six = address.ss_family == AF_INET6;
    printf("Serving the profiles in %s on http://%s%s%s:%s/\n",
           text_terminal(segment_folder()).text, six ? "[" : "", host, six ? "]" : "", port);
    (void)fflush(stdout);
    if (strncmp(host, "127.", strlen("127.")) != 0 && strcmp(host, "::1") != 0)
        complain("anyone who can reach this address can read them: there is no password or TLS");
}

static enum MHD_Result on_request(void *service, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **state)
{
    (void)version;
    (void)upload;
    /* Answering the first call, which has only the headers, would close the connection. */
    if (!*state || *upload_size > 0) {
        *state = service;
        *upload_size = 0;
        return MHD_YES;
    }
    return routes_answer(service, connection, method, path);
}

static int serve(struct service *service, int listener, struct history_limits limits)
{
    /* Blocked first, so that the server's threads inherit the mask. */
    sigset_t endings;
    (void)sigemptyset(&endings);
    (void)sigaddset(&endings, SIGINT);
    (void)sigaddset(&endings, SIGTERM);
    (void)pthread_sigmask(SIG_BLOCK, &endings, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);

    char error[ERROR_MAX];
    bool taken = false;
    struct recorder *recorder =
        service->history ? recorder_start(service->history, limits, &taken, error) : NULL;
    if (taken && listener >= 0)
        complain("%s, so this one only shows it", error);
    else if (service->history && !recorder)
        return fail("%s", error);
    struct MHD_Daemon *server =
        listener < 0
            ? NULL
            : MHD_start_daemon(
                  MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0,
                  NULL, NULL, on_request, service, MHD_OPTION_LISTEN_SOCKET, listener,
                  MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTIONS_MAX,
                  MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    const int status = listener < 0 || server
                           ? EXIT_DONE
                           : fail("cannot start the web server: %s", strerror(errno));
    if (server)
        announce(listener);
    if (recorder) {
        printf("Recording the profiles in %s to %s\n", text_terminal(segment_folder()).text,
               text_terminal(service->history).text);
        (void)fflush(stdout);
    }
    for (struct timespec pause = {0};
         status == EXIT_DONE && sigtimedwait(&endings, NULL, recorder ? &pause : NULL) < 0;) {
        (void)pthread_mutex_lock(&service->lock);
        pause.tv_nsec = recorder ? (long)recorder_step(recorder) : 0;
        (void)pthread_mutex_unlock(&service->lock);
    }
    service->stopping = true;
    if (server)
        MHD_stop_daemon(server);
    if (recorder)
        recorder_stop(recorder);
    return status;
}

static struct history_limits chosen_limits(const struct arguments *arguments)
{
    const struct history_limits usual = HISTORY_LIMITS_DEFAULT;
    if (!argument_text(arguments, "history") &&
        (argument_text(arguments, "keep") || argument_text(arguments, "max-mib")))
        usage_error("--keep and --max-mib bound a history, so they need --history FILE");
    const char *keep = argument_text(arguments, "keep");
    if (keep && parse_count(keep, &(uint64_t){0}))
        usage_error("--keep needs a unit, as in %sd or %sh", keep, keep);
    return (struct history_limits){
        argument_duration(arguments, "keep", usual.keep_us * NS_PER_US) / NS_PER_US,
        argument_count(arguments, "max-mib", usual.bytes >> 20, 2, INT32_MAX) << 20};
}

static int run(const struct arguments *arguments)
{
    struct service service = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct ledger *ledger = &service.watch.ledger;
    ledger->sites_max = argument_count(arguments, "sites", LEDGER_SITES_DEFAULT, 0, LIMIT_MAX);
    ledger->profiles_max =
        argument_count(arguments, "profiles", LEDGER_PROFILES_DEFAULT, 1, LIMIT_MAX);
    const char *given = argument_text(arguments, "listen");
    const char *wanted = given ? given : LISTEN_DEFAULT;
    const struct history_limits limits = chosen_limits(arguments);
    service.history = argument_text(arguments, "history");
    service.shared = argument_text(arguments, "share") != NULL;
    const bool silent = service.history && strcasecmp(wanted, "none") == 0;
    choose_connection(arguments);
    if (silent)
        return serve(&service, -1, limits);
    struct addrinfo *address = parse_address(wanted);

    char error[ERROR_MAX];
    int listener = -1;
    int status = EXIT_DONE;
    if (!watch_refresh(&service.watch, error))
        status = fail("%s", error);
    else if ((listener = listen_on(address)) < 0)
        status = fail("cannot listen on %s: %s", wanted, strerror(errno));
    else
        status = serve(&service, listener, limits);
    freeaddrinfo(address);
    watch_free(&service.watch);
    return status;
}

const struct command serve_command = {
    .name = "serve",
    .synopsis = "[--listen ADDRESS:PORT] [--history FILE [--keep TIME]] [--sites N] [--profiles N]",
    .summary = "record a history, and export every profile to Prometheus and pprof",
    .details =
        "Serves the profiles that you may read, until Ctrl-C or SIGTERM:\n"
        "  /                        a live chart of their waiting, and any range's report\n"
        "  /metrics                 all of them, for Prometheus\n"
        "  /debug/pprof/contention  one of them, for pprof; /folded and /report likewise\n"
        "The last three take ?profile=NAME, &seconds=N and &view=waiters|holders|idle|unknown,\n"
        "and with a history &since=WHEN and &until=WHEN.\n",
    .examples = "  spinshim serve\n"
                "  spinshim serve --history history.db --listen none\n"
                "  go tool pprof -top 'http://" LISTEN_DEFAULT
                "/debug/pprof/contention?profile=postgres&seconds=10'\n",
    .options =
        (const struct command_option[]){
            {"listen", 'l', "ADDRESS:PORT", "default " LISTEN_DEFAULT "; port 0 picks a free one"},
            {"history", 0, "FILE", "record each second to FILE; --listen none then opens no port"},
            {"keep", 0, "TIME", "how long the history goes back; default 7d"},
            {"max-mib", 0, "N", "the most MiB that the history takes; default 400"},
            {"share", 0, NULL, "show the history to all who can connect, and not only to you"},
            CONNECT_OPTION,
            {"sites", 0, "N", "sites of a profile that get series of their own; default 25"},
            {"profiles", 0, "N", "profile names that get series of their own; default 64"},
            {0}},
    .run = run,
};
