/*
 * s_lock, which PostgreSQL calls when its inlined test-and-set has failed. The word is 0 when free
 * and 1 when held, and a release is an inlined store that wakes nobody.
 */
#include "backends/arch/arch.h"
#include "interpose/hosts/postgres/hooks.h"
#include "interpose/platform/state.h"
#include "interpose/record/wait.h"

typedef int s_lock_function(volatile void *lock, const char *file, int line, const char *function);

struct s_lock_waiter {
    struct waiter waiter; /* first, so that the protocol can find the rest */
    struct origin origin;
    uint32_t event; /* the wait event from before */
};

/* The call of the original s_lock that this thread is in, if any. */
static PER_THREAD struct {
    const char *file;
    int line;
    uint64_t delays;
} inside;

/* A compiler may inline the delay into s_lock. Relaxed: it only ever turns true. */
static _Atomic bool delays_are_seen;

#if defined(__x86_64__)
/* One byte, with live neighbours. Were it widened, this would still be the byte that matters. */
static bool looks_free(const struct waiter *waiter)
{
    return RELAXED_LOAD((_Atomic uint8_t *)waiter->lock) == 0;
}

static bool try_acquire(struct waiter *waiter)
{
    _Atomic uint8_t *word = waiter->lock;
    uint8_t expected = 0;
    if (waiter->spec.option[OPTION_ACQUIRE] == ACQUIRE_CAS)
        return atomic_compare_exchange_strong_explicit(word, &expected, 1, memory_order_acquire,
                                                       memory_order_relaxed);
    return atomic_exchange_explicit(word, 1, memory_order_acquire) == 0;
}
#else
static bool looks_free(const struct waiter *waiter)
{
    return RELAXED_LOAD((_Atomic uint32_t *)waiter->lock) == 0;
}

/* PostgreSQL's own attempt is a swap, but on POWER, where it stores only if the lock is free. */
static bool try_acquire(struct waiter *waiter)
{
    unsigned acquire = waiter->spec.option[OPTION_ACQUIRE];
    if (acquire == ACQUIRE_CAS || (acquire == ACQUIRE_AS_HOST && ARCH_IS_POWER))
        return arch_cas(waiter->lock, 0, 1, &waiter->spec) == 0;
    return arch_swap(waiter->lock, 1, &waiter->spec) == 0;
}
#endif

static s_lock_function *original(void)
{
    return (s_lock_function *)s_lock_patch.original;
}

bool s_lock_owns_delay(const struct spin_delay_status *status)
{
    if (!OWN(inside).file || OWN(inside).file != status->file || OWN(inside).line != status->line)
        return false;
    OWN(inside).delays++;
    return true;
}

static void wait_natively(struct waiter *waiter)
{
    const struct origin *origin = &((struct s_lock_waiter *)waiter)->origin;
    spin_delay_hide(((struct s_lock_waiter *)waiter)->event);
    OWN(inside).file = origin->file;
    OWN(inside).line = origin->line;
    OWN(inside).delays = 0;
    waiter->sleeps +=
        (unsigned)original()(waiter->lock, origin->file, origin->line, origin->function);
    OWN(inside).file = NULL;
    if (OWN(inside).delays > 0 && !RELAXED_LOAD(&delays_are_seen))
        RELAXED_STORE(&delays_are_seen, true);
    waiter->spins += OWN(inside).delays;
    waiter->spins_unseen = !RELAXED_LOAD(&delays_are_seen);
    waiter->sleeps_unseen = false;
}

static const struct protocol s_lock_protocol = {.looks_free = looks_free,
                                                .try_acquire = try_acquire,
                                                .native = wait_natively,
                                                .hides_acquisitions = true,
                                                POSTGRES_NAPS};

static int s_lock_hook(volatile void *lock, const char *file, int line, const char *function,
                       const void *caller)
{
    if (modes() & MODE_OFF)
        return original()(lock, file, line, function);
    struct s_lock_waiter wait = {.waiter = {.protocol = &s_lock_protocol},
                                 .origin = {.kind = KIND_S_LOCK,
                                            .caller = caller,
                                            .lock = lock,
                                            .file = file,
                                            .line = line,
                                            .function = function}};
    uint64_t context[CONTEXT_COUNT];
    if (server.version) {
        wait.origin.context = context_of_session(context);
        wait.origin.lock_name = shared_memory_name(lock);
    }
    wait.event = spin_delay_show();
    (void)wait_with_backend(&wait.waiter, &wait.origin, true);
    spin_delay_hide(wait.event);
    return (int)wait.waiter.sleeps;
}

struct patch s_lock_patch = {HOOK("s_lock", s_lock_hook)};
