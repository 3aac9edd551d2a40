/*
 * perform_spin_delay, which buffer-header locks and LWLock wait lists call between attempts that
 * they make themselves.
 *
 * Such a wait ends in finish_spin_delay, which is left alone: it runs on the uncontended path too,
 * is small enough to be inlined, and its callers may count on it to keep scratch registers.
 * Instead the wait so far is parked after every delay, and the last one parked is the whole wait,
 * short of one successful attempt.
 *
 * The first delay, a single pause, is left to the server and is no wait by itself. Recording it
 * would make it ten times as long. A process on its way into an LWLock's queue would then find the
 * lock free again and stay awake, which costs many clients at one lock a quarter of their speed.
 */
#include "interpose/hosts/postgres/hooks.h"
#include "interpose/platform/glibc.h"
#include "interpose/platform/per_thread.h"
#include "interpose/record/choice.h"
#include "interpose/record/cpu_time.h"
#include "interpose/record/wait.h"

typedef void delay_function(struct spin_delay_status *);

enum {
    /* The clock costs as much as a spin. Reading it each time the spins grow by 1/32 errs by 3%. */
    CLOCK_SHIFT = 5
};

static const struct protocol delay_protocol = {POSTGRES_NAPS};

static PER_THREAD struct delay {
    uint32_t thread; /* a fork does not go on with its parent's wait */
    const struct spin_delay_status *status;
    struct waiter waiter;
    struct wait wait;
    uint64_t parked_ns;
    uint64_t parked_spins;
} delay;

static SLOW_PATH void begin(struct delay *current, const struct spin_delay_status *status,
                            const void *caller)
{
    uint64_t context[CONTEXT_COUNT];
    const struct origin origin = {.kind = KIND_SPIN_DELAY,
                                  .context = server.version ? context_of_session(context) : NULL,
                                  .caller = caller,
                                  .file = status->file,
                                  .line = status->line,
                                  .function = status->function};
    current->thread = thread_id();
    current->status = status;
    current->waiter = (struct waiter){.protocol = &delay_protocol, .spec = choice_for(&origin)};
    current->waiter.spins = current->waiter.spec.backend == BACKEND_native; /* the first delay */
    wait_begin(&current->wait, &origin);
    current->parked_ns = current->wait.started_ns;
    current->parked_spins = 0;
    choice_prepare(&current->waiter, &origin, true, current->parked_ns);
}

static void delay_once(struct spin_delay_status *status, struct waiter *waiter)
{
    const struct backend *backend = backends[waiter->spec.backend];
    if (backend->delay && !waiter->gave_up) {
        const uint32_t event = spin_delay_show();
        backend->delay(waiter);
        spin_delay_hide(event);
        status->spins = 2; /* so that the next call is not taken for a new wait */
        return;
    }
    int delays = status->delays;
    ((delay_function *)spin_delay_patch.original)(status);
    waiter->spins++;
    waiter->sleeps += status->delays != delays;
}

static void spin_delay_hook(struct spin_delay_status *status, uintptr_t unused1, uintptr_t unused2,
                            uintptr_t unused3, const void *caller)
{
    (void)unused1, (void)unused2, (void)unused3;
    const int delays = status->delays;
    if ((modes() & MODE_OFF) || s_lock_owns_delay(status) || (status->spins == 0 && delays == 0) ||
        !per_thread_ready()) {
        ((delay_function *)spin_delay_patch.original)(status);
        if (status->delays != delays)
            cpu_time_after_sleep();
        return;
    }
    struct delay *current = &OWN(delay);
    if (current->thread != thread_id() || current->status != status ||
        (status->spins == 1 && delays == 0) || !wait_resume(&current->wait))
        begin(current, status, caller);
    struct waiter *waiter = &current->waiter;
    const uint64_t sleeps = waiter->sleeps;
    delay_once(status, waiter);
    if (waiter->sleeps != sleeps)
        cpu_time_after_sleep();
    if (waiter->sleeps != sleeps ||
        waiter->spins - current->parked_spins > current->parked_spins >> CLOCK_SHIFT) {
        current->parked_ns = system_now();
        current->parked_spins = waiter->spins;
    }
    wait_park(&current->wait, current->parked_ns, waiter->spins, waiter->sleeps);
}

struct patch spin_delay_patch = {HOOK("perform_spin_delay", spin_delay_hook)};
