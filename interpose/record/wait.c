#include "interpose/record/wait.h"

#include <assert.h>
#include <errno.h>

#include "backends/handoff.h"
#include "interpose/platform/modules.h"
#include "interpose/record/choice.h"
#include "interpose/record/cpu_time.h"
#include "interpose/record/known_sites.h"
#include "interpose/record/stacks/stacks.h"
#include "interpose/record/thread.h"
#include "profile/stalls.h"

/* The time of the waits that took the short cut, which the counters' budget has yet to hear of. */
static PER_THREAD uint64_t brief_ns;

/*
 * A program that waits in timed slices, to look at something else in between, makes one wait. Each
 * slice counts in the figures, but its age, its stall and the maximum go back to the first.
 */
static PER_THREAD struct slices {
    const volatile void *lock; /* NULL unless the latest wait for it timed out */
    const void *caller;
    uint64_t since_ns;
    uint64_t until_ns; /* a wait that begins later is a new one */
} slices;

enum {
    /* The gap between two slices is shorter than this, or than this part of a slice. */
    SLICE_GAP_NS = 100000,
    SLICE_GAP_DIVISOR = 16
};

static bool measures_cpu(const struct wait *wait)
{
    return wait->record && wait->level.index == 0 && !kind_has(wait->kind, ABILITY_IDLE);
}

/* The wait's place in the slot, if it has one and the slot is still this thread's. */
static struct slot_wait *shown(const struct wait *wait)
{
    return wait->slot && level_is_current(&wait->level) && thread_slot() == wait->slot
               ? &wait->slot->waits[wait->level.index]
               : NULL;
}

static void find_entries(struct wait *wait, const struct origin *origin)
{
    /* glibc does not tell of its own spins, but PostgreSQL's are seen. */
    const bool counts_spins = wait->has_backend || origin->function || wait->kind == KIND_YIELD;
    wait->slot =
        wait->level.index < SLOT_WAITS ? thread_claim_slot(wait->kind, wait->started_ns) : NULL;
    if (wait->slot && wait->level.index == 0 && RELAXED_LOAD(&wait->slot->batched) >= SLOT_BATCH)
        slot_flush_batch(wait->slot);
    if (wait->slot && wait->level.index == 0 && wait->slot->stall.check != 0)
        slot_flush_stall(wait->slot);
    const struct site_entries entries = site_entries_for(origin, counts_spins);
    wait->record = entries.record;
    wait->record_ref = entry_ref(entries.record);
    /* Under a flood of new sites, the record can be evicted as soon as it is found, or before. */
    if (wait->record ? wait->record_ref == 0 || wait->record->site.kind != wait->kind
                     : RELAXED_LOAD(&segment.header->tick) > 0) {
        wait->record = retired_record(wait->kind);
        wait->record_ref = entry_ref(wait->record);
    }
    wait->detail_ref = entry_ref(entries.detail);
}

/* Takes a stack, opens counters and reads the CPU clock, where each is due. */
static void take_samples(struct wait *wait, bool stacks)
{
    if (stacks && wait->record)
        wait->stack = stacks_sample(wait->record, STACK_WAITER, wait->started_ns);
    wait->stack_ref = entry_ref(wait->stack);
    const bool opened = counters_before_wait(wait->kind, wait->started_ns);
    const uint64_t now = opened || wait->stack ? system_now() : wait->started_ns;
    const bool read = measures_cpu(wait) && !wait->has_backend && cpu_time_before_wait(now);
    wait->own_work_ns = (read ? system_now() : now) - wait->started_ns;
    wait->started_ns += wait->own_work_ns;
}

static void show(const struct wait *wait, const struct origin *origin)
{
    if (!wait->slot) {
        counter_add(&overflow_of(wait->kind)->waiting, !wait->level.is_borrowed);
        return;
    }
    assert(wait->level.index < SLOT_WAITS);
    struct slot_wait *entry = &wait->slot->waits[wait->level.index];
    entry->kind = wait->kind;
    entry->lock = (uintptr_t)origin->lock;
    entry->started_ns = wait->started_ns;
    entry->earlier_ns = wait->since_ns ? wait->started_ns - wait->since_ns : 0;
    entry->caller = wait->record ? 0 : place_of((uintptr_t)origin->caller);
    RELAXED_STORE(&entry->holder, origin->holder);
    entry->timed = origin->timed;
    entry->so_far.record = wait->record_ref;
    entry->so_far.detail = wait->detail_ref;
    entry->so_far.kind = (uint8_t)wait->kind;
    atomic_store_explicit(&entry->state, WAIT_WAITING, memory_order_release); /* for the reader */
}

