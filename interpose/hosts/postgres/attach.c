#include "interpose/hosts/postgres/hooks.h"
#include "interpose/hosts/postgres/postgres.h"
#include "profile/writer.h"

static void note_all(const char *reason)
{
    note_hook(s_lock_patch.name, NOTE_NOT_DUE, reason);
    note_hook(spin_delay_patch.name, NOTE_NOT_DUE, reason);
}

void postgres_start(void)
{
    const struct link_map *program = object_of_program();
    struct patch *patches[] = {&s_lock_patch, &spin_delay_patch};
    s_lock_patch.target = symbol_in(program, s_lock_patch.name);
    spin_delay_patch.target = symbol_in(program, spin_delay_patch.name);
    if (s_lock_patch.target.type != STT_FUNC) {
        note_all("the program exports no s_lock, so it is not PostgreSQL");
        return;
    }
    if (spin_delay_patch.target.type != STT_FUNC ||
        symbol_in(program, "finish_spin_delay").type != STT_FUNC) {
        note_all("this s_lock is not PostgreSQL's: perform_spin_delay and finish_spin_delay are "
                 "not beside it");
        return;
    }
    patch_functions(patches, 2);
    for (unsigned i = 0; i < 2; i++)
        note_hook(patches[i]->name, patches[i]->obstacle ? NOTE_FAILED : NOTE_ON,
                  patches[i]->obstacle);
    lwlock_start(program);
}
