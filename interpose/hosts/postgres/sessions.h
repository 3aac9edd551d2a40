/*
 * The server's own records of its sessions and of the locks that they hold and want. They are read
 * without a lock, since a jammed server would withhold it. So every pointer is checked to lie in
 * shared memory and every walk has a bound, and the worst outcome is no answer.
 */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_SESSIONS_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_SESSIONS_H

#include "interpose/hosts/postgres/version.h"
#include "profile/blocking.h"

enum lock_type {
    LOCK_RELATION,
    LOCK_EXTEND,
    LOCK_PAGE = 3,
    LOCK_TUPLE,
    LOCK_TRANSACTION,
    LOCK_VIRTUAL_TRANSACTION,
    LOCK_OBJECT = 8,
    LOCK_ADVISORY = 10
};

enum {
    MODE_ROW_SHARE = 2,
    MODE_ROW_EXCLUSIVE,
    MODE_SHARE = 5,
    MODE_STRONGEST = 8
};

/* LOCKTAG. The names fit the types that lock a relation or a part of one. */
struct lock_tag {
    uint32_t database;
    uint32_t relation;
    uint32_t block;
    uint16_t tuple;
    uint8_t type;
    uint8_t method;
};

/* The start of LOCALLOCK. */
struct local_lock {
    struct lock_tag tag;
    int32_t mode;
    uint32_t hash;
    uintptr_t lock;
    uintptr_t proc_lock;
};

/* PgBackendStatus, a row of pg_stat_activity. Its times are in microseconds since the year 2000. */
struct status {
    int32_t changes;
    int32_t pid;
    int32_t backend_type;
    int64_t process_start;
    int64_t transaction_start;
    int64_t statement_start;
    int64_t state_start;
    uint32_t database;
    uint32_t user;
    char client[176];
    uint32_t state;
    uintptr_t application;
    char progress[176];
    uint64_t query;
};

/* PGPROC. A prepared transaction has one too. */
struct proc;

extern HIDDEN struct own_session {
    const struct proc *const *proc;
    const volatile struct status *const *status;
    const char *const *statement;
} own;

/* One session's wait for another. */
struct edge {
    const struct proc *waiter;
    const struct proc *holder; /* it may only be ahead in the queue */
    const struct proc *leader; /* the holder, unless that is a parallel worker */
    struct lock_tag tag;
    uint32_t modes;  /* a bit for each that it holds and that conflicts */
    uint32_t queued; /* how many wait for this lock */
};

struct chain {
    struct edge first;
    struct edge last; /* its leader is the root */
    unsigned depth;
    bool is_cycle;
};

/* These return NULL, or why the sessions must be left alone. The second needs a wait to look at. */
const char *sessions_start(void);
const char *sessions_check(const struct local_lock *awaited);

/* From this process to a session that does not wait. False if this one no longer waits either. */
bool chain_find(struct chain *chain);

/* False if the process does not wait for a lock. */
bool proc_awaits(const struct proc *proc, struct lock_tag *tag, int *mode);

/* With a pid of 0, the one whose virtual transaction ids begin with `number`. NULL if none. */
const struct proc *proc_find(int32_t pid, int32_t number);
int32_t proc_pid(const struct proc *proc);

/* The same in every process, and after the server has restarted from a crash. */
uint64_t proc_place(const struct proc *proc);

/* NULL if the process has none. */
const volatile struct status *proc_status(const struct proc *proc);

/* Sets all that `key` says of a root, but for its query. Returns its time in that state. */
uint64_t proc_describe(const struct proc *proc, struct blocking_key *key);

/* An open relation's database and OID; for an index, its table's. 0 if they cannot be told. */
struct pg_target table_of(const void *relation, bool is_index);

#endif
