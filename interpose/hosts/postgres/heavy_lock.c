/*
 * Heavyweight locks, and the other waits for a session or a server that sleep on a latch.
 *
 * ProcSleep knows which lock is wanted, and sleeps in WaitLatch, several times if it is woken to
 * look for a deadlock. Between two sleeps it may leave by longjmp or end the process. So the wait
 * is parked after each sleep, and the last one parked is the whole wait.
 */
#include <string.h>

#include "interpose/hosts/postgres/blockers.h"
#include "interpose/hosts/postgres/hooks.h"
#include "interpose/hosts/postgres/late_ids.h"
#include "interpose/platform/state.h"
#include "interpose/record/wait.h"

#define ORIGINAL(patch, hook) ((__typeof__(hook) *)heavy_patches[patch].original)

enum {
    LATCH_TIMEOUT = 8, /* WL_TIMEOUT */
    ACQUIRED_ANEW = 1, /* LOCKACQUIRE_OK; 0 is a refusal, and the rest mean that it was held */
    WAIT_FOR_UNIQUE_KEY = 5, /* XLTW_InsertIndex */
    FIRST_USER_OID = 16384,
    /* The time between looks doubles, and is longer in a long queue, whose every look costs more.
     */
    FIRST_LOOK_MS = 25,
    USUAL_LOOK_MS = 100,
    LATEST_LOOK_MS = 1000
};

/* The lock manager's own functions. The site is the code that called the outermost of them. */
static const char *const wrapper_names[] = {"LockAcquireExtended",
                                            "LockAcquire",
                                            "LockRelationOid",
                                            "LockRelationId",
                                            "LockRelation",
                                            "LockRelationForExtension",
                                            "LockPage",
                                            "LockTuple",
                                            "XactLockTableWait",
                                            "VirtualXactLock",
                                            "SpeculativeInsertionWait",
                                            "LockDatabaseObject",
                                            "LockSharedObject",
                                            "ProcWaitForSignal"};

/* Outside the class Lock, these are waits for another session or server. */
static const struct {
    uint32_t class;
    const char *name;
} other_waits[] = {{EVENT_IPC, "SyncRep"},
                   {EVENT_IPC, "SafeSnapshot"},
                   {EVENT_IPC, "RecoveryConflictSnapshot"},
                   {EVENT_IPC, "RecoveryConflictTablespace"},
                   {EVENT_BUFFER, "BufferPin"},
                   {EVENT_BUFFER, "BufferCleanup"}};

enum {
    WRAPPER_COUNT = sizeof wrapper_names / sizeof *wrapper_names,
    OTHER_WAIT_COUNT = sizeof other_waits / sizeof *other_waits
};

static struct symbol wrappers[WRAPPER_COUNT];
static struct symbol deadlock_reporter;
static uint32_t other_events[OTHER_WAIT_COUNT];

/* A server process has one thread. */
static struct {
    bool has_sessions; /* their layout has not been found to differ */
    bool is_checked;
    const struct lock_tag *requested; /* valid while the request lasts */
    int requested_mode;
    struct awaited row; /* that a wait for a transaction stands for */
    int64_t row_statement;
    int32_t virtual_owner;         /* of the last virtual transaction that was found running */
    const struct local_lock *lock; /* NULL outside ProcSleep, unless an error left it */
    struct lock_tag tag;
    const void *caller;
    uint32_t event;
    bool is_blamed;
    long look_ms;
    uint64_t sleeps;
    ref_t record;
    struct wait wait;
} mine;

void heavy_lock_start(bool has_sessions)
{
    for (unsigned i = 0; i < WRAPPER_COUNT; i++)
        wrappers[i] = symbol_in(object_of_program(), wrapper_names[i]);
    for (unsigned i = 0; i < OTHER_WAIT_COUNT; i++)
        other_events[i] = event_named(other_waits[i].class, other_waits[i].name);
    deadlock_reporter = symbol_in(object_of_program(), "DeadLockReport");
    mine.has_sessions = has_sessions && segment.header;
}

static bool is_recording(void)
{
    return !(modes() & MODE_OFF) && segment.header;
}

static bool knows_sessions(void)
{
    return mine.has_sessions && *own.proc && *own.status && is_recording();
}

