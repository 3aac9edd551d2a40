#include "interpose/hosts/postgres/held.h"

#include <sys/auxv.h>

#include "interpose/platform/symbols.h"
#include "interpose/record/thread.h"

static struct slot private_slot;

struct held held = {.thread = 1, .slot = &private_slot};

void held_lose_slot(void)
{
    held.slot = &private_slot;
    RELAXED_STORE(&private_slot.thread, held.thread + 1);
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
}

static void show(unsigned index)
{
    if (index >= SLOT_HOLDS)
        return;
    held.slot->holds[index].lock = 0;
    if (index >= held.count)
        return;
    held_describe(index);
    held.slot->holds[index].lock = (uintptr_t)held.locks[index].lock;
}

void held_refresh(void)
{
    struct slot *slot = (modes() & MODE_OFF) || !segment.header
                            ? NULL
                            : thread_claim_slot(KIND_LWLOCK, system_now());
    held.thread = thread_id();
    held.slot = slot ? slot : &private_slot;
    RELAXED_STORE(&private_slot.thread, held.thread);
    for (unsigned i = held.count; i-- > 0;) {
        if (!server.is_held(held.locks[i].lock))
            held.locks[i] = held.locks[--held.count];
    }
    for (unsigned i = 0; i < SLOT_HOLDS; i++)
        show(i);
}

void held_remove_at(unsigned index)
{
    held.locks[index] = held.locks[--held.count];
    show(index);
    show(held.count);
}
