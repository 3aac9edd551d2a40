/*
 * The queries read only catalogs and statistics, never the relations that they name, so a lock on
 * a table does not hold them up. Only numbers are ever put into them.
 */
#include "tools/postgres/naming.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <time.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/model/names.h"
#include "tools/model/pool.h"
#include "tools/postgres/literals.h"

/* A name may change, and one that is missing may appear once a transaction commits. */
#define KNOWN_FOR_NS (300 * NS_PER_SECOND)
#define OVERFLOW_KNOWN_FOR_NS (10 * NS_PER_SECOND)
/* No further database is entered after this long. */
#define ALL_DATABASES_NS (5 * NS_PER_SECOND)

enum {
    KNOWN_MAX = 20000, /* past this many names, all are forgotten and asked for as needed */
    TEXT_MAX = 1000
};

struct known {
    struct profile_name name; /* first, for names_compare(); it owns the text */
    uint64_t due_ns;
    uint64_t pause_ns;
};

/* One profile's turn. */
struct errand {
    struct naming *naming;
    struct pg_route *route;
    struct profile *profile;
    uint64_t now_ns;
    struct profile_name *due; /* a query's `database` is here the one that it ran in */
    size_t due_count;
    struct stop {
        uint32_t oid;
        char *name;
    } * stops; /* the databases that can be entered */
    size_t stop_count;
    uint32_t here;
    bool has_texts;
    bool lacks_names;
    uint64_t overflow_us; /* when some session had too many subtransactions; or 0 */
    char *view;           /* pg_stat_statements, in the database that we are in */
    uint32_t view_type;
};

static struct known *known_as(struct naming *naming, enum name_kind kind, uint32_t database,
                              uint64_t id)
{
    const struct known key = {.name = {kind, kind == NAME_QUERY ? 0 : database, id, NULL}};
    struct known **found = must(tsearch(&key, &naming->known, names_compare));
    if (*found == &key) {
        *found = copy_array(&key, 1, sizeof key);
        naming->count++;
    }
    return *found;
}

static void forget(void *known)
{
    free((char *)((struct known *)known)->name.text);
    free(known);
}

void naming_forget(struct naming *naming)
{
    tdestroy(naming->known, forget);
    naming->known = NULL;
    naming->count = 0;
}

static void add_due(struct errand *errand, struct profile_name name)
{
    errand->due = grow(errand->due, errand->due_count, sizeof *errand->due);
    errand->due[errand->due_count++] = name;
}

/* Gives the profile the name if it is known, and notes it if it is time to ask. */
static void want(struct errand *errand, enum name_kind kind, uint64_t database, uint64_t id)
{
    if (id == 0)
        return;
    struct known *known = known_as(errand->naming, kind, (uint32_t)database, id);
    profile_add_name(errand->profile, known->name);
    errand->lacks_names |= !known->name.text;
    if (kind == NAME_RELFILENODE)
        profile_add_name(errand->profile,
                         known_as(errand->naming, NAME_INDEX, (uint32_t)database, id)->name);
    if (known->due_ns > errand->now_ns)
        return;
    if (known->pause_ns < KNOWN_FOR_NS)
        known->pause_ns = 2 * known->pause_ns + NS_PER_SECOND;
    known->due_ns = errand->now_ns + known->pause_ns;
    add_due(errand, (struct profile_name){kind, (uint32_t)database, id, NULL});
}

static void want_lock(struct errand *errand, const struct wanted_lock *lock, int64_t query_id)
{
    want(errand, NAME_DATABASE, 0, lock->database);
    want(errand, NAME_RELATION, lock->database, lock->relation);
    want(errand, NAME_QUERY, lock->database, (uint64_t)query_id);
}

static void want_context(struct errand *errand, enum lock_kind kind, const uint64_t *context)
{
    const struct part_key key = relation_key(kind, context);
    want(errand, NAME_DATABASE, 0, context[CONTEXT_DATABASE]);
    want(errand, NAME_DATABASE, 0, key.database);
    want(errand, NAME_USER, 0, context[CONTEXT_USER]);
    want(errand, NAME_QUERY, context[CONTEXT_DATABASE], context[CONTEXT_QUERY]);
    want(errand, NAME_RELATION, key.database, key.oid);
    want(errand, NAME_RELFILENODE, key.database, key.relfilenode);
}

