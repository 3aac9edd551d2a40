/* Which backend a wait uses. Only contended waits ask, so switching costs the fast path nothing. */
#ifndef SPINSHIM_INTERPOSE_RECORD_CHOICE_H
#define SPINSHIM_INTERPOSE_RECORD_CHOICE_H

#include "backends/waiter.h"
#include "interpose/record/origin.h"
#include "interpose/record/prepare.h"
#include "interpose/record/settings.h"

/* Keeps `settings`. */
void choice_start(const struct settings *settings);

/* Starts or stops stacks and blame in this process, if the command has asked for that. */
void choice_follow_stacks(void);

/* Call it before the wait's clock starts: it may search a symbol table. */
struct backend_spec choice_for(const struct origin *origin);

#endif
