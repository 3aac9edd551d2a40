#include "interpose/record/blame.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "interpose/record/callers.h"
#include "interpose/record/choice.h"
#include "interpose/record/known_sites.h"
#include "interpose/record/stacks/stacks.h"
#include "interpose/record/thread.h"
#include "interpose/record/turns.h"
#include "profile/stalls.h"

enum {
    /* A baton is read as soon as its thread wakes, so few are under way at once. */
    BATONS = 128,
    /* The timed and untimed sleeps of one lock are neighbours in its code. */
    SAME_CODE_BYTES = 1024,
    MOVES = 61,
    SLOTS_COUNTED_MAX = 1 << 17,
    /* A count reads every slot. Thousands of threads on many locks must not pay for it squared. */
    RECOUNT_REST_PER_SLOT_NS = 10000
};

/* What a waker leaves for its sleeper. It is copied without a lock: a torn one spoils a figure. */
struct baton {
    _Atomic uint32_t number;
    struct turns turns;
};

/* Shared with forks. Relaxed, as the meters are. */
static struct common {
    struct meter meters[1 << METER_SET_BITS][METER_WAYS];
    _Atomic uint64_t next_recount_ns;
    _Atomic uint32_t batons_made;
    struct baton batons[BATONS];
} * common;

/* Those who slept on `from` at that time were moved to `to`. Relaxed: these too are only figures.
 */
static struct move {
    _Atomic uint64_t from;
    _Atomic uint64_t to;
    _Atomic uint64_t at_ns;
} moves[MOVES];

/* Of the thread's last sleep. A lock's sleep may end with one on a condition, as in CPython. */
static PER_THREAD struct inheritance {
    uint64_t key; /* of the word; 0 if there is nothing to inherit */
    place_t caller;
    uint64_t woken_ns;
    struct turns turns;
} inheritances[2];

static PER_THREAD struct taker {
    const volatile void *lock;
    const void *caller;
    uint32_t callers;
} taker;

void blame_start(void)
{
    common = common_memory("blame", sizeof *common);
    meters = common ? common->meters : NULL;
}

/* Forks have their private locks at equal addresses. */
static uint64_t key_for(const volatile void *lock, enum queue queue)
{
    const uint64_t process = queue == QUEUE_SHARED ? 0 : (uint32_t)process_id();
    return (uintptr_t)lock ^ process * UINT64_C(0xbf58476d1ce4e5b9);
}

static struct inheritance *inheritance_of(enum lock_kind kind)
{
    return &OWN(inheritances)[kind == KIND_COND];
}

static bool waits_on(const struct slot *slot, const volatile void *lock, bool shared)
{
    bool waits = false;
    for (unsigned i = 0; i < SLOT_WAITS; i++)
        waits |= RELAXED_LOAD(&slot->waits[i].state) == WAIT_WAITING &&
                 slot->waits[i].lock == (uintptr_t)lock;
    if (!waits || slot->pid == process_id())
        return waits;
    return shared &&
           !(system_allows(SYS_getpgid) &&
             system_call(SYS_getpgid, RELAXED_LOAD(&slot->thread), 0, 0, 0, 0, 0) == -ESRCH);
}

static bool recount_is_due(struct meter *meter, uint64_t now)
{
    return now >= RELAXED_LOAD(&common->next_recount_ns) && meter_recount_is_due(meter, now);
}

/* The slots show who really waits. True if the meter had counted more. */
static SLOW_PATH bool recount(struct meter *meter, const volatile void *lock, uint64_t now)
{
    const uint64_t word = RELAXED_LOAD(&meter->word);
    const bool shared = RELAXED_LOAD(&meter->key) == key_for(lock, QUEUE_SHARED);
    uint32_t waiters = 0;
    uint64_t slots = 0;
    for (const struct slot *slot = NULL;
         slots < SLOTS_COUNTED_MAX && (slot = entry_after(slot, ENTRY_SLOT, sizeof *slot)); slots++)
        waiters += waits_on(slot, lock, shared);
    RELAXED_STORE(&common->next_recount_ns, now + slots * RECOUNT_REST_PER_SLOT_NS);
    return meter_recount(meter, word, waiters, now);
}

void blame_arrive(struct queuing *queuing, const struct origin *origin, const struct record *record,
                  uint64_t now)
{
    if (!meters)
        return;
    queuing->key = key_for(origin->lock, origin->queue);
    queuing->shared = origin->queue == QUEUE_SHARED;
    queuing->meter = meter_arrive(queuing->key, entry_ref(record), now);
    if (!record_at(RELAXED_LOAD(&queuing->meter->victim)))
        RELAXED_STORE(&queuing->meter->victim, entry_ref(record));
    if (recount_is_due(queuing->meter, now))
        (void)recount(queuing->meter, origin->lock, now);
}

