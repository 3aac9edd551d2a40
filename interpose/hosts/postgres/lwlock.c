/*
 * The functions that take and release LWLocks. Their hooks note what is wanted, so that sleep.c can
 * say what a sleep is for, and what is held, so that a release can be blamed.
 *
 * Under a rule that names the kind, a backend waits in front of LWLockAcquire. It never sleeps: it
 * takes the lock through LWLockConditionalAcquire or gives up, and then the server's own code
 * waits. So the queue, wake-ups, wait events and the clean-up after an error stay the server's.
 */
#include "interpose/hosts/postgres/held.h"
#include "interpose/hosts/postgres/hooks.h"
#include "interpose/record/choice.h"
#include "interpose/record/wait.h"

enum {
    /* A few times what a sleep and its wake-up cost. Past that, staying away saves little. */
    PATIENCE_NS = 100000,
    /* From version 19: a buffer's descriptor, and the upper half of the state in it. */
    BUFFER_DESCRIPTOR_SIZE = 64,
    BUFFER_STATE_OFFSET = 24,
    BUFFER_HAS_WAITERS = 1,
    BUFFER_WAKING = 2,
    BUFFER_ONE_SHARER = 4,
    BUFFER_SHARERS = 0x3ffff * BUFFER_ONE_SHARER
};

typedef bool acquire_function(const struct lwlock *lock, int mode);

struct lwlock_state lwlocks;

/* For each mode, the bits of a lock's state that stand in its way. */
static uint32_t conflicts[2];

/* For a lock that looks available: the server's own code, or acquire_swapped(). */
static acquire_function *acquire_available;

/* Whether a release would wake somebody. Only then can a hold be what keeps the sleepers waiting.
 */
static ALWAYS_INLINE bool has_sleepers_to_wake(const struct lwlock *lock)
{
    return lwlock_has_queue(lock) && !lwlock_awaits_woken(lock);
}

static bool call(enum lwlock_patch patch, const struct lwlock *lock, int mode)
{
    return ((acquire_function *)lwlock_patches[patch].original)(lock, mode);
}

static struct request request_for(const struct lwlock *lock, int mode, const void *caller)
{
    _Static_assert(PG_MODE_SHARED - PG_MODE_EXCLUSIVE == LW_SHARED, "the modes are in one order");
    return (struct request){lock, caller, (enum pg_mode)(PG_MODE_EXCLUSIVE + mode)};
}

/* Relaxed, as are all reads of a lock here: the server's own code makes every attempt. */
static bool is_available(const struct lwlock *lock, int mode)
{
    return (RELAXED_LOAD(&lock->state) & conflicts[mode & LW_SHARED]) == 0;
}

static int wanted_mode(void)
{
    return held.top->request.mode == PG_MODE_SHARED ? LW_SHARED : LW_EXCLUSIVE;
}

static bool looks_free(const struct waiter *waiter)
{
    return is_available(waiter->lock, wanted_mode());
}

static bool try_acquire(struct waiter *waiter)
{
    return call(PATCH_CONDITIONAL, waiter->lock, wanted_mode());
}

/* The backend leaves any queue of its own first, so nobody waits unseen behind a sleeper. */
static bool give_up(struct waiter *waiter)
{
    waiter->gave_up = true;
    return true;
}

/* The server's code runs once the backend's wait is over, and each sleep there is a wait too. */
static void do_nothing(struct waiter *waiter)
{
    (void)waiter;
}

static const struct protocol lwlock_protocol = {.looks_free = looks_free,
                                                .try_acquire = try_acquire,
                                                .sleep = give_up,
                                                .native = do_nothing,
                                                .patience_ns = PATIENCE_NS,
                                                .hides_acquisitions = true};

static acquire_function acquire_swapped;

/* Returns what LWLockAcquire does: whether the lock was had at once. */
static SLOW_PATH bool contend(const struct lwlock *lock, int mode)
{
    struct origin origin = origin_of_lock(held_wanted());
    /* With too many locks held the server raises an error, which must not leave a backend. */
    if ((modes() & MODE_OFF) || held.top->below >= HELD_MAX / 2 ||
        choice_for(&origin).backend == BACKEND_native) {
        acquire_available = (acquire_function *)lwlock_patches[PATCH_ACQUIRE].original;
        return acquire_available(lock, mode);
    }
    acquire_available = acquire_swapped;
    uint64_t context[CONTEXT_COUNT];
    struct waiter waiter = {.protocol = &lwlock_protocol};
    origin = origin_of_request(held_wanted(), STACK_WAITER, context);
    (void)wait_with_backend(&waiter, &origin, true);
    /* The rule may have changed to `native` since it was read above. */
    if (waiter.gave_up || waiter.spec.backend == BACKEND_native)
        (void)call(PATCH_ACQUIRE, lock, mode);
    return false;
}