static ALWAYS_INLINE void enter(struct wait *wait, const struct origin *origin, bool has_backend)
{
    level_enter(&wait->level, (uintptr_t)__builtin_frame_address(0),
                !kind_has(origin->kind, ABILITY_BLAME) || (modes_hint() & MODE_CHAINED));
    wait->thread = thread_id();
    wait->holder = origin->holder;
    wait->kind = origin->kind;
    wait->has_backend = has_backend;
    wait->lock = origin->lock;
    wait->stack = NULL;
    wait->queuing = (struct queuing){0};
    wait->policy = POLICY_FIXED;
    wait->was_brief = wait->cut_short = false;
    wait->caller = origin->caller;
    wait->own_work_ns = wait->parked_ns = wait->since_ns = 0;
    find_entries(wait, origin);
}

static uint64_t first_slice_ns(const struct origin *origin, uint64_t now)
{
    const struct slices *last = &OWN(slices);
    if (LIKELY(last->lock != origin->lock) || !last->lock || last->caller != origin->caller ||
        now > last->until_ns)
        return 0;
    struct slot *slot = thread_slot();
    if (slot && slot->stall.started_ns == last->since_ns)
        slot->stall.check = 0; /* this slice's stall will cover it */
    return last->since_ns;
}

static void begin(struct wait *wait, const struct origin *origin, bool has_backend, uint64_t now)
{
    wait->started_ns = now;
    wait->thread = 0;
    if (!segment.header || (thread_modes & MODE_SAMPLING))
        return;
    choice_follow_stacks();
    const bool stacks = modes_hint() & MODE_STACKS;
    const uint64_t since_ns = first_slice_ns(origin, now);
    enter(wait, origin, has_backend);
    wait->since_ns = since_ns;
    if (!kind_has(wait->kind, ABILITY_LOCKED) && per_thread_ready())
        take_samples(wait, stacks);
    show(wait, origin);
    if (origin->queue != QUEUE_NONE && wait->slot && wait->record)
        blame_arrive(&wait->queuing, origin, wait->record, wait->started_ns);
    counters_begin(&wait->counting, wait->record, wait->kind, origin->lock, wait->started_ns);
}

void wait_begin(struct wait *wait, const struct origin *origin)
{
    begin(wait, origin, false, system_now());
}

static struct finished_wait figures_of(const struct wait *wait, uint64_t now, uint64_t spins,
                                       uint64_t sleeps)
{
    const uint64_t wait_ns = now > wait->started_ns ? now - wait->started_ns : 0;
    /*
     * A wait that outlasts the library's own work was a wait during that work too. Otherwise the
     * lock may have been free for most of it, and counting it would make short waits look long.
     */
    return (struct finished_wait){.record = wait->record_ref,
                                  .detail = wait->detail_ref,
                                  .ns = wait_ns +
                                        (wait_ns > wait->own_work_ns ? wait->own_work_ns : 0),
                                  .spins = spins,
                                  .sleeps = sleeps < UNSEEN_32 ? (uint32_t)sleeps : UNSEEN_32,
                                  .cpu_share = CPU_SHARE_UNSEEN,
                                  .policy = wait->policy,
                                  .kind = (uint8_t)wait->kind};
}

static void forget_evicted(struct wait *wait)
{
    if (entry_ref(wait->record) != wait->record_ref) {
        struct record *heir = retired_record(wait->kind);
        wait->record = heir ? heir : wait->record; /* a host that scribbles may leave no heir */
    }
    if (wait->stack && entry_ref(wait->stack) != wait->stack_ref)
        wait->stack = NULL;
}

/* Only an outermost wait is kept, so that a signal handler's never writes over one. */
static __attribute__((noinline)) void keep_stall(const struct wait *wait,
                                                 const struct finished_wait *finished)
{
    if (!wait->record || wait->level.index != 0 || !shown(wait))
        return;
    if (wait->record->site.other_locks && !kind_has(wait->kind, ABILITY_IDLE))
        record_single_out(wait->record, (uintptr_t)wait->lock);
    struct stall stall = {.record = finished->record,
                          .detail = finished->detail,
                          .pid = (uint32_t)wait->slot->pid,
                          .thread = wait->thread,
                          .holder = wait->queuing.holder ? wait->queuing.holder : wait->holder,
                          .shared = wait->queuing.shared,
                          .holder_record = wait->queuing.holder_record,
                          .lock = (uintptr_t)wait->lock,
                          .started_ns = wait->since_ns ? wait->since_ns
                                                       : wait->started_ns - wait->own_work_ns,
                          .ns = finished->ns};
    stall.check = stall_check(&stall);
    wait->slot->stall = stall;
}

