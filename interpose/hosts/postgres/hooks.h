/* What the files of the PostgreSQL adapter share. */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_HOOKS_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_HOOKS_H

#include <semaphore.h>

#include "backends/waiter.h"
#include "interpose/hosts/postgres/context.h"
#include "interpose/platform/patch/patch.h"

/*
 * A holder that has lost its CPU needs a whole time slice back, and shorter naps only take turns
 * away from it. After a second PostgreSQL's own code takes over, and PANICs if the lock is stuck.
 */
#define POSTGRES_NAPS                                                                      \
    .shortest_nap_ns = 2 * MILLISECOND, .longest_nap_ns = 8 * MILLISECOND, .nap_shift = 0, \
    .patience_ns = SECOND

/* SpinDelayStatus, unchanged from 9.6 to 19. */
struct spin_delay_status {
    int spins;
    int delays;
    int cur_delay;
    const char *file;
    int line;
    const char *function;
};

#define HOOK(function, its_hook) .name = (function), .hook = (void (*)(void))(its_hook)

extern struct patch s_lock_patch;
extern struct patch spin_delay_patch;

/* Whether this delay comes from the original s_lock, whose wait is recorded already. Counts it. */
bool s_lock_owns_delay(const struct spin_delay_status *status);

/*
 * The server shows a sleep for a spinlock as a wait event, so a backend that waits in its place
 * does too. Returns the event to put back afterwards.
 */
static inline uint32_t spin_delay_show(void)
{
    if (!server.spin_delay_event)
        return 0;
    const uint32_t before = **server.wait_event;
    **server.wait_event = server.spin_delay_event;
    return before;
}

static inline void spin_delay_hide(uint32_t before)
{
    if (server.spin_delay_event)
        **server.wait_event = before;
}

enum lwlock_patch {
    PATCH_ACQUIRE,
    PATCH_CONDITIONAL,
    PATCH_ACQUIRE_OR_WAIT,
    PATCH_WAIT_FOR_VAR,
    PATCH_RELEASE,
    PATCH_LOCK_BUFFER, /* this and the rest serve where a content lock is no LWLock */
    PATCH_UNLOCK_BUFFER,
    PATCH_UNLOCK_AND_UNPIN,
    LWLOCK_PATCH_COUNT
};

enum heavy_patch {
    PATCH_WAIT_LATCH,
    PATCH_PROC_SLEEP,
    PATCH_LEAVE_QUEUE,
    PATCH_NAP,
    PATCH_LOCK_ACQUIRE, /* this and the rest serve to find blockers */
    PATCH_REWRITE,
    PATCH_ROW_WAIT,
    PATCH_VIRTUAL_LOCK,
    PATCH_MEMBER,
    PATCH_PREPARED,
    HEAVY_PATCH_COUNT
};

/* A server process has one thread. */
struct lwlock_state {
    bool hooked;            /* every one of the patches went in */
    struct request refused; /* the last conditional attempt that failed */
};

extern HIDDEN struct lwlock_state lwlocks;
extern HIDDEN struct patch lwlock_patches[LWLOCK_PATCH_COUNT];
extern HIDDEN struct patch heavy_patches[HEAVY_PATCH_COUNT];

void lwlock_start(void);
void sleep_start(void);
void heavy_lock_start(bool has_sessions);

/* Takes the place of sem_wait for the server's own code. */
int sleep_hook(sem_t *semaphore);

/* From `caller` outwards, the return address just beyond the outermost of these functions. */
const void *caller_beyond(const void *caller, const struct symbol *functions, size_t count);

#endif