/* A hot lock is often taken just after a look, and the server's own code would then queue. */
static bool acquire_swapped(const struct lwlock *lock, int mode)
{
    return call(PATCH_CONDITIONAL, lock, mode) || contend(lock, mode);
}

static SLOW_PATH bool acquire_slowly(const struct lwlock *lock, int mode, const void *caller)
{
    if (!lwlocks.hooked)
        return call(PATCH_ACQUIRE, lock, mode);
    held_want(request_for(lock, mode, caller));
    const bool at_once = (is_available(lock, mode) ? acquire_available : contend)(lock, mode);
    held_add();
    return at_once;
}

static bool acquire_hook(const struct lwlock *lock, int mode, uintptr_t unused1, uintptr_t unused2,
                         const void *caller)
{
    (void)unused1, (void)unused2;
    if (!LIKELY(is_available(lock, mode) && held_want_quickly(request_for(lock, mode, caller))))
        return acquire_slowly(lock, mode, caller);
    const bool at_once = acquire_available(lock, mode);
    held_add();
    return at_once;
}

static bool end_attempt(bool acquired)
{
    if (acquired)
        held_add();
    else
        held_stop_wanting();
    return acquired;
}

static bool conditional_hook(const struct lwlock *lock, int mode, uintptr_t unused1,
                             uintptr_t unused2, const void *caller)
{
    (void)unused1, (void)unused2;
    if (!lwlocks.hooked)
        return call(PATCH_CONDITIONAL, lock, mode);
    held_want(request_for(lock, mode, caller));
    const bool acquired = call(PATCH_CONDITIONAL, lock, mode);
    if (!acquired)
        lwlocks.refused = held.top->request;
    return end_attempt(acquired);
}

static bool acquire_or_wait_hook(const struct lwlock *lock, int mode, uintptr_t unused1,
                                 uintptr_t unused2, const void *caller)
{
    (void)unused1, (void)unused2;
    if (!lwlocks.hooked)
        return call(PATCH_ACQUIRE_OR_WAIT, lock, mode);
    held_want(request_for(lock, mode, caller));
    held.top->request.mode = PG_MODE_UNTIL_FREE;
    const bool acquired = call(PATCH_ACQUIRE_OR_WAIT, lock, mode);
    held.top->request = request_for(lock, mode, caller);
    return end_attempt(acquired);
}

static bool wait_for_var_hook(const struct lwlock *lock, void *variable, uint64_t old, void *new,
                              const void *caller)
{
    typedef bool function(const struct lwlock *, void *, uint64_t, void *);
    held.top->request = (struct request){lock, caller, PG_MODE_UNTIL_FREE};
    const bool is_free =
        ((function *)lwlock_patches[PATCH_WAIT_FOR_VAR].original)(lock, variable, old, new);
    held_stop_wanting();
    return is_free;
}

static void release(const struct lwlock *lock)
{
    ((void (*)(const struct lwlock *))lwlock_patches[PATCH_RELEASE].original)(lock);
}

/* Of several shared holders only the last is blamed: the others' leaving let nobody in. */
static void release_to_sleepers(const struct lwlock *lock, struct request hold)
{
    const uint32_t holders = RELAXED_LOAD(&lock->state) & conflicts[LW_EXCLUSIVE];
    const bool is_last = hold.mode != PG_MODE_SHARED || holders == 1;
    const struct debt debt = is_last ? blame_release(lock, QUEUE_SHARED) : (struct debt){0};
    release(lock);
    if (debt.ns == 0)
        return;
    uint64_t context[CONTEXT_COUNT];
    struct origin origin = origin_of_request(&hold, STACK_HOLDER, context);
    blame_charge(&debt, &origin, false);
}

static SLOW_PATH void release_slowly(const struct lwlock *lock)
{
    struct hold *hold = held_find(lock);
    const struct request request = hold ? hold->request : (struct request){0};
    if (hold)
        held_remove(hold);
    if (hold && has_sleepers_to_wake(lock))
        release_to_sleepers(lock, request);
    else
        release(lock);
}

static void release_hook(const struct lwlock *lock)
{
    if (!LIKELY(held.top[-1].request.lock == lock && !has_sleepers_to_wake(lock))) {
        release_slowly(lock);
        return;
    }
    held_remove_last();
    release(lock);
}

static const char *descriptor_of(int buffer)
{
    return *server.buffers + (size_t)(buffer - 1) * BUFFER_DESCRIPTOR_SIZE;
}