static int acquire_hook(const struct lock_tag *tag, int mode, uintptr_t for_session,
                        uintptr_t fourth, uintptr_t fifth, uintptr_t sixth, uintptr_t seventh)
{
    mine.requested = tag;
    mine.requested_mode = mode;
    if (tag->type == LOCK_ADVISORY)
        advisory_credit = ADVISORY_CREDIT;
    else if (advisory_credit > 0)
        advisory_credit--;
    const int result = ORIGINAL(PATCH_LOCK_ACQUIRE, acquire_hook)(tag, mode, for_session, fourth,
                                                                  fifth, sixth, seventh);
    /* Reading and writing the catalogs is frequent, and their weak locks are soon given back. */
    const bool is_noted = tag->type == LOCK_RELATION
                              ? tag->relation >= FIRST_USER_OID || mode > MODE_ROW_EXCLUSIVE
                              : tag->type >= LOCK_OBJECT;
    if (is_noted && result != 0 && mine.has_sessions)
        journal_note(tag, mode, (uint8_t)for_session, result == ACQUIRED_ANEW);
    return result;
}

/* Rewriting follows the analysis that gives a statement its id. */
static void *rewrite_hook(void *query)
{
    if (mine.has_sessions && *own.status) {
        journal_settle();
        late_ids_settle();
    }
    return ORIGINAL(PATCH_REWRITE, rewrite_hook)(query);
}

static void row_wait_hook(uint32_t transaction, const void *relation, const uint16_t *row, int why)
{
    mine.row_statement = 0;
    if (relation && knows_sessions()) {
        const bool is_key = why == WAIT_FOR_UNIQUE_KEY; /* then the row is the waiter's own */
        mine.row = (struct awaited){.target = table_of(relation, is_key)};
        if (row && !is_key) {
            mine.row.target.form = PG_OBJECT_ROW;
            mine.row.object = ((uint64_t)row[0] << 16 | row[1]) << 16 | row[2];
        }
        mine.row_statement = mine.row.target.relation != 0 ? (*own.status)->statement_start : 0;
    }
    ORIGINAL(PATCH_ROW_WAIT, row_wait_hook)(transaction, relation, row, why);
    mine.row_statement = 0;
}

static struct awaited awaited_now(const struct lock_tag *tag, int mode)
{
    struct awaited awaited = awaited_from(tag, mode);
    if (tag->type == LOCK_TRANSACTION && mine.row_statement != 0 &&
        mine.row_statement == (*own.status)->statement_start) {
        awaited.target.database = mine.row.target.database;
        awaited.target.relation = mine.row.target.relation;
        awaited.target.form = mine.row.target.form;
        awaited.object = mine.row.object;
    }
    return awaited;
}

static void stop_blaming(void)
{
    if (mine.is_blamed)
        blocking_end();
    mine.is_blamed = false;
}

/* It has one to three arguments, by version. Up to 17 it begins with an LWLock held. */
static int proc_sleep_hook(const struct local_lock *lock, uintptr_t second, uintptr_t third,
                           uintptr_t unused, const void *caller)
{
    mine.lock = lock;
    mine.tag = lock->tag;
    mine.caller = caller;
    mine.sleeps = 0;
    const int status =
        ORIGINAL(PATCH_PROC_SLEEP, proc_sleep_hook)(lock, second, third, unused, caller);
    mine.lock = NULL;
    stop_blaming();
    return status;
}

/* A process leaves a queue without the lock on a time-out, a cancel or a deadlock. */
static void leave_queue_hook(const void *proc, uint32_t hash)
{
    struct record *record = mine.lock && mine.sleeps > 0 ? record_at(mine.record) : NULL;
    if (record)
        record_add(record, FIGURE_TIMEOUTS, 1);
    mine.record = 0;
    stop_blaming();
    ORIGINAL(PATCH_LEAVE_QUEUE, leave_queue_hook)(proc, hash);
}

/* The report of a deadlock asks for each member's statement. */
static const char *member_hook(int pid, uintptr_t checks_user, uintptr_t third, uintptr_t fourth,
                               const void *caller)
{
    if (knows_sessions() && mine.requested &&
        symbol_covers(&deadlock_reporter, (uintptr_t)caller - 1)) {
        const struct awaited wanted = awaited_now(mine.requested, mine.requested_mode);
        deadlock_add_member(pid, &wanted);
    }
    return ORIGINAL(PATCH_MEMBER, member_hook)(pid, checks_user, third, fourth, caller);
}