/* A statement has no id while ids are off, nor while it waits for its tables. It is never kept. */
static void want_session(struct errand *errand, int32_t pid, int64_t query_id)
{
    if (pid != 0 && query_id == 0)
        add_due(errand, (struct profile_name){NAME_SESSION, 0, (uint32_t)pid, NULL});
}

/* Short waits come and go too quickly to be worth a connection each time. */
static bool has_only_short_waits(const struct profile *profile)
{
    for (size_t i = 0; i < profile->ongoing_count; i++) {
        if (profile->ongoing[i].kind == KIND_PG_LOCK && profile->ongoing[i].age_ns > NS_PER_SECOND)
            return false;
    }
    return profile->ongoing_count > 0;
}

static void want_all(struct errand *errand)
{
    const struct profile *profile = errand->profile;
    const struct blocking_log *log = &profile->blocking;
    const bool is_jammed = !profile->saved && !has_only_short_waits(profile);
    for (size_t i = 0; i < profile->site_count; i++) {
        const struct profile_site *site = &profile->sites[i];
        for (size_t j = 0; site->class == CLASS_CONTENTION && j < site->detail_count; j++)
            want_context(errand, site->kind, site->details[j].context);
    }
    for (size_t i = 0; i < log->row_count; i++) {
        const struct blocking_session *root = &log->rows[i].root;
        want(errand, NAME_DATABASE, 0, root->database);
        want(errand, NAME_USER, 0, root->user);
        want(errand, NAME_QUERY, root->database, (uint64_t)root->query_id);
        want(errand, NAME_QUERY, root->database, (uint64_t)root->last_query_id);
        want_lock(errand, &log->rows[i].lock, log->rows[i].waiter_query_id);
        if (is_jammed && log->rows[i].waiting > 0) {
            want_session(errand, root->pid, root->last_query_id);
            want_session(errand, log->rows[i].waiter_pid, log->rows[i].waiter_query_id);
        }
    }
    for (size_t i = 0; i < log->deadlock_count; i++) {
        const struct deadlock_member *members = log->deadlocks[i].members;
        for (size_t j = 0; j < log->deadlocks[i].member_count; j++)
            want_lock(errand, &members[j].lock, members[j].query_id);
    }
    for (size_t i = 0; i < profile->stall_count; i++)
        want(errand, NAME_QUERY, 0, profile->stalls[i].query);
}

/* Takes the text over. */
static void learn(struct errand *errand, enum name_kind kind, const char *id, char *text)
{
    const bool is_local = kind != NAME_DATABASE && kind != NAME_USER;
    struct known *known = known_as(errand->naming, kind, is_local ? errand->here : 0,
                                   (uint64_t)strtoll(id, NULL, 10));
    free((char *)known->name.text);
    text[strnlen(text, TEXT_MAX)] = '\0';
    known->name.text = text;
    known->due_ns = errand->now_ns + KNOWN_FOR_NS;
    profile_add_name(errand->profile, known->name);
}

/* The numbers that are due, as an SQL array to free; NULL if there are none. */
static char *due_ids(const struct errand *errand, enum name_kind kind)
{
    char *list = NULL;
    size_t length = 0;
    FILE *out = must(open_memstream(&list, &length));
    const char *separator = "'{";
    for (const struct profile_name *due = errand->due; due < errand->due + errand->due_count;
         due++) {
        if (due->kind != kind || (kind != NAME_QUERY && due->database != errand->here))
            continue;
        (void)fprintf(out, "%s%" PRId64, separator, (int64_t)due->id);
        separator = ",";
    }
    (void)fprintf(out, "}'::%s[]", kind == NAME_QUERY ? "bigint" : "oid");
    (void)fclose(out);
    if (*separator != ',')
        free(list);
    return *separator == ',' ? list : NULL;
}