static void inherit(const struct queuing *queuing, const struct record *record, uint64_t now)
{
    const uint32_t number = RELAXED_LOAD(&queuing->meter->baton);
    const struct baton *baton = &common->batons[number % BATONS];
    if (number == 0 || RELAXED_LOAD(&baton->number) != number)
        return;
    struct inheritance *inheritance = inheritance_of(record->site.kind);
    *inheritance = (struct inheritance){queuing->key, record->site.caller, now, baton->turns};
    turns_add_pause(&inheritance->turns, now - RELAXED_LOAD(&queuing->meter->released_ns));
}

void blame_depart(struct queuing *queuing, struct record *record, uint64_t arrived_ns, bool served,
                  uint64_t now)
{
    const struct move *move = &moves[queuing->key % MOVES];
    if (RELAXED_LOAD(&move->at_ns) > arrived_ns && RELAXED_LOAD(&move->from) == queuing->key) {
        queuing->key = RELAXED_LOAD(&move->to);
        queuing->meter = meter_find(queuing->key);
        arrived_ns = RELAXED_LOAD(&move->at_ns);
    }
    struct meter *meter = queuing->meter;
    if (!meter || RELAXED_LOAD(&meter->key) != queuing->key)
        return;
    const uint64_t released_ns = RELAXED_LOAD(&meter->released_ns);
    record_add(record, FIGURE_UNHELD_NS, meter_depart(meter, arrived_ns, served, now));
    if (!served || released_ns < arrived_ns)
        return;
    queuing->holder = RELAXED_LOAD(&meter->holder);
    queuing->holder_record = RELAXED_LOAD(&meter->holder_record);
    if (released_ns <= now && RELAXED_LOAD(&meter->releases) == 0)
        inherit(queuing, record, now);
}

static struct meter *either_meter(const volatile void *lock)
{
    struct meter *meter = meters ? meter_find(key_for(lock, QUEUE_PRIVATE)) : NULL;
    return meter || !meters ? meter : meter_find(key_for(lock, QUEUE_SHARED));
}

void blame_abandon(const volatile void *lock)
{
    struct meter *meter = either_meter(lock);
    if (meter)
        (void)meter_depart(meter, 0, false, system_now());
}

void blame_note_wake(const volatile void *lock)
{
    struct meter *meter = either_meter(lock);
    struct record *victim = meter ? record_at(RELAXED_LOAD(&meter->victim)) : NULL;
    if (victim)
        record_add(victim, FIGURE_UNHELD_NS, meter_wake(meter, system_now()));
}

struct debt blame_release(const volatile void *lock, enum queue queue)
{
    struct meter *meter =
        !(modes() & (MODE_OFF | MODE_SAMPLING)) && meters ? meter_find(key_for(lock, queue)) : NULL;
    if (!meter)
        return (struct debt){0};
    const struct debt debt = meter_release(meter, system_now());
    if (debt.ns > 0) {
        RELAXED_STORE(&meter->holder, thread_id());
        RELAXED_STORE(&meter->holder_record, 0);
        RELAXED_STORE(&meter->baton, 0);
    }
    return debt;
}

void blame_requeue(const volatile void *from, const volatile void *to, enum queue queue,
                   uint64_t count)
{
    struct meter *meter =
        meters && queue == QUEUE_PRIVATE ? meter_find(key_for(from, queue)) : NULL;
    const uint32_t waiters = meter ? meter_waiters(meter) : 0;
    const uint64_t now = system_now();
    /* If only some are moved, none can tell whether it was. */
    if (waiters == 0 || waiters > count)
        return;
    struct move *move = &moves[key_for(from, queue) % MOVES];
    RELAXED_STORE(&move->from, key_for(from, queue));
    RELAXED_STORE(&move->to, key_for(to, queue));
    RELAXED_STORE(&move->at_ns, now);
    for (uint32_t i = 0; i < waiters; i++) {
        (void)meter_arrive(key_for(to, queue), RELAXED_LOAD(&meter->victim), now);
        (void)meter_depart(meter, now, false, now);
    }
}

void blame_note_taker(const volatile void *lock, const void *caller, uint32_t callers)
{
    if (OWN(taker).lock != lock && per_thread_ready())
        OWN(taker) = (struct taker){lock, caller, callers};
}

/* If the callers of the acquisition were not kept, those of the release see past a wrapper. */
static SLOW_PATH struct site_entries entries_of_taker(struct origin origin)
{
    uintptr_t callers[CALLERS_MAX];
    origin.caller_count = callers_recall(OWN(taker).callers, callers);
    if (origin.caller_count == 0) {
        callers[0] = (uintptr_t)origin.caller;
        origin.caller_count = 1 + callers_find(origin.caller, callers + 1, CALLERS_MAX - 1);
    }
    origin.caller = OWN(taker).caller;
    origin.callers = callers;
    return site_entries_for(&origin, false);
}

/* One release being charged, perhaps in parts. */
struct charge {
    const struct debt *debt;
    const volatile void *lock;
    uint32_t holds;    /* for the next part */
    uint64_t worst_ns; /* of the parts so far */
};

