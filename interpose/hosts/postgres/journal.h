/*
 * The statement with which each session took each of its locks. The server does not keep this, so
 * every session writes a journal in the segment, where those that wait for it can look.
 */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_JOURNAL_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_JOURNAL_H

#include "interpose/hosts/postgres/sessions.h"

/* A session's latest wait. */
struct awaited {
    struct pg_target target;
    uint64_t object;
    uint64_t ended_ns; /* 0 until then */
};

/* `is_new` is false if the session held the lock in that mode already. */
void journal_note(const struct lock_tag *tag, int mode, bool outlasts_transaction, bool is_new);

/* A statement locks its tables before it has a query id. This gives them the id, once it has. */
void journal_settle(void);

/* Copies this session's journal to the transaction that it is preparing. */
void journal_bequeath(const struct proc *prepared);

/* NULL if the process has no journal. Only the process itself may write there. */
struct awaited *journal_awaited(const struct proc *proc);

/* The statement that put an edge's holder in its waiter's way, or 0. */
uint64_t journal_statement(const struct edge *edge, bool *several);

#endif
