#include "interpose/hosts/postgres/blockers.h"

#include <string.h>

#include "interpose/hosts/postgres/late_ids.h"
#include "profile/eviction.h"
#include "profile/figures.h"

enum {
    ROOT_BITS = 16384
};

/* A server process has one thread. */
static struct {
    struct awaited awaited;
    uint64_t query;
    uint64_t charged_ns; /* the time up to which the wait has been charged */
    struct blocking_key key;
    ref_t entry;
    uint64_t root_ns; /* how long the present root has been so */
    uint64_t longest_ns;
    uint32_t longest_root;
    uint64_t roots[ROOT_BITS / 64]; /* a bit for each that this process may have waited for */
} mine;

struct awaited awaited_from(const struct lock_tag *tag, int mode)
{
    struct awaited awaited = {.target.mode = (uint8_t)(PG_MODE_HEAVY + mode)};
    struct pg_target *target = &awaited.target;
    text_copy(target->type, sizeof target->type, server.event_name(EVENT_LOCK | tag->type));
    if (tag->type <= LOCK_TUPLE) {
        target->database = tag->database;
        target->relation = tag->relation;
    }
    if (tag->type == LOCK_TUPLE) {
        target->form = PG_OBJECT_ROW;
        awaited.object = (uint64_t)tag->block << 16 | tag->tuple;
    } else if (tag->type == LOCK_ADVISORY) {
        target->database = tag->database;
        target->form = tag->tuple == 1 ? PG_OBJECT_KEY : PG_OBJECT_KEY_PAIR;
        awaited.object = (uint64_t)tag->relation << 32 | tag->block;
    }
    return awaited;
}

static struct blocking_entry *blocking_at(ref_t ref)
{
    return entry_at(ref, sizeof(struct blocking_entry));
}

static void flag(struct blocking_entry *entry, enum blocking_flag which, bool is_so)
{
    if (is_so && !(RELAXED_LOAD(&entry->flags) & which))
        atomic_fetch_or_explicit(&entry->flags, which, memory_order_relaxed);
}

static struct blocking_entry *entry_for(const struct blocking_key *key, uint32_t member,
                                        int32_t waiter, uint64_t object)
{
    uint64_t hash = member;
    const size_t length = offsetof(struct blocking_key, name) + strlen(key->name);
    for (size_t at = 0; at < length; at += sizeof hash) {
        uint64_t word;
        memcpy(&word, (const char *)key + at, sizeof word);
        hash = key_mix(hash, word);
    }
    hash = evictable_key(ENTRY_BLOCKING, hash, 0);
    struct blocking_entry *entry = entry_find(hash, sizeof *entry);
    if (entry || !(entry = entry_obtain(ENTRY_BLOCKING, sizeof *entry, NULL)))
        return entry;
    entry->key = *key;
    entry->member = member;
    entry->waiter_pid = waiter;
    entry->object = object;
    return entry_publish(&entry->entry, hash, sizeof *entry);
}

void blocking_begin(const struct awaited *awaited, uint64_t query, uint64_t now)
{
    struct awaited *shown = journal_awaited(*own.proc);
    if (shown)
        *shown = *awaited;
    mine.awaited = *awaited;
    mine.query = query;
    mine.charged_ns = now;
    mine.root_ns = mine.longest_ns = mine.longest_root = 0;
}

uint32_t blocking_charge(uint64_t now)
{
    struct blocking_entry *entry = blocking_at(mine.entry);
    if (entry && now > mine.charged_ns) {
        counter_add(&entry->ns, now - mine.charged_ns);
        RELAXED_STORE(&entry->last_ns, now);
        entry_touch(&entry->entry);
        mine.root_ns += now - mine.charged_ns;
        mine.charged_ns = now;
    }
    if (mine.root_ns > mine.longest_ns) {
        mine.longest_ns = mine.root_ns;
        mine.longest_root = (uint32_t)mine.key.pid;
    }
    return mine.longest_root;
}

