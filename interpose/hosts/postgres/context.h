/* On whose behalf a server process waits or holds, and for what. It needs `server.version`. */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_CONTEXT_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_CONTEXT_H

#include "interpose/hosts/postgres/shared_memory.h"
#include "interpose/hosts/postgres/version.h"
#include "interpose/record/origin.h"
#include "profile/postgres.h"

/* A process's request for an LWLock or a buffer's content, or its hold of one. */
struct request {
    const void *lock;
    const void *caller;
    enum pg_mode mode;
};

/*
 * How many more heavyweight locks the session may ask for before its last advisory one is no longer
 * the likely reason for a wait in the lock table. As many relations fit the fast path.
 */
extern HIDDEN unsigned advisory_credit;

enum {
    ADVISORY_CREDIT = 16
};

void context_start(void);

/* The number that pg_backend_name() has for one of the server's own. */
uint8_t backend_type_of(int own_number);

/* Sets the query, database, user and backend type, and clears the rest. Returns `context`. */
uint64_t *context_of_session(uint64_t context[CONTEXT_COUNT]);

/* Adds a block that is being waited for: its fork always, and its number if it is hot. */
void context_add_block(uint64_t context[CONTEXT_COUNT], uint32_t fork, uint32_t block);

/* The origin of a request, with its context in `context`. A buffer must still be pinned. */
struct origin origin_of_request(const struct request *request, enum stack_role role,
                                uint64_t context[CONTEXT_COUNT]);

/* Enough of that to choose a backend by. */
struct origin origin_of_lock(const struct request *request);

const char *tranche_name(uint32_t tranche);

#endif
