/* Who made PostgreSQL's sessions wait for heavyweight locks, as the segment holds it. */
#ifndef SPINSHIM_PROFILE_BLOCKING_H
#define SPINSHIM_PROFILE_BLOCKING_H

#include "profile/entries.h"
#include "profile/postgres.h"

enum {
    PG_GID_MAX = 200,
    /* Waiters that are further from their root count as being this far. */
    BLOCKING_DEPTH_MAX = 3
};

/* What a session waits for. */
struct pg_target {
    uint32_t database;
    uint32_t relation;
    uint8_t mode; /* enum pg_mode */
    uint8_t form; /* enum pg_object */
    char type[30];
};

/* All that tells one entry from another. It has no padding, so it is compared as bytes. */
struct blocking_key {
    uint64_t deadlock_ns; /* unless it is 0, the entry is a member of the deadlock found then */
    uint64_t query;       /* with which the root took the lock */
    int32_t pid;          /* of the root; 0 for a prepared transaction */
    uint32_t database;
    uint32_t user;
    uint8_t backend_type;
    uint8_t state;      /* enum pg_state */
    uint8_t deadlocked; /* the chain was a cycle, and this is the session that closed it */
    uint8_t depth;
    struct pg_target target;
    char name[PG_GID_MAX]; /* the application's, or the prepared transaction's */
};

enum blocking_flag {
    BLOCKING_SEVERAL_STATEMENTS = 1, /* of the root's locked that table */
    BLOCKING_REPEATS = 2,            /* some session may have waited more than once */
    BLOCKING_MANY_WAITERS = 4,       /* these three say that a field stands for only the first */
    BLOCKING_MANY_QUERIES = 8,
    BLOCKING_MANY_OBJECTS = 16
};

/*
 * The waiting that one root caused in one state, for one kind of waiter. Waiters add to it as they
 * wait. A deadlock's member has only a waiter, a target and one wait. All is relaxed.
 */
struct blocking_entry {
    struct arena_entry entry;
    struct blocking_key key;
    uint64_t object;
    int32_t waiter_pid;
    uint32_t member;          /* its place in a deadlock, from 0 */
    _Atomic uint32_t members; /* in the first of them: how many there are */
    _Atomic uint32_t flags;
    _Atomic uint64_t waiter_query;
    _Atomic uint64_t last_query;
    _Atomic uint64_t state_ns;
    _Atomic uint64_t last_ns; /* when a waiter last added to it */
    _Atomic uint64_t waiting;
    _Atomic uint64_t waits;
    _Atomic uint64_t ns;
};

/* An entry as a reader holds it. Its texts are terminated, and the fields of many waiters are 0. */
struct blocking_copy {
    ref_t entry; /* the same in every copy, and they are in this order */
    struct blocking_key key;
    uint64_t object;
    uint8_t form; /* of the object; PG_OBJECT_NONE unless there was just one */
    bool several;
    bool repeats;
    int32_t waiter_pid;
    uint32_t member;
    uint32_t members;
    uint64_t waiter_query;
    uint64_t last_query;
    uint64_t state_ns;
    uint64_t last_ns;
    uint64_t waiting;
    uint64_t waits;
    uint64_t ns;
};

#endif
