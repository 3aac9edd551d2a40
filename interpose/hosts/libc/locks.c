/*
 * glibc's own locks are words that hold 0 when free, 1 when taken, and 2 when somebody may be
 * asleep. A thread that finds one taken calls __lll_lock_wait_private, or for a mutex
 * __lll_lock_wait. Both are replaced here by a recorded wait with the chosen backend. So are their
 * twins for a release that finds 2, __lll_lock_wake_private and __lll_lock_wake, for the blame.
 *
 * This runs inside malloc, stdio and the loader, so it may use none of them.
 */
#include <dlfcn.h>
#include <linux/futex.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>

#include "interpose/hosts/libc/libc.h"
#include "interpose/hosts/pthread/cond.h"
#include "interpose/platform/glibc.h"
#include "interpose/platform/patch/takeover.h"
#include "interpose/record/callers.h"
#include "interpose/record/stacks/frame_rule.h"
#include "interpose/record/wait.h"
#include "profile/writer.h"

enum {
    /* From glibc's wait for a mutex to a hook of this library, by the longest way. */
    FRAMES_TO_HOOK = 3,
    /* dlopen is the deepest of glibc's callers. */
    GLIBC_FRAMES_MAX = 24,
    /* The code that unlocks a mutex. */
    WORKER_MAX = 1024,
    /* Padding between two functions. */
    GAP_MAX = 72
};

struct range {
    uintptr_t start;
    uintptr_t size;
};

static struct range in_libc, in_loader, in_library;
static struct symbol loaders_state; /* it holds the loader's locks */
static bool hooked;

static bool within(const struct range *range, uintptr_t address)
{
    return address - range->start < range->size;
}

static bool is_glibcs(uintptr_t address)
{
    return within(&in_libc, address) || within(&in_loader, address);
}

/* The first return address beyond glibc, or 0 if it is too far to be a hook's. */
static uintptr_t entrance(const void *caller)
{
    uintptr_t frames[FRAMES_TO_HOOK];
    const unsigned depth = callers_find(caller, frames, FRAMES_TO_HOOK);
    for (unsigned i = 0; i < depth; i++) {
        if (!is_glibcs(frames[i]))
            return frames[i];
    }
    return 0;
}

/* The site is the program's call into glibc. The innermost function that is known names the lock.
 */
static SLOW_PATH void wait_recorded(_Atomic uint32_t *word, bool is_mutex, bool shared,
                                    const void *caller)
{
    uintptr_t frames[GLIBC_FRAMES_MAX + CALLERS_MAX] = {(uintptr_t)caller};
    const unsigned depth = 1 + callers_find(caller, frames + 1, sizeof frames / sizeof *frames - 1);
    const char *name =
        symbol_covers(&loaders_state, (uintptr_t)word) && is_mutex ? "dynamic loader" : NULL;
    unsigned site = 0;
    for (; site < depth && is_glibcs(frames[site]); site++) {
        if (!name && !is_mutex)
            name = libc_lock_name(frames[site]);
    }
    if (site == depth)
        site = 0;
    const unsigned beyond = depth - site - 1;
    const uint32_t name_key = name ? (uint32_t)((uintptr_t)name - in_library.start) : 0;
    const struct origin origin = {.kind = is_mutex && !name ? KIND_MUTEX : KIND_LIBC,
                                  .caller = (const void *)frames[site],
                                  .lock = word,
                                  .queue = queue_of(shared),
                                  .lock_name = name,
                                  .event = name_key,
                                  .callers = frames + site + 1,
                                  .caller_count = beyond < CALLERS_MAX ? beyond : CALLERS_MAX};
    (void)wait_with_backend(&(struct waiter){.protocol = &word_protocol}, &origin, shared);
}

/* Acquire: this takes the lock. A thread that has not slept owes nobody a mark. */
static bool take_if_free(_Atomic uint32_t *word)
{
    uint32_t seen = RELAXED_LOAD(word);
    return seen == MUTEX_FREE &&
           atomic_compare_exchange_strong_explicit(word, &seen, MUTEX_HELD, memory_order_acquire,
                                                   memory_order_relaxed);
}

static inline void wait_for(_Atomic uint32_t *word, bool is_mutex, bool shared, const void *caller)
{
    const struct call call = OWN(own_call);
    if (take_if_free(word))
        return;
    if ((modes() & (MODE_OFF | MODE_SAMPLING)) ||
        (call.mutex == word && !call.cond_wait && levels_are_open())) {
        (void)word_wait_plainly(word, shared);
        return;
    }
    /* On POWER the call comes through a function of this library. */
    uintptr_t outer;
    if (within(&in_library, (uintptr_t)caller) && callers_find(caller, &outer, 1) == 1)
        caller = (const void *)outer;
    const uintptr_t from = is_mutex ? entrance(caller) : 0;
    const bool from_hook = within(&in_library, from);
    if (from_hook && call.mutex == word)
        cond_relock(call.cond_wait, shared);
    else if (from_hook || (from == 0 && call.mutex == word) ||
             (is_mutex && wait_is_shown_for(word)))
        (void)word_wait_plainly(word, shared);
    else
        wait_recorded(word, is_mutex, shared, caller);
}

static void wait_for_private_lock(_Atomic uint32_t *word)
{
    wait_for(word, false, false, CALLER());
}

static void wait_for_mutex(_Atomic uint32_t *word, int shared)
{
    wait_for(word, true, shared != 0, CALLER());
}