/* A wait counts once for each root, in the last state that the root had. */
static void leave(bool leaves_root)
{
    struct blocking_entry *entry = blocking_at(mine.entry);
    mine.entry = 0;
    if (!entry)
        return;
    counter_add(&entry->waiting, UINT64_MAX);
    if (!leaves_root)
        return;
    const uint64_t bit = (key_mix((uint32_t)mine.key.pid, mine.key.query) >> 1) % ROOT_BITS;
    counter_add(&entry->waits, 1);
    flag(entry, BLOCKING_REPEATS, mine.roots[bit / 64] >> bit % 64 & 1);
    mine.roots[bit / 64] |= UINT64_C(1) << bit % 64;
    mine.root_ns = 0;
}

void blocking_end(void)
{
    struct awaited *shown = mine.entry ? journal_awaited(*own.proc) : NULL;
    if (shown)
        shown->ended_ns = mine.charged_ns;
    leave(true);
}

static struct blocking_entry *enter(const struct blocking_key *key)
{
    const int32_t pid = proc_pid(*own.proc);
    struct blocking_entry *entry = entry_for(key, 0, pid, mine.awaited.object);
    mine.key = *key;
    mine.entry = entry_ref(entry);
    if (!entry)
        return NULL;
    counter_add(&entry->waiting, 1);
    flag(entry, BLOCKING_MANY_WAITERS, entry->waiter_pid != pid);
    flag(entry, BLOCKING_MANY_OBJECTS, entry->object != mine.awaited.object);
    if (mine.query != 0)
        blocking_name_waiter(entry, mine.query);
    else
        late_ids_await(mine.entry, true);
    return entry;
}

void blocking_look(const struct chain *chain, uint64_t now)
{
    bool several;
    struct blocking_key key = {.query = journal_statement(&chain->last, &several),
                               .deadlocked = chain->is_cycle,
                               .depth = chain->depth < BLOCKING_DEPTH_MAX ? (uint8_t)chain->depth
                                                                          : BLOCKING_DEPTH_MAX,
                               .target = mine.awaited.target};
    const uint64_t state_ns = proc_describe(chain->last.leader, &key);
    const volatile struct status *status = proc_status(chain->last.leader);
    struct blocking_entry *entry = blocking_at(mine.entry);
    if (entry && memcmp(&key, &mine.key, sizeof key) != 0) {
        /* A new root became one when its own wait ended, and a state has a time of its own. */
        const struct awaited *its = journal_awaited(chain->last.leader);
        const bool is_new = key.pid != mine.key.pid || key.query != mine.key.query;
        const uint64_t changed_ns = is_new && its ? its->ended_ns : now - state_ns;
        const bool is_known = changed_ns > mine.charged_ns && changed_ns <= now;
        (void)blocking_charge(is_known ? changed_ns : (mine.charged_ns + now) / 2);
        leave(is_new);
        entry = NULL;
    }
    if (!entry && !(entry = enter(&key)))
        return;
    flag(entry, BLOCKING_SEVERAL_STATEMENTS, several);
    RELAXED_STORE(&entry->last_ns, now);
    if (status && status->query != 0)
        RELAXED_STORE(&entry->last_query, status->query);
    if (state_ns > RELAXED_LOAD(&entry->state_ns))
        RELAXED_STORE(&entry->state_ns, state_ns);
    (void)blocking_charge(now);
}

void deadlock_add_member(int32_t pid, const struct awaited *own_wait)
{
    static uint64_t found_ns;
    static ref_t first;
    static uint32_t members;
    const struct proc *proc = proc_find(pid, 0);
    const volatile struct status *status = proc ? proc_status(proc) : NULL;
    const struct awaited *shown = proc ? journal_awaited(proc) : NULL;
    struct awaited awaited = shown ? *shown : (struct awaited){0};
    struct lock_tag tag;
    int mode;
    if (proc == *own.proc) {
        counter_add(&segment.header->deadlocks, 1);
        found_ns = system_now();
        members = 0;
        awaited = *own_wait;
    } else if (!shown && proc && proc_awaits(proc, &tag, &mode)) {
        awaited = awaited_from(&tag, mode);
    }
    const struct blocking_key key = {.deadlock_ns = found_ns, .target = awaited.target};
    struct blocking_entry *entry = entry_for(&key, members, pid, awaited.object);
    if (members++ == 0)
        first = entry_ref(entry);
    if (entry) {
        RELAXED_STORE(&entry->waiter_query, status ? status->query : 0);
        RELAXED_STORE(&entry->waits, 1);
    }
    if ((entry = blocking_at(first)))
        RELAXED_STORE(&entry->members, members);
}
