#include "tools/postgres/watch.h"

#include <pthread.h>
#include <signal.h>

#include "profile/postgres.h"
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/model/assembly.h"
#include "tools/postgres/activity.h"
#include "tools/proc/processes.h"

#define PERIOD_NS (100 * NS_PER_MS)

enum {
    /* However slow a look is, the server spends no more than one part in this many on ours. */
    REST_PER_WORK = 20,
    /* Of each site's details, and of the blockers, only the heaviest are kept. */
    ROWS_MAX = 2000,
    LOOKS_PER_TIDYING = 100
};

/* Samples are gathered in profiles that have only sites, blockers and ongoing waits. */
struct pg_watch {
    /* Only the thread uses these, once it runs. */
    struct pg_route route;
    struct link *link;
    bool has_segment;
    struct stat segment;

    pthread_mutex_t lock; /* for these */
    pthread_cond_t wake;
    bool stopping;
    struct activity seen; /* it stands for the time until the next look */
    uint64_t seen_ns;
    uint64_t counted_ns;
    char error[ERROR_MAX];
    uint32_t major;
    struct profile *open; /* since the last mark; its duration is the time that was sampled */

    pthread_t thread;
    struct profile *last;
    struct profile *whole;
    struct profile *waiting; /* at the last mark */
    char marked_error[ERROR_MAX];
};

static struct profile_site *site_for(struct profile *profile, enum lock_kind kind, const char *lock,
                                     const char *function)
{
    lock = pool_text(profile->pool, lock);
    function = pool_text(profile->pool, function ? function : "pg_stat_activity");
    for (size_t i = 0; i < profile->site_count; i++) {
        struct profile_site *site = &profile->sites[i];
        if (site->sampled && site->kind == kind && site->lock == lock &&
            site->frame.function == function)
            return site;
    }
    struct profile_site *site = profile_add_site(profile);
    *site = (struct profile_site){.kind = kind,
                                  .class = CLASS_CONTENTION,
                                  .frame = {.label = function, .function = function},
                                  .lock = lock,
                                  .lock_name = lock,
                                  .lock_count = 1,
                                  .sampled = true};
    return site;
}

static void add_blocking(struct profile *profile, struct blocking row)
{
    const char **texts[] = {&row.root.application, &row.root.backend_type, &row.root.gid,
                            &row.root.state,       &row.lock.type,         &row.lock.mode,
                            &row.lock.object};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = pool_text(profile->pool, *texts[i]);
    *blocking_add(&profile->blocking) = row;
}

/* The number that the library gives to a name; 0 if it has none. */
static uint64_t number_of(const char *name, const char *(*names)(uint64_t))
{
    uint64_t number = 1;
    while (names(number) && order_texts(names(number), name) != 0)
        number++;
    return names(number) ? number : 0;
}

static bool is_sampled(const struct session *session)
{
    return session->lock.type && !session->hooked;
}

/* `figures` has the time, and says whether the wait has ended or goes on. */
static void add_session(struct profile *profile, const struct session *session,
                        struct blocking figures)
{
    const struct wanted_lock *lock = &session->lock;
    struct profile_site *site = site_for(profile, session->kind, lock->type, session->function);
    site->figures[FIGURE_WAIT_NS] += figures.ns;
    *site_add_detail(site) = (struct profile_detail){
        .role = STACK_WAITER,
        .context = {[CONTEXT_QUERY] = (uint64_t)session->who.last_query_id,
                    [CONTEXT_DATABASE] = session->who.database,
                    [CONTEXT_USER] = session->who.user,
                    [CONTEXT_BACKEND_TYPE] = number_of(session->who.backend_type, pg_backend_name),
                    [CONTEXT_MODE] = number_of(lock->mode, pg_mode_name),
                    [CONTEXT_RELATION] =
                        lock->relation ? pg_relation_word(lock->database, lock->relation) : 0},
        .ns = figures.ns};
    if (!session->root)
        return;
    figures.root = *session->root;
    figures.depth = session->depth;
    figures.waiter_pid = session->who.pid;
    figures.waiter_query_id = session->who.last_query_id;
    figures.lock = *lock;
    figures.last_unix_us = session->since_unix_us + session->waited_ns / NS_PER_US;
    figures.sampled = true;
    add_blocking(profile, figures);
}

