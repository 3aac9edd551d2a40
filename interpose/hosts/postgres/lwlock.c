/* An LWLock sleeps on its process's semaphore, after naming itself in a wait event. */
#include "interpose/hosts/postgres/hooks.h"
#include "interpose/hosts/postgres/postgres.h"
#include "interpose/record/stacks/unwind.h"
#include "profile/writer.h"

#define EVENT_CLASS_BITS UINT32_C(0xff000000)
#define EVENT_CLASS_LWLOCK UINT32_C(0x01000000)

/* The functions between the semaphore and the code that wants the lock. The first is the inmost. */
static const char *const passage_names[] = {"PGSemaphoreLock", "LWLockAcquire",
                                            "LWLockAcquireOrWait", "LWLockWaitForVar"};

enum {
    PASSAGE_COUNT = sizeof passage_names / sizeof *passage_names,
    FRAMES_TO_CALLER = 3
};

static struct symbol passages[PASSAGE_COUNT];
static uint32_t *const volatile *wait_event;
static const char *(*name_event)(uint32_t);

void lwlock_start(const struct link_map *program)
{
    struct symbol pointer = symbol_in(program, "my_wait_event_info");
    struct symbol namer = symbol_in(program, "pgstat_get_wait_event");
    if (pointer.type != STT_OBJECT || pointer.size != sizeof(void *) || namer.type != STT_FUNC) {
        note_hook("lwlock", NOTE_NOT_DUE,
                  "LWLock sleeps are named from PostgreSQL 14 on; here they count as sem waits");
        return;
    }
    for (unsigned i = 0; i < PASSAGE_COUNT; i++)
        passages[i] = symbol_in(program, passage_names[i]);
    name_event = (const char *(*)(uint32_t))namer.address;
    wait_event = (void *)pointer.address;
    note_hook("lwlock", NOTE_ON, NULL);
}

static bool is_passage(uintptr_t return_address)
{
    for (unsigned i = 0; i < PASSAGE_COUNT; i++) {
        if (symbol_covers(&passages[i], return_address - 1))
            return true;
    }
    return false;
}

void postgres_name_sleep(struct origin *origin)
{
    /* An extension's own threads must not take on the process's wait event. */
    if (!wait_event || !is_passage((uintptr_t)origin->caller))
        return;
    origin->event = *(volatile uint32_t *)*wait_event;
    origin->lock_name = origin->event ? name_event(origin->event) : NULL;
    origin->lock = NULL; /* the semaphore is the sleeper's, not the lock's */
    if ((origin->event & EVENT_CLASS_BITS) == EVENT_CLASS_LWLOCK)
        origin->kind = KIND_LWLOCK;

    /* A few frames cost far less than the sleep that follows. */
    uintptr_t addresses[FRAMES_TO_CALLER];
    struct frames frames = {.addresses = addresses, .capacity = FRAMES_TO_CALLER};
    unwind_with_libgcc(&frames);
    for (unsigned i = 0; i < frames.depth && is_passage((uintptr_t)origin->caller); i++)
        origin->caller = (const void *)addresses[i];
}
