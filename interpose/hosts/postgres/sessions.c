#include "interpose/hosts/postgres/sessions.h"

#include <string.h>

#include "interpose/hosts/postgres/context.h"
#include "interpose/hosts/postgres/loader.h"

enum {
    FIRST_VERSION = 14,
    CHAIN_MAX = 128,
    APPLICATION_MAX = 64,
    /* In PGPROC, from `leader` and from `mode`. */
    GROUP_MEMBERS = 8,
    GROUP_LINK = 24,
    WAIT_START = 8,
    /* In GlobalTransactionData, and the last two from its gid. */
    PREPARED_AT = 16,
    PREPARED_XID = 40,
    PREPARED_OWNER = -11,
    PREPARED_VALID = -3,
    RELATION_OID = 72, /* in RelationData, where the OID and database to lock follow */
    INDEX_HEADER_MAX = 128
};

/* Sizes, and the offsets of fields. The first ten are of PGPROC. */
static const struct layout {
    uint16_t size, pid, xid, number, database, lock, link, mode, leader, wait_event;
    uint16_t status_size, gid, index;
} layouts[] = {{880, 64, 52, 76, 80, 112, 0, 128, 840, 712, 432, 55, 304},
               {880, 64, 52, 76, 80, 112, 0, 128, 840, 712, 432, 55, 304},
               {880, 64, 52, 76, 80, 112, 0, 128, 840, 712, 432, 55, 320},
               {888, 60, 52, 68, 76, 112, 0, 128, 848, 712, 432, 55, 328},
               {832, 60, 52, 68, 76, 112, 0, 128, 792, 712, 440, 55, 328},
               {896, 24, 60, 52, 32, 424, 432, 456, 384, 856, 440, 59, 328}},
  *layout;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type */
#define FIELD(type, base, offset) (*(const volatile type *)((uintptr_t)(base) + (offset)))

/* A list is a ring through its head. */
struct link {
    uintptr_t previous;
    uintptr_t next;
};

/* The starts of LOCK and PROCLOCK. */
struct lock {
    struct lock_tag tag;
    uint32_t granted;
    uint32_t wanted;
    struct link holders;
    struct link queue;
    uint32_t queued;
};

struct proc_lock {
    uintptr_t lock;
    uintptr_t proc;
    uintptr_t leader;
    uint32_t modes;
    uint32_t released;
    struct link link;
};

struct own_session own;

static const uintptr_t *const *all_procs;
static const int *session_limit;
static int64_t (*timestamp)(void);

const char *sessions_start(void)
{
    const size_t row = (size_t)(server.version->major - FIRST_VERSION);
    own = (struct own_session){server_symbol("MyProc"), server_symbol("MyBEEntry"),
                               server_symbol("debug_query_string")};
    all_procs = server_symbol("ProcGlobal");
    session_limit = server_symbol("MaxBackends");
    timestamp = (int64_t(*)(void))server_symbol("GetCurrentTimestamp");
    if (row >= sizeof layouts / sizeof *layouts || !own.proc || !own.status || !own.statement ||
        !all_procs || !session_limit || !timestamp)
        return "it lacks symbols that a stock build exports";
    layout = &layouts[row];
    return strcmp(server.event_name(EVENT_LOCK | LOCK_TRANSACTION), "transactionid") == 0 &&
                   strcmp(server.event_name(EVENT_LOCK | LOCK_ADVISORY), "advisory") == 0
               ? NULL
               : "its types of lock differ from a stock build's";
}

uint64_t proc_place(const struct proc *proc)
{
    return (uintptr_t)proc - **all_procs;
}

static const struct proc *proc_at(uintptr_t address)
{
    return (address - **all_procs) % layout->size == 0 ? shared_at(address, layout->size) : NULL;
}

int32_t proc_pid(const struct proc *proc)
{
    return FIELD(int32_t, proc, layout->pid);
}

const char *sessions_check(const struct local_lock *awaited)
{
    const struct proc *proc = *own.proc;
    const volatile struct status *status = *own.status;
    const struct lock *lock = shared_at(awaited->lock, sizeof *lock);
    const struct proc_lock *hold = shared_at(awaited->proc_lock, sizeof *hold);
    if (!lock || !hold || memcmp(&lock->tag, &awaited->tag, sizeof lock->tag) != 0 ||
        hold->lock != awaited->lock || hold->proc != (uintptr_t)proc)
        return "its lock table differs from a stock build's";
    const uintptr_t wanted = FIELD(uintptr_t, proc, layout->lock); /* 0 once it is granted */
    if (!proc_at((uintptr_t)proc) || (wanted != 0 && wanted != awaited->lock) ||
        FIELD(int32_t, proc, layout->mode) != awaited->mode ||
        (uintptr_t)*server.wait_event != (uintptr_t)proc + layout->wait_event)
        return "its PGPROC differs from a stock build's";
    if (status->pid != proc_pid(proc) || status->query != server.query_id() ||
        status->backend_type != *server.backend_type ||
        !shared_at(status->application, APPLICATION_MAX))
        return "its pg_stat_activity differs from a stock build's";
    return NULL;
}

