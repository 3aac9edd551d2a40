/* The words of a context, as the library writes them in PostgreSQL. No number depends on its
 * version. */
#ifndef SPINSHIM_PROFILE_POSTGRES_H
#define SPINSHIM_PROFILE_POSTGRES_H

#include <stddef.h>
#include <stdint.h>

/* CONTEXT_MODE. A heavyweight lock's is PG_MODE_HEAVY plus the server's own number, from 1 to 8. */
enum pg_mode {
    PG_MODE_NONE,
    PG_MODE_EXCLUSIVE,
    PG_MODE_SHARED,
    PG_MODE_UNTIL_FREE,
    PG_MODE_SHARE_EXCLUSIVE,
    PG_MODE_HEAVY = PG_MODE_SHARE_EXCLUSIVE,
    PG_MODE_COUNT = PG_MODE_HEAVY + 9
};

/* NULL for none, and for a number that only a newer release knows. */
static inline const char *pg_mode_name(uint64_t mode)
{
    static const char *const names[PG_MODE_COUNT] = {NULL,
                                                     "exclusive",
                                                     "shared",
                                                     "until free",
                                                     "share-exclusive",
                                                     "AccessShareLock",
                                                     "RowShareLock",
                                                     "RowExclusiveLock",
                                                     "ShareUpdateExclusiveLock",
                                                     "ShareLock",
                                                     "ShareRowExclusiveLock",
                                                     "ExclusiveLock",
                                                     "AccessExclusiveLock"};
    return mode < PG_MODE_COUNT ? names[mode] : NULL;
}

/* CONTEXT_BACKEND_TYPE, in the words of pg_stat_activity; NULL likewise. A new name goes last. */
static inline const char *pg_backend_name(uint64_t type)
{
    static const char *const names[] = {NULL,
                                        "client backend",
                                        "autovacuum launcher",
                                        "autovacuum worker",
                                        "background worker",
                                        "background writer",
                                        "checkpointer",
                                        "startup",
                                        "walreceiver",
                                        "walsender",
                                        "walwriter",
                                        "archiver",
                                        "walsummarizer",
                                        "slotsync worker",
                                        "io worker",
                                        "standalone backend"};
    return type < sizeof names / sizeof *names ? names[type] : NULL;
}

/* A session's state. The first six are the server's own numbers up to version 17. */
enum pg_state {
    PG_STATE_UNKNOWN,
    PG_STATE_DISABLED = 6,
    PG_STATE_PREPARED
};

static inline const char *pg_state_name(uint64_t state)
{
    static const char *const names[] = {NULL,
                                        "idle",
                                        "active",
                                        "idle in transaction",
                                        "fastpath function call",
                                        "idle in transaction (aborted)",
                                        "disabled",
                                        "prepared"};
    return state < sizeof names / sizeof *names ? names[state] : NULL;
}

/* CONTEXT_INSTANCE of a heavyweight wait: what the word that stands for the lock's address is. */
enum pg_object {
    PG_OBJECT_NONE,
    PG_OBJECT_KEY,      /* an advisory lock's bigint */
    PG_OBJECT_KEY_PAIR, /* or its two integers */
    PG_OBJECT_ROW       /* a block's number, above 16 bits for the tuple's */
};

/* CONTEXT_RELATION. `relation` is a relfilenode, but for kind pg_lock it is an OID of pg_class. */
static inline uint64_t pg_relation_word(uint32_t database, uint32_t relation)
{
    return (uint64_t)database << 32 | relation;
}

/* CONTEXT_BLOCK. Its low half is cleared while the block is not known to be hot. */
static inline uint64_t pg_block_word(uint32_t fork, uint32_t block)
{
    return (uint64_t)(fork + 1) << 32 | (uint32_t)(block + 1);
}

#endif