static void add_samples(struct profile *sum, const struct profile *samples)
{
    for (size_t i = 0; i < samples->site_count; i++) {
        const struct profile_site *from = &samples->sites[i];
        struct profile_site *to = site_for(sum, from->kind, from->lock, from->frame.function);
        site_add_figures(to, from);
        for (size_t j = 0; j < from->detail_count; j++)
            *site_add_detail(to) = from->details[j];
    }
    for (size_t i = 0; i < samples->blocking.row_count; i++)
        add_blocking(sum, samples->blocking.rows[i]);
}

static int heaviest_first(const void *left, const void *right)
{
    return order_numbers(((const struct blocking *)right)->ns, ((const struct blocking *)left)->ns);
}

/* Frees the samples, and gives them back added up and bounded, with no text that is out of use. */
static struct profile *tidied(struct profile *samples)
{
    struct blocking_log *log = &samples->blocking;
    struct profile *tidy = profile_new();
    for (struct profile_site *site = samples->sites; site < samples->sites + samples->site_count;
         site++) {
        site_settle_details(site);
        site->detail_count = site->detail_count < ROWS_MAX ? site->detail_count : ROWS_MAX;
    }
    blocking_log_settle(log);
    sort(log->rows, log->row_count, sizeof *log->rows, heaviest_first);
    log->row_count = log->row_count < ROWS_MAX ? log->row_count : ROWS_MAX;
    add_samples(tidy, samples);
    tidy->duration_ns = samples->duration_ns;
    profile_free(samples);
    return tidy;
}

/* Counts what was last seen, up to now. `next` is a newer look, which tells what has ended. */
static void count_seen(struct pg_watch *watch, const struct activity *next)
{
    const uint64_t ns = monotonic_ns() - watch->counted_ns;
    watch->counted_ns += ns;
    watch->open->duration_ns += watch->seen.pool ? ns : 0;
    for (size_t i = 0; i < watch->seen.count; i++) {
        const struct session *session = &watch->seen.sessions[i];
        const struct session *later = activity_find(next, session->who.pid);
        const bool ended = !later || later->since_unix_us != session->since_unix_us;
        if (is_sampled(session))
            add_session(watch->open, session, (struct blocking){.waits = ended, .ns = ns});
    }
}

/* A session that has gone may have had the library, so it counts as one that did. */
static void mark_hooked(const struct pg_watch *watch, struct activity *activity)
{
    struct own_rights own;
    struct thread_finder finder = {0};
    struct thread_identity process;
    bool began = false;
    for (struct session *session = activity->sessions;
         session < activity->sessions + activity->count; session++) {
        if (!session->lock.type)
            continue;
        if (!began) {
            (void)rights_assume(watch->route.postmaster.owner, &own);
            finder = thread_finder_beside(watch->route.postmaster.pid);
            began = true;
        }
        session->hooked = !thread_find(&finder, session->who.pid, 0, &process) ||
                          process_has_segment(process.pid, &watch->segment) ||
                          !thread_find(&finder, session->who.pid, 0, &process);
    }
    thread_finder_close(&finder);
    if (began)
        rights_restore(&own);
}

static bool read_activity(struct pg_watch *watch, struct activity *activity)
{
    struct postmaster now;
    bool needs_locks = false;
    /* A smart shutdown waits for every session to leave. */
    if (postmaster_of(watch->route.postmaster.pid, &now) && now.stopping)
        return set_error(watch->route.error, "the server is shutting down");
    if (!watch->link)
        watch->link = link_open(&watch->route, NULL);
    if (!watch->link || !activity_read(activity, watch->link, &watch->route))
        return false;
    if (watch->has_segment)
        mark_hooked(watch, activity);
    for (size_t i = 0; i < activity->count; i++)
        needs_locks |=
            is_sampled(&activity->sessions[i]) && activity->sessions[i].kind == KIND_PG_LOCK;
    return !needs_locks || activity_add_locks(activity, watch->link);
}

