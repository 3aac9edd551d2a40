/*
 * Blames a heavyweight wait on the root of its chain. The root can change while the process sleeps,
 * so the process wakes now and then to look, and charges the time since its last look.
 */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_BLOCKERS_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_BLOCKERS_H

#include "interpose/hosts/postgres/journal.h"

/* What a request for a lock is for. A transaction's lock does not say which row it stands for. */
struct awaited awaited_from(const struct lock_tag *tag, int mode);

/* `query` is the waiter's own. These two may make system calls, and the rest do not. */
void blocking_begin(const struct awaited *awaited, uint64_t query, uint64_t now);
void blocking_look(const struct chain *chain, uint64_t now);

/* Charges the time up to now. Returns the pid of the root with most of this wait, or 0. */
uint32_t blocking_charge(uint64_t now);
void blocking_end(void);

/* Takes each member in turn, from this process on. `own_wait` is what this one asked for. */
void deadlock_add_member(int32_t pid, const struct awaited *own_wait);

#endif