static void record(const struct wait *wait, const struct finished_wait *finished, bool timed_out)
{
    struct slot_wait *entry = shown(wait);
    if (entry)
        RELAXED_STORE(&entry->state, WAIT_NONE); /* first, so that no reader counts it twice */
    else if (!wait->slot && !wait->level.is_borrowed && wait->thread == thread_id())
        counter_add(&overflow_of(wait->kind)->waiting, UINT64_MAX);
    if (!wait->record) {
        sum_add(&overflow_of(wait->kind)->waits, 1);
        sum_add(&overflow_of(wait->kind)->ns, finished->ns);
    } else if (!entry || wait->level.index != 0 || timed_out ||
               !slot_batch_wait(wait->slot, finished)) {
        record_add(wait->record, FIGURE_TIMEOUTS, timed_out);
        record_waits(finished, 1);
    }
}

/* Makes `finished` as long as all the slices so far. */
static SLOW_PATH void end_slice(const struct wait *wait, struct finished_wait *finished,
                                uint64_t now, bool timed_out)
{
    const uint64_t gap_ns = finished->ns / SLICE_GAP_DIVISOR;
    OWN(slices) = (struct slices){
        .lock = timed_out ? wait->lock : NULL,
        .caller = wait->caller,
        .since_ns = wait->since_ns ? wait->since_ns : wait->started_ns - wait->own_work_ns,
        .until_ns = now + (gap_ns > SLICE_GAP_NS ? gap_ns : SLICE_GAP_NS)};
    if (wait->since_ns) {
        finished->ns = now - wait->since_ns;
        record_raise(wait->record, FIGURE_MAX_NS, finished->ns);
    }
}

uint64_t wait_end(struct wait *wait, uint64_t spins, uint64_t sleeps, bool timed_out)
{
    if (wait->thread == 0)
        return 0;
    const uint64_t now = system_now();
    struct finished_wait finished = figures_of(wait, now, spins, sleeps);
    forget_evicted(wait);
    if (wait->queuing.meter && wait->record)
        blame_depart(&wait->queuing, wait->record, wait->started_ns, !timed_out && !wait->cut_short,
                     now);
    if (measures_cpu(wait)) {
        const struct wait_span span = {
            .started_ns = wait->started_ns,
            .ended_ns = now,
            .held = kind_has(wait->kind, ABILITY_BLAME) ? wait->lock : NULL,
            .was_brief = wait->was_brief,
            .may_call = timed_out || (kind_has(wait->kind, ABILITY_WOKEN) && !wait->has_backend)};
        cpu_time_after_wait(wait->record, &finished, &span);
    }
    stack_add(wait->stack, finished.ns);
    record(wait, &finished, timed_out);
    struct finished_wait whole = finished;
    if ((timed_out || wait->since_ns) && wait->slot && wait->record)
        end_slice(wait, &whole, now, timed_out);
    if (whole.ns >= STALL_NS_MIN)
        keep_stall(wait, &whole);
    counters_end(&wait->counting, wait->record, now, finished.ns + OWN(brief_ns));
    OWN(brief_ns) = 0;
    level_leave(&wait->level);
    return now;
}

int wait_end_unseen(struct wait *wait, int status)
{
    wait_end(wait, UNSEEN, UNSEEN, status == ETIMEDOUT);
    return status;
}

bool wait_is_shown_for(const volatile void *lock)
{
    levels_settle(NULL, (uintptr_t)__builtin_frame_address(0));
    const struct slot *slot = thread_slot();
    for (unsigned i = 0; slot && i < SLOT_WAITS; i++) {
        if (RELAXED_LOAD(&slot->waits[i].state) == WAIT_WAITING &&
            slot->waits[i].lock == (uintptr_t)lock)
            return true;
    }
    return false;
}

/*
 * A hot lock can have a million waits a second, each shorter than begin() and wait_end() together.
 * Such a wait needs no more than its record and two readings of the clock: it is all CPU time, and
 * over before a reader could look. False if it turns out to last, and has to be recorded in full.
 */