static void charge_turn(void *context, const struct turn *turn, uint64_t ns, uint64_t until_ns)
{
    struct charge *charge = context;
    struct record *record = record_at(turn->record);
    if (!record || ns == 0)
        return;
    entry_touch(&record->entry);
    record_add(record, FIGURE_BLAMES, charge->holds);
    record_add(record, FIGURE_BLAMED_NS, ns);
    detail_add(detail_at(turn->detail), charge->holds, ns);
    if (ns > charge->worst_ns) {
        charge->worst_ns = ns;
        RELAXED_STORE(&charge->debt->meter->holder, turn->thread);
        RELAXED_STORE(&charge->debt->meter->holder_record, turn->record);
    }
    if (turn->held_ns >= STALL_NS_MIN)
        stall_keep(&(struct stall){.record = turn->record,
                                   .detail = turn->detail,
                                   .pid = (uint32_t)process_id(),
                                   .thread = turn->thread,
                                   .shared = RELAXED_LOAD(&charge->debt->meter->key) ==
                                             key_for(charge->lock, QUEUE_SHARED),
                                   .lock = (uintptr_t)charge->lock,
                                   .started_ns = until_ns - turn->held_ns,
                                   .ns = turn->held_ns,
                                   .blamed_ns = ns,
                                   .blamed_at_ns = charge->debt->until_ns});
}

/*
 * Charges the turns that this thread waited through with the time before its wake-up, takes that
 * time off `own`, and leaves those turns for the sleeper. Returns how much of the debt is left.
 */
static SLOW_PATH uint64_t pass_on(struct charge *charge, struct record *victim, struct turn *own,
                                  bool inherits)
{
    const struct debt *debt = charge->debt;
    struct inheritance *inheritance = inheritance_of(victim->site.kind);
    const uint32_t number =
        atomic_fetch_add_explicit(&common->batons_made, 1, memory_order_relaxed) + 1;
    struct baton *baton = &common->batons[number % BATONS];
    uint64_t before_ns = 0;
    struct turns turns = {0};
    if (inherits && inheritance->key != 0 && inheritance->woken_ns > debt->from_ns &&
        inheritance->woken_ns <= debt->until_ns &&
        inheritance->caller - victim->site.caller + SAME_CODE_BYTES <= 2 * SAME_CODE_BYTES) {
        own->held_ns = debt->until_ns - inheritance->woken_ns;
        before_ns = debt->ns > own->held_ns ? debt->ns - own->held_ns : 0;
        turns = inheritance->turns;
        record_add(victim, FIGURE_UNHELD_NS,
                   turns_share(&turns, before_ns, inheritance->woken_ns, charge_turn, charge));
    }
    turns_add(&turns, own);
    baton->turns = turns;
    RELAXED_STORE(&baton->number, number);
    RELAXED_STORE(&debt->meter->baton, number);
    return debt->ns - before_ns;
}

void blame_charge(const struct debt *debt, struct origin *origin, bool inherits)
{
    struct record *victim = record_at(RELAXED_LOAD(&debt->meter->victim));
    struct charge charge = {.debt = debt, .lock = origin->lock};
    if (!victim || thread_is_borrowed() || !per_thread_ready() ||
        (debt->in_doubt && recount_is_due(debt->meter, debt->until_ns) &&
         recount(debt->meter, origin->lock, debt->until_ns)))
        return;
    origin->kind = (enum lock_kind)(victim->site.kind % KIND_COUNT);
    origin->role = STACK_HOLDER;
    origin->victim = origin->context ? NULL : victim;
    (void)thread_claim_slot(origin->kind, debt->until_ns); /* for its name */
    const struct site_entries entries = OWN(taker).lock == origin->lock && !origin->callers
                                            ? entries_of_taker(*origin)
                                            : site_entries_for(origin, false);
    struct turn own = {.record = entry_ref(entries.record),
                       .detail = entry_ref(entries.detail),
                       .thread = thread_id(),
                       .held_ns = debt->until_ns - debt->from_ns};
    uint64_t ns = debt->ns;
    if (kind_has(origin->kind, ABILITY_IDLE)) {
        /* A thread that wakes the word that it slept on shows that the word is the lock's. */
        if (inheritance_of(origin->kind)->key == RELAXED_LOAD(&debt->meter->key))
            inheritance_of(origin->kind)->key = 0;
        else if (debt->waiters == 1)
            ns = pass_on(&charge, victim, &own, inherits);
    }
    charge.holds = debt->holds;
    charge_turn(&charge, &own, ns, debt->until_ns);
    choice_follow_stacks();
    if (entries.record && (modes() & MODE_STACKS) && !kind_has(origin->kind, ABILITY_LOCKED))
        stack_add(stacks_sample(entries.record, STACK_HOLDER, debt->until_ns), ns);
}

void blame_caller(const struct debt *debt, enum lock_kind kind, const volatile void *lock,
                  const void *caller)
{
    if (debt->ns > 0)
        blame_charge(debt, &(struct origin){.kind = kind, .caller = caller, .lock = lock}, false);
}

void blame_releaser(enum lock_kind kind, const volatile void *lock, enum queue queue,
                    const void *caller)
{
    const struct debt debt = blame_release(lock, queue);
    blame_caller(&debt, kind, lock, caller);
}