static void note_failure(struct errand *errand)
{
    set_error(
        errand->naming->problem, "Names are missing, because PostgreSQL could not be asked: %s.%s",
        errand->route->error, errand->route->conninfo ? "" : " --connect gives another way in.");
}

/* Runs `sql` with the due numbers of one kind in a table named `due`. */
static void ask(struct errand *errand, struct link *link, enum name_kind kind, const char *sql,
                uint32_t type, row_reader *read)
{
    char *ids = due_ids(errand, kind);
    if (!ids)
        return;
    char *whole = format_text("WITH due AS (SELECT unnest(%s) id) %s", ids, sql);
    if (!link_ask(link, whole, type, read, errand))
        note_failure(errand);
    free(whole);
    free(ids);
}

static void read_database(const char *const *values, void *context)
{
    struct errand *errand = context;
    learn(errand, NAME_DATABASE, values[0], copy_text(values[1]));
    if (*values[2] != 't')
        return;
    errand->stops = grow(errand->stops, errand->stop_count, sizeof *errand->stops);
    errand->stops[errand->stop_count++] =
        (struct stop){(uint32_t)strtoul(values[0], NULL, 10), copy_text(values[1])};
}

static void read_user(const char *const *values, void *errand)
{
    learn(errand, NAME_USER, values[0], copy_text(values[1]));
}

static void read_relation(const char *const *values, void *errand)
{
    learn(errand, NAME_RELATION, values[0], copy_text(values[1]));
}

static void read_file(const char *const *values, void *errand)
{
    learn(errand, NAME_RELFILENODE, values[0], copy_text(values[1]));
    if (*values[2])
        learn(errand, NAME_INDEX, values[0], copy_text(values[2]));
}

static void read_query(const char *const *values, void *errand)
{
    learn(errand, NAME_QUERY, values[0], without_literals(values[1]));
}

/* A session's text may be a whole script, and never replaces that of pg_stat_statements. */
static void read_running_query(const char *const *values, void *context)
{
    struct errand *errand = context;
    const char *semicolon = strchr(values[1], ';');
    if (!query_text(errand->profile, (uint64_t)strtoll(values[0], NULL, 10)) &&
        (!semicolon || !semicolon[1 + strspn(semicolon + 1, " \r\n")]))
        read_query(values, errand);
}

static void read_session(const char *const *values, void *context)
{
    char *text = without_literals(values[1]);
    profile_add_name(((struct errand *)context)->profile,
                     (struct profile_name){NAME_SESSION, 0, strtoull(values[0], NULL, 10), text});
    free(text);
}

static void read_view(const char *const *values, void *context)
{
    struct errand *errand = context;
    free(errand->view);
    errand->view = copy_text(values[0]);
    errand->view_type = (uint32_t)strtoul(values[1], NULL, 10);
}

static void read_facts(const char *const *values, void *context)
{
    struct naming *naming = context;
    naming->query_ids_off = *values[0] == 't';
    naming->has_statements = *values[1] == 't';
}

static void ask_for_relations(struct errand *errand, struct link *link)
{
#define RELATION_NAME "format('%s.%I', relnamespace::regnamespace, relname)"
    ask(errand, link, NAME_RELATION,
        "SELECT id, " RELATION_NAME " FROM due JOIN pg_class c ON c.oid = id", 0, read_relation);
    ask(errand, link, NAME_RELFILENODE,
        "SELECT id, " RELATION_NAME ", (SELECT amname FROM pg_am a WHERE a.oid = relam AND "
        "amtype = 'i') FROM due, pg_tablespace t, pg_filenode_relation(t.oid, id) found "
        "JOIN pg_class c ON c.oid = found",
        0, read_file);
}

/*
 * The view is in a schema that may belong to anyone, who could swap in a view of their own between
 * our two queries. Only the row type that a superuser's view was seen to have fits $1, so the
 * parser refuses any other before its code can run.
 */