/* Up to version 16 sessions are numbered from 1. */
static ptrdiff_t status_number(const struct proc *proc)
{
    return FIELD(int32_t, proc, layout->number) - (ptrdiff_t)(server.version->major <= 16);
}

const volatile struct status *proc_status(const struct proc *proc)
{
    const uintptr_t size = layout->status_size;
    const bool is_auxiliary = proc_place(*own.proc) / layout->size >= (uint64_t)*session_limit;
    /* There the startup process's status follows the sessions', in version 14 after two others. */
    const ptrdiff_t startup = *session_limit + (server.version->major == 14 ? 2 : 0);
    const ptrdiff_t own_number =
        is_auxiliary && server.version->major <= 16 ? startup : status_number(*own.proc);
    const ptrdiff_t numbers[] = {status_number(proc), startup};
    const int32_t pid = proc_pid(proc);
    for (unsigned i = 0; i < 2 && pid != 0; i++) {
        const volatile struct status *status =
            shared_at((uintptr_t)*own.status + (uintptr_t)(numbers[i] - own_number) * size, size);
        if (status && status->pid == pid)
            return status;
    }
    return NULL;
}

const struct proc *proc_find(int32_t pid, int32_t number)
{
    for (uintptr_t i = 0; i < (uintptr_t)*session_limit; i++) {
        const struct proc *proc = proc_at(**all_procs + i * layout->size);
        if (proc && proc_pid(proc) != 0 &&
            (pid != 0 ? proc_pid(proc) == pid : FIELD(int32_t, proc, layout->number) == number))
            return proc;
    }
    return NULL;
}

static const volatile struct lock *awaited_by(const struct proc *proc, int *mode)
{
    const struct lock *lock = shared_at(FIELD(uintptr_t, proc, layout->lock), sizeof *lock);
    *mode = FIELD(int32_t, proc, layout->mode);
    return *mode > 0 && *mode <= MODE_STRONGEST ? lock : NULL;
}

bool proc_awaits(const struct proc *proc, struct lock_tag *tag, int *mode)
{
    const volatile struct lock *lock = awaited_by(proc, mode);
    if (lock)
        *tag = lock->tag;
    return lock;
}

static const struct proc *leader_of(const struct proc *proc)
{
    const struct proc *leader = proc_at(FIELD(uintptr_t, proc, layout->leader));
    return leader ? leader : proc;
}

/* The members of a parallel query share their locks, all but the right to extend a relation. */
static bool are_rivals(const struct edge *edge, const struct proc *other)
{
    return other && other != edge->waiter &&
           (edge->tag.type == LOCK_EXTEND || leader_of(other) != leader_of(edge->waiter));
}

/* Of several holders, the one with the oldest transaction is the likeliest to be the last to go. */
static void find_holder(struct edge *edge, const volatile struct lock *lock, uint32_t conflicts)
{
    int64_t oldest = INT64_MAX;
    uintptr_t at = lock->holders.next;
    for (int left = 2 * *session_limit; left > 0 && at != (uintptr_t)&lock->holders; left--) {
        const volatile struct proc_lock *hold =
            shared_at(at - offsetof(struct proc_lock, link), sizeof *hold);
        if (!hold || hold->lock != (uintptr_t)lock)
            return;
        const uint32_t modes = hold->modes & conflicts;
        const struct proc *proc = modes ? proc_at(hold->proc) : NULL;
        at = hold->link.next;
        if (!are_rivals(edge, proc))
            continue;
        const volatile struct status *status = proc_status(leader_of(proc));
        const int64_t start = status ? status->transaction_start : 0;
        if (start < oldest) {
            oldest = start;
            edge->holder = proc;
            edge->modes = modes;
        }
    }
}

static void find_waiter_ahead(struct edge *edge, const volatile struct lock *lock,
                              uint32_t conflicts)
{
    uintptr_t at = lock->queue.next;
    for (int left = *session_limit; left > 0 && !edge->holder; left--) {
        const struct proc *proc = proc_at(at - layout->link);
        int mode;
        if (!proc || proc == edge->waiter || awaited_by(proc, &mode) != lock)
            return;
        if ((conflicts >> mode & 1) && are_rivals(edge, proc))
            edge->holder = proc;
        at = FIELD(uintptr_t, proc, layout->link + offsetof(struct link, next));
    }
}

/* By the rules of pg_blocking_pids(). */
static bool find_edge(struct edge *edge, const struct proc *waiter)
{
    static const uint16_t conflicts[] = {0, 0x100, 0x180, 0x1e0, 0x1f0, 0x1d8, 0x1f8, 0x1fc, 0x1fe};
    int mode;
    const volatile struct lock *lock = awaited_by(waiter, &mode);
    if (!lock)
        return false;
    *edge = (struct edge){.waiter = waiter, .tag = lock->tag, .queued = lock->queued};
    find_holder(edge, lock, conflicts[mode]);
    find_waiter_ahead(edge, lock, conflicts[mode]);
    edge->leader = edge->holder ? leader_of(edge->holder) : NULL;
    return edge->holder && awaited_by(waiter, &mode) == lock;
}

