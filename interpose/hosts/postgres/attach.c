/* Each group of hooks works alone, and is used only if all of it went in. The notes say which. */
#include "backends/words.h"
#include "interpose/hosts/postgres/hooks.h"
#include "interpose/hosts/postgres/postgres.h"
#include "interpose/hosts/postgres/sessions.h"
#include "interpose/platform/imports.h"
#include "interpose/platform/patch/memo.h"
#include "profile/writer.h"

enum {
    FIRST_NAMED_VERSION = 14,
    FIRST_HEAVY = 2,
    FIRST_LWLOCK = FIRST_HEAVY + HEAVY_PATCH_COUNT,
    ALL_PATCHES = FIRST_LWLOCK + LWLOCK_PATCH_COUNT
};

_Static_assert((int)ALL_PATCHES <= PATCHES_MAX, "the patcher has room for them");

#define REASON_MAX sizeof((struct note *)NULL)->reason

static void note_all(const char *reason)
{
    note_hook(s_lock_patch.name, NOTE_NOT_DUE, reason);
    note_hook(spin_delay_patch.name, NOTE_NOT_DUE, reason);
}

static bool is_postgres(const struct link_map *program)
{
    if (symbol_in(program, s_lock_patch.name).type != STT_FUNC) {
        note_all("the program exports no s_lock, so it is not PostgreSQL");
        return false;
    }
    if (symbol_in(program, spin_delay_patch.name).type != STT_FUNC ||
        symbol_in(program, "finish_spin_delay").type != STT_FUNC) {
        note_all("this s_lock is not PostgreSQL's: perform_spin_delay and finish_spin_delay are "
                 "not beside it");
        return false;
    }
    return true;
}

/* Whether the hooks beyond those for spinlocks may go in. */
static bool check_version(const struct link_map *program)
{
    const int major = version_of_program();
    char reason[REASON_MAX] = "";
    if (major != 0)
        text_append(reason, sizeof reason, "PostgreSQL %d", major);
    if (major < FIRST_NAMED_VERSION && !symbol_in(program, "my_wait_event_info").address) {
        if (major != 0)
            note_hook("postgres", NOTE_ON, reason);
        note_hook("lwlock", NOTE_NOT_DUE,
                  "LWLock sleeps are named from PostgreSQL 14 on; here they count as sem waits");
        return false;
    }
    const char *obstacle = version_check(major);
    if (obstacle)
        text_append(reason, sizeof reason, "%s: %s", major != 0 ? "" : "No version", obstacle);
    note_hook("postgres", obstacle ? NOTE_FAILED : NOTE_ON, reason);
    if (obstacle)
        note_hook("lwlock", NOTE_FAILED, "only spinlocks are hooked in a server that is not known");
    return !obstacle;
}

/* `caller` is a function that calls the first of the patched ones in an ordinary build. */
static bool note_group(const char *name, struct patch *const *patches, size_t count,
                       const char *caller)
{
    char reason[REASON_MAX] = "";
    const struct symbol witness = symbol_in(object_of_program(), caller);
    for (size_t i = 0; i < count && !reason[0]; i++) {
        if (patches[i]->obstacle)
            text_append(reason, sizeof reason, "%s: %s", patches[i]->name, patches[i]->obstacle);
    }
    if (!reason[0] && !function_calls(&witness, &patches[0]->target))
        text_append(reason, sizeof reason,
                    "this build has inlined or cloned %s, so its calls cannot be seen",
                    patches[0]->name);
    note_hook(name, reason[0] ? NOTE_FAILED : NOTE_ON, reason);
    return !reason[0];
}

void postgres_start(void)
{
    const struct link_map *program = object_of_program();
    if (!is_postgres(program))
        return;
    struct patch *patches[ALL_PATCHES] = {&s_lock_patch, &spin_delay_patch};
    size_t count = 2;
    if (check_version(program)) {
        count = server.version->content_lock != 0 ? FIRST_LWLOCK + PATCH_LOCK_BUFFER : ALL_PATCHES;
        for (size_t i = FIRST_HEAVY; i < count; i++)
            patches[i] = i < FIRST_LWLOCK ? &heavy_patches[i - FIRST_HEAVY]
                                          : &lwlock_patches[i - FIRST_LWLOCK];
    }
    for (size_t i = 0; i < count; i++)
        patches[i]->target = symbol_in(program, patches[i]->name);
    /* Sessions that each load the library each patch themselves. */
    const bool is_one_of_many = segment.header && segment.server != 0;
    patch_functions(patches, count,
                    is_one_of_many ? common_memory("patches", count * sizeof(struct memo)) : NULL);
    for (unsigned i = 0; i < 2; i++)
        note_hook(patches[i]->name, patches[i]->obstacle ? NOTE_FAILED : NOTE_ON,
                  patches[i]->obstacle);
    if (!server.version)
        return;

    context_start();
    sleep_start();
    /* Not by exporting sem_wait, which has no effect when the server opens the library itself. */
    const char *obstacle = import_redirect("sem_wait", (void (*)(void))sleep_hook);
    note_hook("lwlock", obstacle ? NOTE_FAILED : NOTE_ON, obstacle);
    (void)note_group("pg_lock", patches + FIRST_HEAVY, PATCH_LOCK_ACQUIRE, "ProcSleep");
    const char *difference = sessions_start();
    if (difference)
        note_hook("blockers", NOTE_FAILED, difference);
    heavy_lock_start(!difference &&
                     note_group("blockers", patches + FIRST_HEAVY + PATCH_LOCK_ACQUIRE,
                                HEAVY_PATCH_COUNT - PATCH_LOCK_ACQUIRE, "LockRelationOid"));
    if (!obstacle &&
        note_group("lwlock holders", patches + FIRST_LWLOCK, count - FIRST_LWLOCK, "ProcArrayAdd"))
        lwlock_start();
}
