#include "tools/stacks/sleep_site.h"

#include <fnmatch.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/segment/runtimes.h"

enum {
    JOIN = KIND_COUNT
};

/* The first row that matches any of the top frames gives the kind. */
static const struct {
    const char *function;
    unsigned kind;
} lock_code[] = {
    {"*pthread_*join*", JOIN},
    {"LWLockAcquire*", KIND_LWLOCK},
    {"LWLockWaitForVar", KIND_LWLOCK},
    {"s_lock", KIND_S_LOCK},
    {"perform_spin_delay", KIND_SPIN_DELAY},
    {"*pthread_spin_lock", KIND_SPIN},
    {"*lll_lock_wait_private", KIND_LIBC},
    {"*pthread_mutex_*lock*", KIND_MUTEX},
    {"*pthread_rwlock_*lock*", KIND_RWLOCK},
    {"*pthread_cond_*wait*", KIND_COND},
    {"sem_*wait", KIND_SEM},
    {"*_sem_*wait*", KIND_SEM},
};

/* Among the frames above the program's own. */
static bool lock_code_has(const struct frame *frames, size_t depth, const char *pattern)
{
    for (size_t i = 0; i < depth && (frames[i].wrapper || !frames[i].function); i++) {
        if (frames[i].function && fnmatch(pattern, frames[i].function, 0) == 0)
            return true;
    }
    return false;
}

static unsigned kind_in(const struct frame *frames, size_t depth)
{
    for (size_t row = 0; row < COUNT_OF(lock_code); row++) {
        if (lock_code_has(frames, depth, lock_code[row].function))
            return lock_code[row].kind;
    }
    return KIND_FUTEX;
}

/* Its address is known only of a waiter that sleeps, and spinners belong in the same row. */
static const char *openmp_lock_in(const struct frame *frames, size_t depth)
{
    if (lock_code_has(frames, depth, "GOMP_critical*") ||
        lock_code_has(frames, depth, "__kmpc_critical*"))
        return "omp critical";
    return lock_code_has(frames, depth, "omp_set_*lock*") ||
                   lock_code_has(frames, depth, "__kmpc_set_*lock")
               ? "omp lock"
               : NULL;
}

static void judge_unhooked_code(struct profile_site *site, const struct frame *frames, size_t depth,
                                uint32_t expected)
{
    /* No hook ever sees these, so the table of runtimes has no need to know them. */
    static const struct {
        const char *function;
        enum wait_class class;
    } rows[] = {{"*pthread_barrier_wait", CLASS_IDLE},
                {"*pthread_once*", CLASS_CONTENTION},
                {"runtime.lock*", CLASS_CONTENTION},
                {"runtime.note*sleep*", CLASS_IDLE}};
    /* libgomp's inner functions have no names, but only its mutex sleeps on a word of -1. */
    if (frames[0].module && fnmatch("libgomp*", basename(frames[0].module), 0) == 0)
        site->class = expected == UINT32_MAX ? CLASS_CONTENTION : CLASS_IDLE;
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        if (lock_code_has(frames, depth, rows[row].function))
            site->class = rows[row].class;
    }
}

bool sleep_site_describe(struct profile_site *site, const struct frame *frames, size_t depth,
                         uint32_t expected)
{
    unsigned kind = kind_in(frames, depth);
    if (kind == JOIN)
        return false;
    if (site->kind == KIND_FUTEX || kind != KIND_FUTEX)
        site->kind = (enum lock_kind)kind;
    const char *lock = site_set_caller(site, frames, depth);
    if (openmp_lock_in(frames, depth))
        lock = openmp_lock_in(frames, depth);
    /* A backend sleeps on its own semaphore, whichever LWLock it wants. */
    if (lock || site->kind == KIND_LWLOCK)
        site->lock = site->lock_name = lock;
    if (site->kind == KIND_FUTEX && site->class == CLASS_UNKNOWN)
        judge_unhooked_code(site, frames, depth, expected);
    return true;
}

bool stack_spins(const struct frame *frames, size_t depth, enum lock_kind *kind)
{
    unsigned found = kind_in(frames, depth);
    if (found != KIND_SPIN && found != KIND_S_LOCK && found != KIND_SPIN_DELAY &&
        !(found == KIND_FUTEX && openmp_lock_in(frames, depth)))
        return false;
    *kind = (enum lock_kind)found;
    return true;
}
