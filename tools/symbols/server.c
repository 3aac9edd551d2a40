#include "tools/symbols/server.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"

/* The client's own patience, 90 s for each module, would make a report look hung. */
#define SILENCE_NS (5 * NS_PER_SECOND)
/* After a silence only the cache is read for this long, so one dead server costs one wait. */
#define REST_NS (60 * NS_PER_SECOND)

/* Loaded on demand, as libdw does: it brings curl and thirty other libraries with it. */
static struct {
    void *(*begin)(void);
    void (*set_progressfn)(void *client, int (*progress)(void *client, long done, long total));
    int (*find_debuginfo)(void *client, const unsigned char *id, int size, char **path);
    void (*end)(void *client);
} debuginfod;

static long progress;
static uint64_t give_up_ns;
static uint64_t resting_until_ns;

bool server_is_named(void)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    return urls && urls[strspn(urls, " \t")];
}

static bool load_client(void)
{
    void *library = debuginfod.begin ? NULL : dlopen(DEBUGINFOD_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (library) {
        *(void **)&debuginfod.begin = dlsym(library, "debuginfod_begin");
        *(void **)&debuginfod.set_progressfn = dlsym(library, "debuginfod_set_progressfn");
        *(void **)&debuginfod.find_debuginfo = dlsym(library, "debuginfod_find_debuginfo");
        *(void **)&debuginfod.end = dlsym(library, "debuginfod_end");
    }
    return debuginfod.begin && debuginfod.set_progressfn && debuginfod.find_debuginfo &&
           debuginfod.end;
}

/* Until a download begins, `total` is 0 or less and `done` counts polls rather than bytes. */
static int should_give_up(void *client, long done, long total)
{
    (void)client;
    uint64_t now = monotonic_ns();
    if (total > 0 && done != progress)
        give_up_ns = now + SILENCE_NS;
    progress = done;
    if (now < give_up_ns)
        return 0;
    if (now >= resting_until_ns)
        resting_until_ns = now + REST_NS;
    return 1;
}

/*
 * Newer clients report no progress before a server has answered, so their own limits have to end
 * a silence. The user's settings win, and programs that are started later do not inherit ours.
 */
static int find_with_limits(void *client, const uint8_t *id, size_t size, char **path, bool resting)
{
    const char *const limits[][2] = {{"DEBUGINFOD_TIMEOUT", resting ? "1" : "5"},
                                     {"DEBUGINFOD_RETRY_LIMIT", "0"}};
    bool added[COUNT_OF(limits)];
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        added[i] = !getenv(limits[i][0]) && setenv(limits[i][0], limits[i][1], 1) == 0;
    int file = debuginfod.find_debuginfo(client, id, (int)size, path);
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        if (added[i])
            (void)unsetenv(limits[i][0]);
    }
    if (file < 0)
        (void)should_give_up(client, 0, 0); /* to begin the rest, if that was a silence */
    return file;
}

char *server_fetch(const uint8_t *id, size_t size)
{
    void *client = size > 0 && server_is_named() && load_client() ? debuginfod.begin() : NULL;
    char *path = NULL;
    if (!client)
        return NULL;
    uint64_t now = monotonic_ns();
    give_up_ns = now < resting_until_ns ? now : now + SILENCE_NS;
    debuginfod.set_progressfn(client, should_give_up);
    int file = find_with_limits(client, id, size, &path, now < resting_until_ns);
    debuginfod.end(client);
    if (file >= 0)
        (void)close(file);
    return path;
}