/* Returns how long to rest. The time varies, so that a load cannot fall into step with it. */
static uint64_t look(struct pg_watch *watch)
{
    struct activity activity = {0};
    const bool was_connected = watch->link != NULL;
    const uint64_t started_ns = monotonic_ns();
    const bool done = read_activity(watch, &activity);
    const uint64_t rest_ns = was_connected ? REST_PER_WORK * (monotonic_ns() - started_ns) : 0;
    if (!done) {
        activity_free(&activity);
        link_close(watch->link);
        watch->link = NULL;
    }
    (void)pthread_mutex_lock(&watch->lock);
    count_seen(watch, &activity);
    activity_free(&watch->seen);
    watch->seen = activity;
    watch->seen_ns = watch->counted_ns;
    watch->major = done ? link_major(watch->link) : watch->major;
    set_error(watch->error, "%s", done ? "" : watch->route.error);
    (void)pthread_mutex_unlock(&watch->lock);
    return rest_ns + (done ? PERIOD_NS / 2 + (uint64_t)random() % PERIOD_NS : NS_PER_SECOND);
}

static void *keep_looking(void *context)
{
    struct pg_watch *watch = context;
    uint64_t rest_ns = PERIOD_NS;
    for (unsigned looks = 1;; looks++) {
        const uint64_t until_ns = monotonic_ns() + rest_ns;
        const struct timespec until = {(time_t)(until_ns / NS_PER_SECOND),
                                       (long)(until_ns % NS_PER_SECOND)};
        (void)pthread_mutex_lock(&watch->lock);
        if (looks % LOOKS_PER_TIDYING == 0)
            watch->open = tidied(watch->open);
        if (!watch->stopping)
            (void)pthread_cond_timedwait(&watch->wake, &watch->lock, &until);
        const bool stopping = watch->stopping;
        (void)pthread_mutex_unlock(&watch->lock);
        if (stopping)
            return NULL;
        rest_ns = look(watch);
    }
}

struct pg_watch *pg_watch_start(const struct pg_route *route, const struct stat *segment,
                                uint64_t past_ns)
{
    struct pg_watch *watch = allocate(1, sizeof *watch);
    *watch = (struct pg_watch){.route = *route,
                               .has_segment = segment != NULL,
                               .segment = segment ? *segment : (struct stat){0},
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .open = profile_new(),
                               .last = profile_new(),
                               .whole = profile_new(),
                               .waiting = profile_new()};
    (void)look(watch);
    memcpy(watch->marked_error, watch->error, sizeof watch->error);
    for (size_t i = 0; i < watch->seen.count; i++) {
        const struct session *session = &watch->seen.sessions[i];
        const uint64_t ns = session->waited_ns < past_ns ? session->waited_ns : past_ns;
        if (is_sampled(session))
            add_session(watch->whole, session, (struct blocking){.ns = ns});
    }
    pthread_condattr_t monotonic;
    sigset_t all;
    sigset_t before;
    (void)pthread_condattr_init(&monotonic);
    (void)pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    (void)pthread_cond_init(&watch->wake, &monotonic);
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all,
                          &before); /* signals are for the command's own thread */
    (void)must(pthread_create(&watch->thread, NULL, keep_looking, watch) == 0 ? watch : NULL);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return watch;
}

void pg_watch_free(struct pg_watch *watch)
{
    (void)pthread_mutex_lock(&watch->lock);
    watch->stopping = true;
    (void)pthread_cond_signal(&watch->wake);
    (void)pthread_mutex_unlock(&watch->lock);
    (void)pthread_join(watch->thread, NULL);
    link_close(watch->link);
    activity_free(&watch->seen);
    profile_free(watch->open);
    profile_free(watch->last);
    profile_free(watch->whole);
    profile_free(watch->waiting);
    free(watch);
}

