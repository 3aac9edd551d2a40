#include "interpose/hosts/postgres/held.h"

#include <sys/auxv.h>

#include "interpose/platform/symbols.h"
#include "interpose/record/thread.h"

#define BOTTOM (&held.stack[1])

static struct slot private_slot;
static struct slot_hold unshown;

struct held held = {.top = BOTTOM};

void held_lose_slot(void)
{
    held.limit = NULL;
}

void held_start(void)
{
    const ElfW(Phdr) *headers = (const void *)getauxval(AT_PHDR);
    (void)pthread_atfork(NULL, NULL, held_lose_slot);
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++) {
        if (headers[i].p_type == PT_LOAD && (headers[i].p_flags & PF_X)) {
            held.text = object_of_program()->l_addr + headers[i].p_vaddr;
            held.text_size = headers[i].p_memsz;
        }
    }
    held.text_place = place_of(held.text);
    for (unsigned i = 0; i <= HELD_MAX; i++)
        BOTTOM[i] = (struct hold){.shown = &unshown, .below = i};
}

static place_t place_of_caller(const struct request *request)
{
    const uintptr_t offset = (uintptr_t)request->caller - held.text;
    return offset < held.text_size ? held.text_place + offset
                                   : place_of((uintptr_t)request->caller);
}

/* Writes the whole of a hold to the slot, after either has moved. */
static void show(struct hold *hold)
{
    if (hold->shown == &unshown)
        return;
    hold->shown->lock = 0;
    hold->shown->kind = KIND_LWLOCK;
    if (hold >= held.top)
        return;
    held_describe(hold, hold->request, place_of_caller(&hold->request));
    hold->shown->query = server.query_id();
    hold->shown->lock = (uintptr_t)hold->request.lock;
}

static void refresh(void)
{
    const bool records = !(modes() & MODE_OFF) && segment.header;
    struct slot *slot = records ? thread_claim_slot(KIND_LWLOCK, system_now()) : NULL;
    held.thread = thread_id();
    held.slot = slot ? slot : &private_slot;
    held.limit = BOTTOM + SLOT_HOLDS;
    RELAXED_STORE(&private_slot.thread, held.thread);
    for (unsigned i = 0; i < SLOT_HOLDS; i++) {
        BOTTOM[i].shown = &held.slot->holds[i];
        show(&BOTTOM[i]);
    }
    for (struct hold *hold = held.top; hold-- > BOTTOM;) {
        if (!server.is_held(hold->request.lock))
            held_remove(hold);
    }
}

void held_want(struct request request)
{
    if (!held.limit || !held_is_sound() || held.top->below == HELD_MAX)
        refresh();
    if (held.top->below == HELD_MAX) /* the server refuses one more, unless it is not a stock one */
        held_remove_last();
    held_describe(held.top, request, place_of_caller(&request));
}

struct hold *held_find(const void *lock)
{
    struct hold *hold = held.top - 1;
    while (hold >= BOTTOM && hold->request.lock != lock)
        hold--;
    return hold >= BOTTOM ? hold : NULL;
}

void held_remove(struct hold *hold)
{
    hold->request = held.top[-1].request;
    held_remove_last();
    show(hold);
}
