/*
 * A plugin that is loaded with RTLD_DEEPBIND, or into a namespace of its own, calls glibc without
 * passing the hooks. The profile says so. dlopen() searches by who called it, so the hooks jump on.
 */
#include <dlfcn.h>
#include <string.h>

#include "backends/words.h"
#include "interpose/hosts/libc/libc.h"
#include "interpose/hosts/pthread/store_unlock.h"
#include "interpose/platform/forward.h"
#include "interpose/platform/glibc.h"
#include "interpose/platform/unloading.h"
#include "interpose/record/callers.h"
#include "interpose/record/known_sites.h"
#include "profile/writer.h"

#if CAN_FORWARD

FOR_ASSEMBLY uintptr_t before_dlopen(const char *path, int flags);
FOR_ASSEMBLY uintptr_t before_dlmopen(Lmid_t namespace, const char *path, int flags);

__asm__(FORWARDER(dlopen, before_dlopen) FORWARDER(dlmopen, before_dlmopen));

/* Another library's constructor may load a plugin before there is a profile to say so in. */
static struct {
    const char *name;
    char plugin[48];
    bool more;
} bypasses[] = {{.name = "RTLD_DEEPBIND"}, {.name = "dlmopen"}};

static atomic_flag busy = ATOMIC_FLAG_INIT;
static bool mutexes_are_timed;

bool plugins_bypass_hooks(void)
{
    return bypasses[0].plugin[0] || bypasses[1].plugin[0];
}

static void report(void)
{
    for (size_t i = 0; i < sizeof bypasses / sizeof *bypasses; i++) {
        char reason[sizeof((struct note *)NULL)->reason] = "";
        if (!bypasses[i].plugin[0])
            continue;
        text_append(reason, sizeof reason, "%s%s the hooks, so %s", bypasses[i].plugin,
                    bypasses[i].more ? " and others bypass" : " bypasses",
                    i == 0 && mutexes_are_timed ? "only waits for mutexes are timed there"
                                                : "no wait is timed there");
        note_hook(bypasses[i].name, NOTE_FAILED, reason);
    }
}

void plugins_start(bool libc_hooked)
{
    mutexes_are_timed = libc_hooked;
    report();
}

static void note_bypass(size_t way, const char *path, int flags)
{
    if (!path || (flags & RTLD_NOLOAD))
        return;
    if (RELAXED_LOAD(&unlock_way) == UNLOCK_STORES) {
        RELAXED_STORE(&unlock_way, UNLOCK_HAS_STORED);
        note_hook("unlock=store", NOTE_FAILED, "it ended when a plugin bypassed the hooks");
    }
    /* Acquire and release: the flag guards `bypasses`. Whoever finds it set does without. */
    if (atomic_flag_test_and_set_explicit(&busy, memory_order_acquire))
        return;
    char *plugin = bypasses[way].plugin;
    if (!plugin[0])
        text_copy(plugin, sizeof bypasses->plugin, base_name(path));
    bypasses[way].more |= strncmp(plugin, base_name(path), sizeof bypasses->plugin - 1) != 0;
    if (!(modes() & MODE_OFF))
        report();
    atomic_flag_clear_explicit(&busy, memory_order_release);
}

uintptr_t before_dlopen(const char *path, int flags)
{
    glibc_complete(); /* an earlier constructor may be loading the first user of libpthread */
    if (flags & RTLD_DEEPBIND)
        note_bypass(0, path, flags);
    return (uintptr_t)next()->dlopen;
}

uintptr_t before_dlmopen(Lmid_t namespace, const char *path, int flags)
{
    if (namespace != LM_ID_BASE || (flags & RTLD_DEEPBIND))
        note_bypass(namespace != LM_ID_BASE, path, flags);
    return (uintptr_t)next()->dlmopen;
}

#else

/* There is no telling. */
bool plugins_bypass_hooks(void)
{
    return true;
}

void plugins_start(bool libc_hooked)
{
    (void)libc_hooked;
}

#endif

EXPORT int dlclose(void *handle)
{
    const int result = unloading_run(next()->dlclose, handle);
    callers_forget();
    known_sites_forget();
    return result;
}