/* A transaction that is being prepared asks for the PGPROC that is to take its locks over. */
static const struct proc *prepared_hook(uintptr_t transaction, uintptr_t is_locked)
{
    const struct proc *proc = ORIGINAL(PATCH_PREPARED, prepared_hook)(transaction, is_locked);
    if (knows_sessions())
        journal_bequeath(proc);
    return proc;
}

static void begin(struct origin origin, const struct awaited *awaited)
{
    uint64_t context[CONTEXT_COUNT];
    origin.lock_name = server.event_name(origin.event);
    origin.context = context_of_session(context);
    /* A sleep for an LWLock, as in the deadlock check, splits a wait but not its blame. */
    const bool goes_on =
        mine.is_blamed && mine.lock && mine.sleeps > 0 && mine.event == origin.event;
    if (!goes_on)
        stop_blaming();
    mine.event = origin.event;
    mine.is_blamed = awaited && knows_sessions();
    if (awaited) {
        const struct pg_target *target = &awaited->target;
        origin.lock = (const void *)(uintptr_t)awaited->object;
        context[CONTEXT_MODE] = target->mode;
        context[CONTEXT_INSTANCE] = target->form;
        if (target->relation != 0)
            context[CONTEXT_RELATION] = pg_relation_word(target->database, target->relation);
        if (target->form == PG_OBJECT_ROW || mine.tag.type == LOCK_PAGE)
            context_add_block(context, 0,
                              target->form ? (uint32_t)(awaited->object >> 16) : mine.tag.block);
    }
    const bool is_late = mine.is_blamed && context[CONTEXT_QUERY] == 0;
    context[CONTEXT_STATEMENT] = is_late ? statement_shape() : 0;
    wait_begin(&mine.wait, &origin);
    const struct detail *detail = mine.wait.thread != 0 ? detail_at(mine.wait.detail_ref) : NULL;
    mine.record = mine.wait.thread != 0 ? mine.wait.record_ref : 0;
    mine.sleeps = 0;
    mine.look_ms = FIRST_LOOK_MS;
    if (is_late)
        late_ids_await(entry_ref(detail), false);
    if (mine.is_blamed && !goes_on)
        blocking_begin(awaited, (detail ? detail->context : context)[CONTEXT_QUERY],
                       mine.wait.started_ns);
}

static void begin_for_lock(uint32_t event, const void *caller)
{
    /* The event names the lock's type too, which checks the tag's layout. */
    if (!mine.lock || event != (EVENT_LOCK | mine.tag.type) || mine.lock->mode <= 0 ||
        mine.lock->mode > MODE_STRONGEST) {
        begin((struct origin){.kind = KIND_PG_LOCK, .caller = caller, .event = event}, NULL);
        return;
    }
    const char *obstacle = knows_sessions() && !mine.is_checked ? sessions_check(mine.lock) : NULL;
    mine.is_checked = true;
    if (obstacle) {
        mine.has_sessions = false;
        note_hook("blockers", NOTE_FAILED, obstacle);
    }
    const struct awaited awaited = awaited_now(&mine.tag, mine.lock->mode);
    begin((struct origin){.kind = KIND_PG_LOCK,
                          .caller = caller_beyond(mine.caller, wrappers, WRAPPER_COUNT),
                          .event = event},
          &awaited);
}

static bool resumes(void)
{
    return mine.sleeps > 0 && mine.wait.thread != 0 && wait_resume(&mine.wait);
}

/* The slot shows who is directly in the way, and a stall shows the root. */
static void look(const struct chain *chain)
{
    blocking_look(chain, system_now());
    if (mine.wait.thread != 0 && mine.wait.slot)
        RELAXED_STORE(&mine.wait.slot->waits[mine.wait.level.index].holder,
                      (uint32_t)proc_pid(chain->first.leader));
}

static void park(void)
{
    const uint64_t now = system_now();
    if (mine.is_blamed)
        mine.wait.holder = blocking_charge(now);
    wait_park(&mine.wait, now, UNSEEN, ++mine.sleeps);
}

/* Returns the milliseconds until the next look. */
static long look_at_chain(void)
{
    struct chain chain;
    const long usual = mine.look_ms;
    mine.look_ms = usual < USUAL_LOOK_MS ? 2 * usual : usual;
    /* A second try gets past a list that was being changed. */
    for (unsigned tries = 0; tries < 2; tries++) {
        if (chain_find(&chain)) {
            const long queued = chain.first.queued;
            look(&chain);
            return queued < usual ? usual : queued < LATEST_LOOK_MS ? queued : LATEST_LOOK_MS;
        }
    }
    return usual;
}