const char *pg_watch_error(const struct pg_watch *watch)
{
    return watch->marked_error[0] ? watch->marked_error : NULL;
}

static void add_ongoing(struct profile *profile, struct profile_wait wait)
{
    wait.frame = site_for(profile, wait.kind, wait.lock, wait.frame.function)->frame;
    wait.lock = pool_text(profile->pool, wait.lock);
    profile->ongoing =
        must(reallocarray(profile->ongoing, profile->ongoing_count + 1, sizeof wait));
    profile->ongoing[profile->ongoing_count++] = wait;
}

void pg_watch_mark(struct pg_watch *watch)
{
    profile_free(watch->last);
    profile_free(watch->waiting);
    watch->waiting = profile_new();
    (void)pthread_mutex_lock(&watch->lock);
    count_seen(watch, &watch->seen);
    for (size_t i = 0; i < watch->seen.count; i++) {
        const struct session *session = &watch->seen.sessions[i];
        if (!is_sampled(session) || session->since_unix_us == 0)
            continue;
        add_session(watch->waiting, session, (struct blocking){.waiting = 1});
        add_ongoing(watch->waiting,
                    (struct profile_wait){.kind = session->kind,
                                          .frame.function = session->function,
                                          .lock = session->lock.type,
                                          .pid = session->who.pid,
                                          .thread = session->who.pid,
                                          .age_ns = session->waited_ns + watch->counted_ns -
                                                    watch->seen_ns});
    }
    watch->last = tidied(watch->open);
    watch->open = profile_new();
    watch->waiting->server.major = watch->major;
    memcpy(watch->marked_error, watch->error, sizeof watch->error);
    (void)pthread_mutex_unlock(&watch->lock);
    add_samples(watch->whole, watch->last);
    watch->whole->duration_ns += watch->last->duration_ns;
    watch->whole = tidied(watch->whole);
}

/* Replaces the warning that some sessions, or all, are not seen. */
static void tell_what_was_sampled(const struct pg_watch *watch, struct profile *profile,
                                  uint64_t sampled_ns)
{
    for (size_t i = 0; sampled_ns > 0 && i < profile->warning_count; i++) {
        struct profile_warning *warning = &profile->warnings[i];
        if (strcmp(warning->id, "no_profile") == 0)
            warning->text = "The server has no profile, so pg_stat_activity and pg_locks were "
                            "sampled. Times are estimates, and nothing before that is seen.";
        else if (strcmp(warning->id, "sessions_only") == 0 && profile->window)
            warning->text = "Only sessions that loaded spinshim are seen in full. Older ones and "
                            "the server's background processes were sampled.";
        else if (strcmp(warning->id, "sessions_only") == 0)
            warning->text = pool_take_text(
                profile->pool,
                format_text("Only sessions that loaded spinshim are seen in full. Older ones and "
                            "the server's background processes were sampled, in the last %s.",
                            human_time(sampled_ns).text));
    }
    if (pg_watch_error(watch))
        profile_warn(profile, "server_not_sampled",
                     "The sessions without spinshim could not be sampled: %s.",
                     pg_watch_error(watch));
    else if (profile->window && sampled_ns + NS_PER_SECOND < profile->duration_ns)
        profile_warn(profile, "server_not_sampled",
                     "The server did not answer for a while, so only %s were sampled.",
                     human_time(sampled_ns).text);
}

void pg_watch_add_to(const struct pg_watch *watch, struct profile *profile)
{
    const struct profile *samples = profile->window ? watch->last : watch->whole;
    tell_what_was_sampled(watch, profile, samples->duration_ns);
    profile->server.major = watch->waiting->server.major;
    if (samples->site_count + watch->waiting->site_count == 0)
        return;
    add_samples(profile, samples);
    add_samples(profile, watch->waiting);
    for (size_t i = 0; i < watch->waiting->ongoing_count; i++)
        add_ongoing(profile, watch->waiting->ongoing[i]);
    free(profile->holders);
    profile_finish(profile);
}
