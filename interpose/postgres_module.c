/*
 * The library as a module that PostgreSQL opens: shared_preload_libraries,
 * session_preload_libraries and LOAD. It needs none of the server's headers.
 */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "backends/words.h"
#include "interpose/hosts/postgres/loader.h"
#include "interpose/platform/state.h"
#include "interpose/platform/symbols.h"
#include "interpose/start.h"

/* What PostgreSQL's loader asks for. */
const void *Pg_magic_func(void);
void _PG_init(void); /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */

/* Pg_magic_struct. Up to 17 it ends within `abi`, and its length says so. */
struct magic {
    int length;
    char abi[52];
    const char *name;
    const char *version;
};

/* The first is much the quicker to open, but a trimmed image may be without it. */
static void *open_stock_module(void)
{
    static const char *const names[] = {"utf8_and_iso8859_1", "plpgsql"};
    const char *folder = server_symbol("pkglib_path");
    void *module = NULL;
    for (size_t i = 0; folder && !module && i < sizeof names / sizeof *names; i++) {
        char path[PATH_MAX] = "";
        text_append(path, sizeof path, "%s/%s.so", folder, names[i]);
        module = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    }
    return module;
}

/*
 * The server refuses a module whose magic block differs from its own, and a refusal stops it from
 * starting. This library fits any build, because it checks each layout before it relies on it. So
 * it shows the block of a module that every installation has and that does nothing when opened.
 */
EXPORT const void *Pg_magic_func(void)
{
    static struct magic ours;
    void *module = ours.length == 0 ? open_stock_module() : NULL;
    const struct magic *(*function)(void) =
        module ? (const struct magic *(*)(void))dlsym(module, "Pg_magic_func") : NULL;
    if (!function)
        return &ours;
    const struct magic *theirs = function();
    if ((size_t)theirs->length > sizeof ours)
        return theirs;
    memcpy(&ours, theirs, (size_t)theirs->length);
    ours.name = "spinshim";
    ours.version = SPINSHIM_VERSION;
    (void)dlclose(module);
    return &ours;
}

static void load(void)
{
    const pid_t *postmaster = server_symbol("PostmasterPid");
    const bool is_child = postmaster && *postmaster > 0 && *postmaster != getpid();
    parameters_define();
    /* A child of the postmaster runs in the data directory. */
    library_start(&(struct launch){.lookup = parameters_lookup,
                                   .say = server_say,
                                   .program = "postgres",
                                   .plugin = true,
                                   .server = is_child ? *postmaster : 0,
                                   .server_lock = "postmaster.pid"});
    parameters_follow();
}

EXPORT void _PG_init(void)
{
    static bool called;
    if (called || !postgres_is_loading())
        return;
    called = true;
    const int saved = errno;
    const struct link_map *first = object_of_first_copy();
    const uintptr_t its_init = symbol_in(first, "_PG_init").address;
    if (first == object_of_library())
        load();
    else if (its_init != 0)
        ((void (*)(void))its_init)();
    errno = saved;
}