/* The site is the program's call into glibc, or into a hook, as when a condition wait unlocks. */
static SLOW_PATH void charge(const struct debt *debt, _Atomic uint32_t *word, const void *caller)
{
    uintptr_t frames[GLIBC_FRAMES_MAX + CALLERS_MAX] = {(uintptr_t)caller};
    const unsigned depth = 1 + callers_find(caller, frames + 1, sizeof frames / sizeof *frames - 1);
    unsigned site = 0;
    while (site + 1 < depth && (is_glibcs(frames[site]) || within(&in_library, frames[site])))
        site++;
    const unsigned beyond = depth - site - 1;
    blame_charge(debt,
                 &(struct origin){.kind = KIND_LIBC,
                                  .caller = (const void *)frames[site],
                                  .lock = word,
                                  .callers = frames + site + 1,
                                  .caller_count = beyond < CALLERS_MAX ? beyond : CALLERS_MAX},
                 false);
}

static inline void wake(_Atomic uint32_t *word, bool shared, const void *caller)
{
    const struct debt debt = blame_release(word, queue_of(shared));
    if (debt.ns > 0)
        charge(&debt, word, caller);
    (void)system_call(SYS_futex, (long)word, shared ? FUTEX_WAKE : FUTEX_WAKE_PRIVATE, 1, 0, 0, 0);
}

static void wake_for_private_lock(_Atomic uint32_t *word)
{
    wake(word, false, CALLER());
}

static void wake_for_mutex(_Atomic uint32_t *word, int shared)
{
    wake(word, shared != 0, CALLER());
}

static struct range range_around(uintptr_t address)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0)
        return (struct range){0};
    return (struct range){(uintptr_t)found.dlfo_map_start,
                          (uintptr_t)found.dlfo_map_end - (uintptr_t)found.dlfo_map_start};
}

/* Given a free lock, it must take it and mark it as word_wait_plainly() does. */
static bool behaves_as_expected(uintptr_t function)
{
    _Atomic uint32_t word = 0;
    ((void (*)(_Atomic uint32_t *, int))function)(&word, 0);
    return word == MUTEX_SLEPT_ON;
}

/* A function that is not exported: it follows its twin, and `caller` calls it. */
static uintptr_t find_twin(const struct symbol *twin, const struct symbol *caller)
{
    const uintptr_t end = twin->address + twin->size;
    const uintptr_t entry = branch_between(caller, end, end + GAP_MAX);
    const uintptr_t start = entry ? function_start(entry + TAKEOVER_SIZE - 1) : 0;
    return start != 0 && entry - start == direct_entry(twin) - twin->address ? entry : 0;
}

static uintptr_t find_mutex_wait(const struct symbol *twin)
{
    const struct symbol caller = symbol_in(twin->object, "pthread_mutex_lock");
    const uintptr_t entry = find_twin(twin, &caller);
    return entry && behaves_as_expected(function_start(entry)) ? entry : 0;
}

/* pthread_mutex_unlock only jumps to the function before it, which does the work. */
static uintptr_t find_mutex_wake(const struct symbol *twin)
{
    struct symbol caller = symbol_in(twin->object, "pthread_mutex_unlock");
    const uintptr_t worker =
        branch_between(&caller, caller.address - WORKER_MAX, caller.address - 1);
    caller.size += worker ? caller.address - worker : 0;
    caller.address = worker ? worker : caller.address;
    return find_twin(twin, &caller);
}

static const char *attach(void)
{
    const struct symbol function = symbol_in(object_of_libc(), "__lll_lock_wait_private");
    if (function.type != STT_FUNC)
        return "this glibc does not export the function in which it waits, as 2.34 and later do";
    if (function.address + function.size < direct_entry(&function) + TAKEOVER_SIZE ||
        !behaves_as_expected(function.address))
        return "this glibc waits in an unknown way";
    if (!__libc_single_threaded)
        return "a thread was started before this library, so glibc cannot be patched safely";
    in_libc = range_around(function.address);
    in_loader = range_around((uintptr_t)_r_debug.r_brk);
    struct dl_find_object loader;
    if (_dl_find_object((void *)_r_debug.r_brk, &loader) == 0)
        loaders_state = symbol_in(loader.dlfo_link_map, "_rtld_global");
    in_library = range_around((uintptr_t)&hooked);
    const struct symbol waker = symbol_in(function.object, "__lll_lock_wake_private");
    const bool has_waker = waker.type == STT_FUNC &&
                           waker.address + waker.size >= direct_entry(&waker) + TAKEOVER_SIZE;
    const struct takeover takeovers[] = {
        {direct_entry(&function), (void (*)(void))wait_for_private_lock},
        {find_mutex_wait(&function), (void (*)(void))wait_for_mutex},
        {has_waker ? direct_entry(&waker) : 0, (void (*)(void))wake_for_private_lock},
        {has_waker ? find_mutex_wake(&waker) : 0, (void (*)(void))wake_for_mutex}};
    size_t count = 1;
    while (count < sizeof takeovers / sizeof *takeovers && takeovers[count].entry)
        count++;
    const char *obstacle = take_over(function.object, takeovers, count);
    hooked = !obstacle && takeovers[1].entry;
    return obstacle || hooked
               ? obstacle
               : "its wait for a mutex was not found, so the loader's lock is unseen";
}

void libc_start(bool wanted)
{
    const char *obstacle = wanted ? attach() : "SPINSHIM_LIBC is off";
    note_hook("glibc's own locks",
              !wanted    ? NOTE_NOT_DUE
              : obstacle ? NOTE_FAILED
                         : NOTE_ON,
              obstacle);
    plugins_start(hooked);
}

bool libc_is_hooked(void)
{
    return hooked;
}
