/* The outputs of `spinshim why`. With `all`, they show every thread and whole stacks. */
#ifndef SPINSHIM_TOOLS_WHY_WHY_H
#define SPINSHIM_TOOLS_WHY_WHY_H

#include <stdio.h>

#include "tools/why/hang.h"

void why_write_text(FILE *out, const struct hang *hang, bool all);
void why_write_json(FILE *out, const struct hang *hang, bool all);

/* Where a stack leaves glibc and the lock wrappers; 0 if it never does. */
static inline size_t first_own_frame(const struct hang_thread *thread)
{
    size_t at = 0;
    while (at < thread->depth && thread->stack[at].wrapper)
        at++;
    return at < thread->depth ? at : 0;
}

#endif