/* From version 19 a buffer's content lock is in its descriptor, and behaves like an LWLock. */
static void lock_buffer_hook(int buffer, int mode, uintptr_t unused1, uintptr_t unused2,
                             const void *caller)
{
    static const enum pg_mode names[] = {PG_MODE_NONE, PG_MODE_SHARED, PG_MODE_SHARE_EXCLUSIVE,
                                         PG_MODE_EXCLUSIVE};
    (void)unused1, (void)unused2;
    const bool is_noted =
        lwlocks.hooked && buffer > 0 && (unsigned)mode < sizeof names / sizeof *names;
    if (is_noted) {
        const struct request request = {descriptor_of(buffer), caller, names[mode]};
        if (!LIKELY(held_want_quickly(request)))
            held_want(request);
    }
    ((void (*)(int, int))lwlock_patches[PATCH_LOCK_BUFFER].original)(buffer, mode);
    if (is_noted)
        held_add();
}

/* The buffer may be another page's once it is released, so it is described first. */
static SLOW_PATH void unlock_buffer_to_sleepers(void (*unlock)(int), int buffer,
                                                struct request hold)
{
    uint64_t context[CONTEXT_COUNT];
    struct origin origin = origin_of_request(&hold, STACK_HOLDER, context);
    const struct debt debt = blame_release(hold.lock, QUEUE_SHARED);
    unlock(buffer);
    if (debt.ns > 0)
        blame_charge(&debt, &origin, false);
}

/* Some ways of taking the lock pass no hook. Then the place of the release is blamed. */
static ALWAYS_INLINE void unlock_buffer(enum lwlock_patch patch, int buffer, const void *caller)
{
    void (*unlock)(int) = (void (*)(int))lwlock_patches[patch].original;
    if (!lwlocks.hooked || buffer <= 0) {
        unlock(buffer);
        return;
    }
    const char *descriptor = descriptor_of(buffer);
    const uint64_t state =
        RELAXED_LOAD((const _Atomic uint64_t *)(descriptor + BUFFER_STATE_OFFSET)) >> 32;
    struct hold *hold = held_find(descriptor);
    const struct request request =
        hold ? hold->request : (struct request){descriptor, caller, PG_MODE_SHARED};
    if (hold == held.top - 1)
        held_remove_last();
    else if (hold)
        held_remove(hold);
    if ((state & (BUFFER_HAS_WAITERS | BUFFER_WAKING)) == BUFFER_HAS_WAITERS &&
        (request.mode != PG_MODE_SHARED || (state & BUFFER_SHARERS) <= BUFFER_ONE_SHARER))
        unlock_buffer_to_sleepers(unlock, buffer, request);
    else
        unlock(buffer);
}

static void unlock_buffer_hook(int buffer, uintptr_t unused1, uintptr_t unused2, uintptr_t unused3,
                               const void *caller)
{
    (void)unused1, (void)unused2, (void)unused3;
    unlock_buffer(PATCH_UNLOCK_BUFFER, buffer, caller);
}

static void unlock_and_unpin_hook(int buffer, uintptr_t unused1, uintptr_t unused2,
                                  uintptr_t unused3, const void *caller)
{
    (void)unused1, (void)unused2, (void)unused3;
    unlock_buffer(PATCH_UNLOCK_AND_UNPIN, buffer, caller);
}

struct patch lwlock_patches[LWLOCK_PATCH_COUNT] = {
    [PATCH_ACQUIRE] = {HOOK("LWLockAcquire", acquire_hook)},
    [PATCH_CONDITIONAL] = {HOOK("LWLockConditionalAcquire", conditional_hook)},
    [PATCH_ACQUIRE_OR_WAIT] = {HOOK("LWLockAcquireOrWait", acquire_or_wait_hook)},
    [PATCH_WAIT_FOR_VAR] = {HOOK("LWLockWaitForVar", wait_for_var_hook)},
    [PATCH_RELEASE] = {HOOK("LWLockRelease", release_hook)},
    [PATCH_LOCK_BUFFER] = {HOOK("LockBufferInternal", lock_buffer_hook)},
    [PATCH_UNLOCK_BUFFER] = {HOOK("UnlockBuffer", unlock_buffer_hook)},
    [PATCH_UNLOCK_AND_UNPIN] = {HOOK("UnlockReleaseBuffer", unlock_and_unpin_hook)}};

void lwlock_start(void)
{
    conflicts[LW_SHARED] = server.version->exclusive_bit;
    conflicts[LW_EXCLUSIVE] = 2 * server.version->exclusive_bit - 1;
    acquire_available = (acquire_function *)lwlock_patches[PATCH_ACQUIRE].original;
    held_start();
    lwlocks.hooked = true;
    if (segment.header && !segment.joined)
        segment.header->switchable_kinds |= 1U << KIND_LWLOCK;
}