/* A parallel query waits if any of its processes does. Its leader is one of its members. */
static bool find_edge_of_group(struct edge *edge, const struct proc *leader)
{
    const struct proc *member = leader;
    uintptr_t at = (uintptr_t)leader + layout->leader + GROUP_MEMBERS;
    for (int left = *session_limit; left > 0 && member; left--) {
        if (find_edge(edge, member))
            return true;
        at = FIELD(uintptr_t, at, offsetof(struct link, next));
        member = proc_at(at - layout->leader - GROUP_LINK);
    }
    return false;
}

static int64_t wait_start(const struct edge *edge)
{
    return FIELD(int64_t, edge->waiter, layout->mode + WAIT_START);
}

/* A cycle has no end, so its root is the session that closed it, or for that one its blocker. */
static unsigned cut_cycle(const struct edge *edges, unsigned from, unsigned count)
{
    unsigned latest = from;
    for (unsigned i = from; i < count; i++)
        latest = wait_start(&edges[i]) > wait_start(&edges[latest]) ? i : latest;
    return latest > 0 ? latest : 1;
}

bool chain_find(struct chain *chain)
{
    static struct edge edges[CHAIN_MAX];
    unsigned count = 1;
    chain->is_cycle = false;
    if (!find_edge(edges, *own.proc))
        return false;
    while (!chain->is_cycle && count < CHAIN_MAX &&
           find_edge_of_group(&edges[count], edges[count - 1].leader)) {
        const struct proc *reached = edges[count++].leader;
        for (unsigned i = 0; i < count && !chain->is_cycle; i++) {
            chain->is_cycle = leader_of(edges[i].waiter) == reached;
            count = chain->is_cycle ? cut_cycle(edges, i, count) : count;
        }
    }
    chain->first = edges[0];
    chain->last = edges[count - 1];
    chain->depth = count;
    return count < CHAIN_MAX;
}

/* Finds the transaction by its id and owner, which also checks the layout. Returns its time. */
static int64_t name_prepared(const struct proc *proc, struct blocking_key *key)
{
    size_t size;
    const uintptr_t *table = shared_memory_find("Prepared Transaction Table", &size);
    /* It has a free list, a count, and then the transactions. */
    for (size_t i = 2; table && i < size / sizeof *table && i - 2 < FIELD(uint32_t, table, 8);
         i++) {
        const char *one = shared_at(table[i], layout->gid + PG_GID_MAX);
        const char *gid = one ? one + layout->gid : NULL;
        if (one && gid[PREPARED_VALID] == 1 &&
            FIELD(uint32_t, gid + PREPARED_OWNER, 0) == key->user &&
            FIELD(uint32_t, one, PREPARED_XID) == FIELD(uint32_t, proc, layout->xid)) {
            text_copy(key->name, sizeof key->name, gid);
            return FIELD(int64_t, one, PREPARED_AT);
        }
    }
    return 0;
}

uint64_t proc_describe(const struct proc *proc, struct blocking_key *key)
{
    const volatile struct status *status = proc_status(proc);
    int64_t since = 0;
    key->pid = proc_pid(proc);
    key->database = FIELD(uint32_t, proc, layout->database);
    key->user = FIELD(uint32_t, proc, layout->database + sizeof key->database);
    if (status) {
        /* Version 18 put "starting" first, and a session that is starting holds no lock for long.
         */
        const uint32_t state = status->state - (server.version->major >= 18);
        key->state = state <= PG_STATE_DISABLED ? (uint8_t)state : PG_STATE_UNKNOWN;
        key->backend_type = backend_type_of(status->backend_type);
        text_copy(key->name, APPLICATION_MAX, shared_at(status->application, APPLICATION_MAX));
        since = status->state_start;
    } else if (key->pid == 0) {
        key->state = PG_STATE_PREPARED;
        since = name_prepared(proc, key);
    }
    const int64_t now = timestamp();
    return since > 0 && since < now ? (uint64_t)(now - since) * 1000 : 0;
}

struct pg_target table_of(const void *relation, bool is_index)
{
    const uint32_t *oids = (const uint32_t *)((const char *)relation + RELATION_OID);
    struct pg_target table = {.database = oids[2], .relation = oids[0]};
    if (oids[0] != oids[1] || (table.database != 0 && table.database != *server.database))
        return (struct pg_target){0};
    /* An index points to its row of pg_index, and then to the header that lies just before that. */
    const uintptr_t row = FIELD(uintptr_t, relation, layout->index);
    const uintptr_t header = FIELD(uintptr_t, relation, layout->index + sizeof row);
    if (is_index && header > UINT16_MAX && header % sizeof row == 0 &&
        row - header - 1 < INDEX_HEADER_MAX && FIELD(uint32_t, row, 0) == table.relation)
        table.relation = FIELD(uint32_t, row, sizeof table.relation);
    return table;
}