static SLOW_PATH bool wait_briefly(struct wait *wait, struct waiter *waiter,
                                   const struct origin *origin, const struct backend *backend)
{
    if (!thread_slot() || (modes_hint() & ~(uint32_t)(MODE_FULL | MODE_HOLDING)))
        return false;
    wait->started_ns = waiter->started_ns;
    enter(wait, origin, true);
    if (!wait->record || !wait->slot || wait->level.index != 0 || !backend->wait_briefly(waiter)) {
        level_leave(&wait->level);
        return false;
    }
    wait->policy = waiter->policy;
    struct finished_wait finished = figures_of(wait, system_now(), waiter->spins, 0);
    finished.cpu_share = cpu_time_of_brief_wait();
    if (finished.ns < UNBROKEN_NS && thread_slot() == wait->slot &&
        slot_batch_wait(wait->slot, &finished)) {
        OWN(brief_ns) += finished.ns;
        level_leave(&wait->level);
        return true;
    }
    /* The thread was pre-empted, or ran a signal handler. */
    wait->was_brief = true;
    counters_begin(&wait->counting, NULL, wait->kind, wait->lock, wait->started_ns);
    wait_end(wait, waiter->spins, 0, false);
    return true;
}

static void after_sleep(const struct waiter *waiter)
{
    cpu_time_after_sleep();
    blame_note_wake(waiter->lock);
}

int wait_with_backend(struct waiter *waiter, const struct origin *origin, bool shared)
{
    struct wait wait;
    waiter->spec = choice_for(origin);
    choice_prepare(waiter, origin, shared, system_now());
    const struct backend *backend = backends[waiter->spec.backend];
    if (backend->expects_brief_wait && backend->expects_brief_wait(waiter) &&
        wait_briefly(&wait, waiter, origin, backend))
        return waiter->status;
    begin(&wait, origin, waiter->spec.backend != BACKEND_native, waiter->started_ns);
    waiter->started_ns = wait.started_ns;
    waiter->after_sleep = after_sleep;
    if (wait.thread != 0 && wait.has_backend && measures_cpu(&wait))
        waiter->before_lingering = cpu_time_before_lingering;
    if (!backend->hands_off)
        handoff_ignore(waiter);
    backend->wait(waiter);
    if (waiter->gave_up)
        waiter->protocol->native(waiter);
    _Static_assert((int)POLICY_SLEEP == (int)POLICY_FIGURES,
                   "each policy has a figure, in the same order");
    wait.policy = waiter->policy;
    wait.was_brief = waiter->before_lingering && !waiter->gave_up;
    wait_end(&wait, waiter->spins_unseen ? UNSEEN : waiter->spins,
             waiter->sleeps_unseen ? UNSEEN : waiter->sleeps, waiter->status == ETIMEDOUT);
    return waiter->status;
}

void wait_park(struct wait *wait, uint64_t now, uint64_t spins, uint64_t sleeps)
{
    if (wait->thread == 0)
        return;
    struct slot_wait *entry = shown(wait);
    if (!entry) {
        /* With nowhere to park it, the first delay has to stand for the whole wait. */
        wait_end(wait, spins, sleeps, false);
        wait->thread = 0;
        return;
    }
    struct finished_wait so_far = figures_of(wait, now, spins, sleeps);
    forget_evicted(wait);
    if (measures_cpu(wait))
        so_far.cpu_share =
            cpu_time_so_far(wait->record, &so_far,
                            &(struct wait_span){.started_ns = wait->started_ns, .ended_ns = now});
    if (wait->stack && so_far.ns >= wait->parked_ns) {
        counter_add(&wait->stack->samples, wait->parked_ns == 0);
        counter_add(&wait->stack->sampled_ns, so_far.ns + 1 - wait->parked_ns);
        wait->parked_ns = so_far.ns + 1;
    }
    if (so_far.ns >= STALL_NS_MIN)
        keep_stall(wait, &so_far);
    entry->so_far = so_far;
    atomic_store_explicit(&entry->state, WAIT_PARKED, memory_order_release); /* for the reader */
}

bool wait_resume(struct wait *wait)
{
    struct slot_wait *entry = wait->thread != 0 ? shown(wait) : NULL;
    if (entry)
        RELAXED_STORE(&entry->state, WAIT_WAITING);
    return entry || wait->thread == 0;
}