static void ask_for_texts(struct errand *errand, struct link *link)
{
    if (errand->has_texts || !errand->naming->has_statements)
        return;
    ask(errand, link, NAME_QUERY,
        "SELECT c.oid::regclass, reltype FROM pg_extension JOIN pg_class c ON relnamespace = "
        "extnamespace AND relname = extname JOIN pg_roles r ON r.oid = relowner "
        "WHERE extname = 'pg_stat_statements' AND rolsuper",
        0, read_view);
    if (!errand->view)
        return;
    char *sql = format_text("SELECT DISTINCT ON (id) id, left(query, %d) FROM due JOIN %s s ON "
                            "queryid = id WHERE query <> '' AND (true OR array_eq(ARRAY[s], "
                            "ARRAY[$1])) ORDER BY id, calls DESC",
                            4 * TEXT_MAX, errand->view);
    ask(errand, link, NAME_QUERY, sql, errand->view_type, read_query);
    errand->has_texts = true;
    free(sql);
}

static bool is_worth_entering(const struct errand *errand, uint32_t database)
{
    const bool seeks_texts = errand->naming->has_statements && !errand->has_texts;
    for (size_t i = 0; i < errand->due_count; i++) {
        if (errand->due[i].database == database &&
            (errand->due[i].kind != NAME_QUERY || seeks_texts))
            return true;
    }
    return false;
}

/* No connection stays open, since one would keep its database from being dropped or copied. */
static void visit(struct errand *errand, const struct stop *stop)
{
    if (!is_worth_entering(errand, stop->oid))
        return;
    struct link *link = link_open(errand->route, stop->name);
    errand->here = stop->oid;
    if (link) {
        ask_for_relations(errand, link);
        ask_for_texts(errand, link);
    } else {
        note_failure(errand);
    }
    link_close(link);
}

static bool is_for_subtransactions(const char *lock)
{
    return lock && strncmp(lock, "Subtrans", strlen("Subtrans")) == 0;
}

/*
 * Readers queue for pg_subtrans, but the cause is a session that need not wait at all. Only one
 * whose transaction was open at the time can be it. Returns that time, or 0 if there is none.
 */
static uint64_t last_subtransaction_wait_us(const struct profile *profile)
{
    uint64_t last_us = 0;
    for (size_t i = 0; i < profile->stall_count; i++) {
        const struct profile_stall *stall = &profile->stalls[i];
        if (is_for_subtransactions(stall->wait.lock) && stall->started_unix_us > last_us)
            last_us = stall->started_unix_us;
    }
    for (size_t i = 0; i < profile->contended_count && profile->window; i++) {
        if (is_for_subtransactions(profile->sites[i].lock_name))
            last_us = (uint64_t)time(NULL) * 1000000;
    }
    return profile->saved ? 0 : last_us;
}

static void read_overflow(const char *const *values, void *context)
{
    struct naming *naming = context;
    set_error(naming->overflow,
              naming->major >= 16
                  ? "Session %s (%s) has overflowed."
                  : "Session %s (%s) has the oldest transaction that wrote, so suspect it first.",
              values[0], values[1]);
}

static void ask_for_overflow(struct naming *naming, struct link *link, uint64_t at_us)
{
    static const char has_overflowed[] =
        "AND pid IN (SELECT pg_stat_get_backend_pid(id) FROM pg_stat_get_backend_idset() id, "
        "pg_stat_get_backend_subxact(id) WHERE subxact_overflowed)";
    char *sql =
        format_text("SELECT pid, concat_ws(', ', 'app ' || nullif(application_name, ''), state) "
                    "FROM pg_stat_get_activity(NULL) WHERE backend_xid IS NOT NULL "
                    "AND xact_start < to_timestamp(%" PRIu64
                    " / 1e6) %s ORDER BY age(backend_xid) DESC LIMIT 1",
                    at_us, naming->major >= 16 ? has_overflowed : "");
    naming->overflow[0] = '\0';
    (void)link_ask(link, sql, 0, read_overflow, naming);
    free(sql);
}

