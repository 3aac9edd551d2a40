#include "interpose/hosts/postgres/held.h"

#include <sys/auxv.h>

#include "interpose/platform/symbols.h"
#include "interpose/record/thread.h"

static struct slot private_slot;

struct held held = {.thread = 1, .slot = &private_slot};

static void lose_slot(void)
{
    held.slot = &private_slot;
    RELAXED_STORE(&private_slot.thread, held.thread + 1);
}

void held_start(void)
{
    const ElfW(Phdr) *headers = (const void *)getauxval(AT_PHDR);
    (void)pthread_atfork(NULL, NULL, lose_slot);
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++) {
        if (headers[i].p_type == PT_LOAD && (headers[i].p_flags & PF_X)) {
            held.text = object_of_program()->l_addr + headers[i].p_vaddr;
            held.text_size = headers[i].p_memsz;
        }
    }
    held.text_place = place_of(held.text);
}

void held_refresh(void)
{
    struct slot *slot = modes() & MODE_OFF ? NULL : thread_claim_slot(KIND_LWLOCK, system_now());
    held.thread = thread_id();
    held.slot = slot ? slot : &private_slot;
    RELAXED_STORE(&private_slot.thread, held.thread);
    if (*server.interrupts_held == 0)
        held.count = 0;
    for (unsigned i = 0; i < SLOT_HOLDS; i++) {
        if (i < held.count)
            held_show(i, &held.locks[i]);
        else
            held.slot->holds[i].lock = 0;
    }
}

void held_remove_at(unsigned index)
{
    const unsigned last = --held.count;
    held.locks[index] = held.locks[last];
    if (index < SLOT_HOLDS)
        held_show(index, &held.locks[index]);
    if (last < SLOT_HOLDS)
        held.slot->holds[last].lock = 0;
}