static bool is_other_wait(uint32_t event)
{
    for (unsigned i = 0; i < OTHER_WAIT_COUNT; i++) {
        if (event == other_events[i])
            return event != 0;
    }
    return false;
}

static int wait_latch_hook(void *latch, int reasons, long timeout, uint32_t event,
                           const void *caller)
{
    __typeof__(wait_latch_hook) *original = ORIGINAL(PATCH_WAIT_LATCH, wait_latch_hook);
    const bool is_lock = event_class(event) == EVENT_LOCK;
    if (!(is_lock || is_other_wait(event)) || !is_recording())
        return original(latch, reasons, timeout, event, caller);
    if (!is_lock)
        begin((struct origin){.kind = KIND_PG_WAIT,
                              .caller = caller_beyond(caller, wrappers, WRAPPER_COUNT),
                              .event = event},
              NULL);
    else if (!mine.lock || !resumes())
        begin_for_lock(event, caller);
    int result = LATCH_TIMEOUT;
    if (!mine.is_blamed || (reasons & LATCH_TIMEOUT)) {
        result = original(latch, reasons, timeout, event, caller);
    } else {
        while (result == LATCH_TIMEOUT) {
            **server.wait_event = event; /* the session is waiting during a look too */
            result = original(latch, reasons | LATCH_TIMEOUT, look_at_chain(), event, caller);
        }
    }
    park();
    return result;
}

/* Replay polls each transaction that it conflicts with. The id begins with its session's number. */
static bool virtual_lock_hook(uint64_t transaction, uintptr_t waits)
{
    const bool has_ended = ORIGINAL(PATCH_VIRTUAL_LOCK, virtual_lock_hook)(transaction, waits);
    mine.virtual_owner = (int32_t)(uint32_t)transaction;
    if (has_ended && !(uint8_t)waits) {
        stop_blaming();
        mine.sleeps = 0;
    }
    return has_ended;
}

static void nap_hook(long microseconds, uintptr_t second, uintptr_t third, uintptr_t fourth,
                     const void *caller)
{
    const uint32_t event = **server.wait_event;
    const bool is_conflict = is_other_wait(event) && is_recording();
    if (is_conflict && (mine.event != event || !resumes())) {
        struct awaited awaited = {0};
        text_copy(awaited.target.type, sizeof awaited.target.type, server.event_name(event));
        mine.tag = (struct lock_tag){.type = LOCK_VIRTUAL_TRANSACTION};
        begin((struct origin){.kind = KIND_PG_WAIT, .caller = caller, .event = event}, &awaited);
    }
    const struct proc *owner =
        is_conflict && mine.is_blamed ? proc_find(0, mine.virtual_owner) : NULL;
    const struct edge edge = {.holder = owner, .leader = owner, .tag = mine.tag};
    if (owner)
        look(&(struct chain){edge, edge, .depth = 1});
    ORIGINAL(PATCH_NAP, nap_hook)(microseconds, second, third, fourth, caller);
    if (is_conflict)
        park();
}

struct patch heavy_patches[HEAVY_PATCH_COUNT] = {
    [PATCH_WAIT_LATCH] = {HOOK("WaitLatch", wait_latch_hook)},
    [PATCH_PROC_SLEEP] = {HOOK("ProcSleep", proc_sleep_hook)},
    [PATCH_LEAVE_QUEUE] = {HOOK("RemoveFromWaitQueue", leave_queue_hook)},
    [PATCH_NAP] = {HOOK("pg_usleep", nap_hook)},
    [PATCH_LOCK_ACQUIRE] = {HOOK("LockAcquireExtended", acquire_hook), .takes_all = true},
    [PATCH_REWRITE] = {HOOK("QueryRewrite", rewrite_hook)},
    [PATCH_ROW_WAIT] = {HOOK("XactLockTableWait", row_wait_hook)},
    [PATCH_VIRTUAL_LOCK] = {HOOK("VirtualXactLock", virtual_lock_hook)},
    [PATCH_MEMBER] = {HOOK("pgstat_get_backend_current_activity", member_hook)},
    [PATCH_PREPARED] = {HOOK("TwoPhaseGetDummyProc", prepared_hook)}};