/* A new session needs these locks, and would only join the queue for one that is stuck. */
static bool would_queue(const struct profile *profile, char error[ERROR_MAX])
{
    for (size_t i = 0; i < profile->ongoing_count; i++) {
        const struct profile_wait *wait = &profile->ongoing[i];
        if (wait->kind == KIND_LWLOCK && wait->lock && wait->age_ns > NS_PER_SECOND &&
            wait->age_ns != UNMEASURED && !profile->saved &&
            (strstr(wait->lock, "ProcArray") || strstr(wait->lock, "LockManager") ||
             strstr(wait->lock, "SInval")))
            return !set_error(error, "a new session would wait for %s too", wait->lock);
    }
    return false;
}

static void ask_server(struct errand *errand)
{
    /* A session cannot even start in a database while one of its catalogs is locked. */
    static const char databases[] =
        "SELECT oid, datname, datallowconn AND oid NOT IN (SELECT database FROM pg_lock_status() "
        "WHERE relation < 16384 AND mode = 'AccessExclusiveLock') "
        "FROM pg_database WHERE oid IN (TABLE due)";
    static const char facts[] =
        "SELECT query_id IS NULL, current_setting('pg_stat_statements.max', true) IS NOT NULL "
        "FROM pg_stat_get_activity(pg_backend_pid())";
    struct naming *naming = errand->naming;
    struct link *link =
        would_queue(errand->profile, errand->route->error) ? NULL : link_open(errand->route, NULL);
    naming->problem[0] = '\0';
    if (!link) {
        note_failure(errand);
        return;
    }
    naming->major = link_major(link);
    (void)link_ask(link, facts, 0, read_facts, naming);
    if (errand->overflow_us != 0)
        ask_for_overflow(naming, link, errand->overflow_us);
    for (size_t i = 0, count = errand->due_count; i < count; i++) {
        if (errand->due[i].database != 0)
            add_due(errand, (struct profile_name){NAME_DATABASE, 0, errand->due[i].database, NULL});
    }
    ask(errand, link, NAME_DATABASE, databases, 0, read_database);
    ask(errand, link, NAME_USER, "SELECT id, rolname FROM due JOIN pg_roles ON oid = id", 0,
        read_user);
    ask_for_relations(errand, link);
    ask(errand, link, NAME_QUERY,
        "SELECT id, query FROM due JOIN pg_stat_get_activity(NULL) ON query_id = id", 0,
        read_running_query);
    /* A younger statement may have begun after the profile was read. */
    ask(errand, link, NAME_SESSION,
        "SELECT pid, left(query, 1000) FROM pg_stat_get_activity(NULL) WHERE pid::oid IN (TABLE "
        "due) "
        "AND query_start < now() - interval '0.5 s'",
        0, read_session);
    ask_for_texts(errand, link);
    link_close(link);
}

void naming_apply(struct naming *naming, struct pg_route *route, struct profile *profile)
{
    struct errand errand = {
        .naming = naming, .route = route, .profile = profile, .now_ns = monotonic_ns()};
    if (naming->count > KNOWN_MAX)
        naming_forget(naming);
    want_all(&errand);
    errand.overflow_us = last_subtransaction_wait_us(profile);
    if (errand.due_count > 0 ||
        (errand.overflow_us != 0 && errand.now_ns >= naming->overflow_due_ns)) {
        naming->overflow_due_ns = errand.now_ns + OVERFLOW_KNOWN_FOR_NS;
        ask_server(&errand);
    }
    if (errand.overflow_us != 0 && naming->overflow[0])
        profile->server.overflow = pool_text(profile->pool, naming->overflow);
    for (size_t i = 0; i < errand.stop_count; i++) {
        if (monotonic_ns() - errand.now_ns < ALL_DATABASES_NS)
            visit(&errand, &errand.stops[i]);
        free(errand.stops[i].name);
    }
    if (naming->major != 0) {
        profile->server.major = naming->major;
        profile->server.query_ids_off = naming->query_ids_off;
    }
    if (errand.lacks_names)
        profile->server.problem = pool_text(profile->pool, naming->problem);
    free(errand.stops);
    free(errand.due);
    free(errand.view);
}
