/*
 * Heavyweight locks. ProcSleep knows which lock is wanted, and sleeps in WaitLatch, several times
 * if it is woken to look for a deadlock. Between two sleeps it may leave by longjmp or end the
 * process. So the wait is parked after each sleep, and the last one parked is the whole wait.
 */
#include <string.h>

#include "interpose/hosts/postgres/context.h"
#include "interpose/hosts/postgres/hooks.h"
#include "interpose/platform/state.h"
#include "interpose/record/wait.h"

/* LOCALLOCKTAG, with which a LOCALLOCK begins. */
struct lock_tag {
    uint32_t database; /* these three, for the types that lock a relation or a part of one */
    uint32_t relation;
    uint32_t block;
    uint16_t tuple;
    uint8_t type;
    uint8_t method;
    int32_t mode;
};

/* The lock manager's own functions. The site is the code that called the outermost of them. */
static const char *const wrapper_names[] = {"LockAcquireExtended",
                                            "LockAcquire",
                                            "LockRelationOid",
                                            "LockRelationId",
                                            "LockRelation",
                                            "LockRelationForExtension",
                                            "LockPage",
                                            "LockTuple",
                                            "XactLockTableWait",
                                            "VirtualXactLock",
                                            "SpeculativeInsertionWait",
                                            "LockDatabaseObject",
                                            "LockSharedObject"};

enum {
    WRAPPER_COUNT = sizeof wrapper_names / sizeof *wrapper_names
};

static struct symbol wrappers[WRAPPER_COUNT];

static struct {
    struct lock_tag tag;
    const void *caller; /* NULL outside ProcSleep, unless an error left it */
    uint64_t sleeps;
    struct wait wait;
} awaited;

void heavy_lock_start(void)
{
    for (unsigned i = 0; i < WRAPPER_COUNT; i++)
        wrappers[i] = symbol_in(object_of_program(), wrapper_names[i]);
}

/* It has one to three arguments, by version. Up to 17 it begins with an LWLock held. */
static int proc_sleep_hook(const struct lock_tag *tag, uintptr_t second, uintptr_t third,
                           uintptr_t unused, const void *caller)
{
    typedef int function(const struct lock_tag *, uintptr_t, uintptr_t);
    (void)unused;
    awaited.tag = *tag;
    awaited.caller = caller;
    awaited.sleeps = 0;
    const int status = ((function *)proc_sleep_patch.original)(tag, second, third);
    awaited.caller = NULL;
    return status;
}

static void describe_tag(const char *type, uint64_t context[CONTEXT_COUNT])
{
    const struct lock_tag *tag = &awaited.tag;
    const bool has_block = strcmp(type, "page") == 0 || strcmp(type, "tuple") == 0;
    if (tag->mode > 0 && tag->mode < PG_MODE_COUNT - PG_MODE_HEAVY)
        context[CONTEXT_MODE] = (uint64_t)PG_MODE_HEAVY + (uint64_t)tag->mode;
    if (has_block || strcmp(type, "relation") == 0 || strcmp(type, "extend") == 0)
        context[CONTEXT_RELATION] = pg_relation_word(tag->database, tag->relation);
    if (has_block)
        context_add_block(context, 0, tag->block);
}

static void begin(uint32_t event, const void *caller)
{
    uint64_t context[CONTEXT_COUNT];
    /* The event names the lock's type too, which checks the tag's layout. */
    const bool is_known = awaited.caller && event == (EVENT_LOCK | awaited.tag.type);
    const struct origin origin = {
        .kind = KIND_PG_LOCK,
        .caller = is_known ? caller_beyond(awaited.caller, wrappers, WRAPPER_COUNT) : caller,
        .event = event,
        .lock_name = server.event_name(event),
        .context = context_of_session(context)};
    if (is_known)
        describe_tag(origin.lock_name, context);
    awaited.sleeps = 0;
    wait_begin(&awaited.wait, &origin);
}

static int wait_latch_hook(void *latch, int reasons, long timeout, uint32_t event,
                           const void *caller)
{
    typedef int function(void *, int, long, uint32_t);
    function *original = (function *)wait_latch_patch.original;
    if (event_class(event) != EVENT_LOCK || (modes() & MODE_OFF) || !segment.header)
        return original(latch, reasons, timeout, event);
    if (!awaited.caller || awaited.sleeps == 0 || awaited.wait.thread == 0 ||
        !wait_resume(&awaited.wait))
        begin(event, caller);
    const int result = original(latch, reasons, timeout, event);
    wait_park(&awaited.wait, system_now(), UNSEEN, ++awaited.sleeps);
    return result;
}

struct patch proc_sleep_patch = {.name = "ProcSleep", .hook = (void (*)(void))proc_sleep_hook};
struct patch wait_latch_patch = {.name = "WaitLatch", .hook = (void (*)(void))wait_latch_hook};
