#include "interpose/hosts/postgres/version.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>

#include "interpose/hosts/postgres/loader.h"
#include "interpose/platform/symbols.h"

enum {
    ALL_TRANCHES = UINT16_MAX + 1,
    EVENTS_IN_CLASS = 128, /* more than any class has */
    PROC_ARRAY_TRANCHE = 4
};

/* To add a version, add its row and run tests/torture/test_postgres_versions.py on it. */
static const struct version versions[] = {
    {14, 1 << 24, 1 << 29, 0, 36, ALL_TRANCHES, true}, /* the first to export its wait event */
    {15, 1 << 24, 1 << 29, 0, 36, ALL_TRANCHES, true}, /**/
    {16, 1 << 24, 1 << 29, 0, 36, ALL_TRANCHES, true}, /**/
    {17, 1 << 24, 1 << 29, 0, 36, ALL_TRANCHES, true}, /**/
    {18, 1 << 18, 1 << 30, 0, 48, ALL_TRANCHES, true}, /**/
    {19, 1 << 18, 1 << 30, 1 << 30, 0, 100, false}};

struct server server;
const char *const group_event_names[2] = {"ProcArrayGroupUpdate", "XactGroupUpdate"};

/* No symbol gives the version before the server has started, but the answer to -V is a constant. */
int version_of_program(void)
{
    static const char banner[] = "postgres (PostgreSQL) ";
    const ElfW(Phdr) *headers = (const void *)getauxval(AT_PHDR);
    for (size_t i = getauxval(AT_PHNUM); i-- > 0;) { /* constants lie after code */
        if (headers[i].p_type != PT_LOAD || (headers[i].p_flags & (PF_R | PF_W)) != PF_R)
            continue;
        const char *found = memmem((const void *)(object_of_program()->l_addr + headers[i].p_vaddr),
                                   headers[i].p_filesz, banner, sizeof banner - 1);
        if (found)
            return (int)strtol(found + sizeof banner - 1, NULL, 10);
    }
    return 0;
}

static bool symbols_are_missing;

static void *need(const char *name)
{
    void *address = server_symbol(name);
    symbols_are_missing |= !address;
    return address;
}

/* Takes a lock of our own with the server's code, and sees whether it ends up as the row says. */
static bool lwlock_is_as_expected(const struct version *version)
{
    void (*initialize)(void *, int) = (void (*)(void *, int))need("LWLockInitialize");
    bool (*acquire)(void *, int) = (bool (*)(void *, int))need("LWLockConditionalAcquire");
    void (*release)(void *) = (void (*)(void *))need("LWLockRelease");
    struct lwlock locks[8] = {0}; /* a build with LOCK_DEBUG has larger ones */
    if (symbols_are_missing)
        return false;
    initialize(locks, PROC_ARRAY_TRANCHE);
    const uint32_t unheld = RELAXED_LOAD(&locks->state);
    bool expected = locks->tranche == PROC_ARRAY_TRANCHE && !lwlock_has_queue(locks) &&
                    (unheld & version->wake_bit) != version->waking;
    for (int mode = LW_EXCLUSIVE; mode <= LW_SHARED; mode++) {
        if (!acquire(locks, mode))
            return false;
        expected &= RELAXED_LOAD(&locks->state) - unheld ==
                    (mode == LW_SHARED ? 1 : version->exclusive_bit);
        release(locks);
    }
    return expected;
}

uint32_t event_named(uint32_t class, const char *name)
{
    for (uint32_t event = class; event < class + EVENTS_IN_CLASS; event++) {
        const char *known = server.event_name(event);
        if (known && strcasecmp(known, name) == 0)
            return event;
    }
    return 0;
}

const char *version_check(int major)
{
    const struct version *version = NULL;
    for (size_t i = 0; i < sizeof versions / sizeof *versions; i++)
        version = versions[i].major == major ? &versions[i] : version;
    if (!version)
        return "this release of spinshim does not know that version";
    server =
        (struct server){.wait_event = need("my_wait_event_info"),
                        .interrupts_held = need("InterruptHoldoffCount"),
                        .database = need("MyDatabaseId"),
                        .backend_type = need("MyBackendType"),
                        .buffers = need("BufferDescriptors"),
                        .buffer_count = need("NBuffers"),
                        .interlock = need("UsedShmemSegAddr"),
                        .is_shared = (bool (*)(const void *))need("ShmemAddrIsValid"),
                        .is_held = (bool (*)(const void *))need("LWLockHeldByMe"),
                        .query_id = (uint64_t(*)(void))need("pgstat_get_my_query_id"),
                        .user = (void (*)(uint32_t *, int *))need("GetUserIdAndSecContext"),
                        .backend_type_name = (const char *(*)(int))need("GetBackendTypeDesc"),
                        .event_name = (const char *(*)(uint32_t))need("pgstat_get_wait_event")};
    if (!lwlock_is_as_expected(version))
        return symbols_are_missing ? "it lacks symbols that a stock build exports"
                                   : "its LWLocks differ from a stock build's";
    for (unsigned i = 0; i < 2; i++)
        server.group_events[i] = event_named(EVENT_IPC, group_event_names[i]);
    if (!server.group_events[0] || !server.group_events[1])
        return "its wait events differ from a stock build's";
    server.spin_delay_event = event_named(EVENT_TIMEOUT, "SpinDelay");
    server.version = version;
    return NULL;
}
