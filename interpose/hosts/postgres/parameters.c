/*
 * The settings as PostgreSQL's parameters. Only the configuration files can set them, so that no
 * session can choose the folder or the backend for the others.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/catalogue.h"
#include "backends/words.h"
#include "interpose/hosts/postgres/loader.h"
#include "interpose/record/settings.h"
#include "profile/arena.h"
#include "profile/control.h"

enum {
    PGC_SIGHUP = 2
};

/* A reload changes the first three in a profile that exists already. */
#define PARAMETER_TABLE(ROW)                                                                  \
    ROW(BACKEND, "backend", "How contended spinlocks are waited for.")                        \
    ROW(RULES, "rules", "Backends for some kinds of lock or some sites, separated by \";\".") \
    ROW(STACKS, "stacks", "Whether stacks are sampled: on or off.")                           \
    ROW(PROFILE, "profile", "What a new profile records: contention, full or off.")           \
    ROW(PERF, "perf", "The perf counters of a new profile.")                                  \
    ROW(SWITCH, "switch", "Whether backends can be switched in a new profile: on or off.")    \
    ROW(UNWINDER, "unwinder", "What takes stacks in a process that loads the library.")       \
    ROW(SECCOMP, "seccomp", "How the library finds out what a seccomp filter allows.")        \
    ROW(SIZE, "size", "The size of a new profile, in MiB.")                                   \
    ROW(NAME, "name", "The name of a new profile.")                                           \
    ROW(DIR, "dir", "The folder that holds the profile.")

#define PARAMETER_ID(id, ...) PARAMETER_##id,
enum parameter_id {
    PARAMETER_TABLE(PARAMETER_ID) PARAMETER_COUNT
};

_Static_assert(PARAMETER_STACKS + 1 == SETTINGS_FOLLOWED, "the header has a word for each");

static char *values[PARAMETER_COUNT]; /* the server's memory */
static bool following;

static bool check(enum parameter_id id, const char *value);
static void assign(enum parameter_id id, const char *value);

/* The server does not tell a hook which parameter it is called for. */
#define PARAMETER_HOOKS(id, ...)                                   \
    static bool check_##id(char **value, void **extra, int source) \
    {                                                              \
        (void)extra;                                               \
        (void)source;                                              \
        return check(PARAMETER_##id, *value);                      \
    }                                                              \
    static void assign_##id(const char *value, void *extra)        \
    {                                                              \
        (void)extra;                                               \
        assign(PARAMETER_##id, value);                             \
    }
PARAMETER_TABLE(PARAMETER_HOOKS)

typedef bool check_hook(char **value, void **extra, int source);
typedef void assign_hook(const char *value, void *extra);

#define PARAMETER_ROW(id, name, meaning) \
    {"SPINSHIM_" #id, "spinshim." name, meaning, check_##id, assign_##id},
static const struct parameter {
    const char *variable;
    const char *name;
    const char *meaning;
    check_hook *check;
    assign_hook *assign;
} parameters[PARAMETER_COUNT] = {PARAMETER_TABLE(PARAMETER_ROW)};

/* A value that the server has not stored yet. */
static struct {
    const char *variable;
    const char *value;
    char error[SPEC_ERROR_MAX];
} proposed;

static const char *lookup_proposed(const char *variable)
{
    return strcmp(variable, proposed.variable) == 0 ? proposed.value : NULL;
}

static void keep_error(const char *variable, const char *cause)
{
    (void)variable;
    text_copy(proposed.error, sizeof proposed.error, cause);
}

static bool check(enum parameter_id id, const char *value)
{
    struct settings settings;
    char **detail = server_symbol("GUC_check_errdetail_string");
    proposed.variable = parameters[id].variable;
    proposed.value = value;
    proposed.error[0] = '\0';
    settings_parse(&settings, lookup_proposed, keep_error);
    proposed.variable = NULL;
    if (proposed.error[0] && detail)
        *detail = proposed.error;
    return !proposed.error[0];
}

const char *parameters_lookup(const char *variable)
{
    for (size_t id = 0; id < PARAMETER_COUNT; id++) {
        const char *value =
            proposed.variable == parameters[id].variable ? proposed.value : values[id];
        if (strcmp(variable, parameters[id].variable) == 0 && word_of(value).length > 0)
            return value;
    }
    return secure_getenv(variable);
}

static int write_control(int file, enum parameter_id id, uint32_t key)
{
    struct control control;
    struct settings settings;
    int error = control_begin(file, &control);
    /* Relaxed: the file's lock orders this. */
    if (error != 0 || atomic_exchange_explicit(&segment.header->settings_followed[id], key,
                                               memory_order_relaxed) == key)
        return error;
    settings_parse(&settings, parameters_lookup, keep_error);
    if (id == PARAMETER_STACKS) {
        control.stacks = settings.control.stacks;
    } else {
        control.rule_count = settings.control.rule_count;
        memcpy(control.rules, settings.control.rules, sizeof control.rules);
    }
    return control_commit(file, &control);
}

/*
 * Every process assigns every parameter at every reload, and an idle session does so late. The
 * profile remembers the value that it last followed, so a change is made once, and a reload that
 * changes nothing does not undo `spinshim set`.
 */
static void assign(enum parameter_id id, const char *value)
{
    const int *worker = server_symbol("ParallelWorkerNumber");
    const uint32_t key = value ? (uint32_t)key_of_text(0, value) : 0;
    /* A parallel worker resets each parameter before it copies its leader's. */
    if (!following || id > PARAMETER_STACKS || (worker && *worker >= 0) || !segment.header ||
        !(segment.header->summary.flags & HEADER_SWITCHABLE) ||
        atomic_load_explicit(&segment.header->settings_followed[id], memory_order_relaxed) == key)
        return;
    proposed.variable = parameters[id].variable;
    proposed.value = value;
    const int file = segment_reopen();
    const int error = file < 0 ? errno : write_control(file, id, key);
    proposed.variable = NULL;
    if (file >= 0)
        (void)close(file);
    if (error != 0)
        server_say(parameters[id].name, strerror(error), "the profile keeps the former value");
}

void parameters_define(void)
{
    typedef void definer(const char *name, const char *meaning, const char *more, char **value,
                         const char *initial, int context, int flags, check_hook *, assign_hook *,
                         const char *(*show)(void));
    definer *define = (definer *)server_symbol("DefineCustomStringVariable");
    void *reserve = server_symbol("MarkGUCPrefixReserved");
    for (size_t id = 0; define && id < PARAMETER_COUNT; id++)
        define(parameters[id].name, parameters[id].meaning, NULL, &values[id], "", PGC_SIGHUP, 0,
               parameters[id].check, parameters[id].assign, NULL);
    /* Either warns of a misspelt name. */
    reserve = reserve ? reserve : server_symbol("EmitWarningsOnPlaceholders");
    if (define && reserve)
        ((void (*)(const char *))reserve)("spinshim");
}

void parameters_follow(void)
{
    following = true;
    for (unsigned id = 0; id <= PARAMETER_STACKS; id++)
        assign((enum parameter_id)id, values[id]);
}
