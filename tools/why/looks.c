/*
 * One look is not a moment: threads move while it is taken, so it can show a cycle that never was.
 * But a thread that stayed in one wait from one look to the next released nothing in between. If
 * both looks find the same holders too, the cycle is real.
 */
#include "tools/why/looks.h"

#include <errno.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/proc/processes.h"

enum {
    /* A thread that keeps waking must be found in the same plight this many times in a row. */
    LOOKS_FOR_RESTLESS = 5,
    /* A slow reader gets this long to show itself, unless so many threads make the looks dear. */
    LOOKS_FOR_WRITERS = 15,
    MANY_THREADS = 500,
    FOREIGN_PROCESSES_MAX = 256
};

/* What serves for the length of one look. */
struct look {
    struct looks *looks;
    size_t known;               /* how many of the looks' threads are in order */
    bool own;                   /* the process in hand is not foreign */
    struct thread_finder slots; /* for the ids in the segment */
    struct {
        const struct thread_finder *finder;
        int32_t holder;
        bool alive;
        struct thread_identity identity;
    } last;
};

static int by_thread(const void *a, const void *b)
{
    return order_numbers((uint32_t)((const struct watched *)a)->thread,
                         (uint32_t)((const struct watched *)b)->thread);
}

static struct watched *find_among(struct watched *threads, size_t count, int32_t thread)
{
    return count ? bsearch(&(struct watched){.thread = thread}, threads, count, sizeof *threads,
                           by_thread)
                 : NULL;
}

struct watched *looks_find(const struct looks *looks, int32_t thread)
{
    return find_among(looks->threads, looks->count, thread);
}

void looks_add_process(struct looks *looks, int32_t pid, bool own)
{
    if (pid == getpid() || (!own && looks->pids.count >= looks->own.count + FOREIGN_PROCESSES_MAX))
        return;
    ids_add(&looks->pids, pid);
    if (own)
        ids_add(&looks->own, pid);
}

/* A holder that is not among the living keeps its own number, negated. */
static void add_holder(struct look *look, const struct thread_finder *finder, struct sighting *now,
                       int32_t holder)
{
    /* Thousands of waiters may have one holder. */
    if (look->last.finder != finder || look->last.holder != holder)
        look->last.alive = thread_find(finder, holder, 0, &look->last.identity);
    look->last.finder = finder;
    look->last.holder = holder;
    struct thread_identity identity = look->last.identity;
    bool alive = look->last.alive;
    if (alive && identity.pid == 0)
        return; /* /proc hides it */
    /* A private lock can bear an unrelated id: fork() copied it, or the id was used again. */
    alive &= now->sleep.shared || identity.pid == now->status.pid;
    /* Only a living thread proves that the memory was a stream's lock, and not another of glibc's.
     */
    if (!alive && now->sleep.use == USE_LIBC)
        return;
    ids_add(&now->holders, alive ? identity.thread : -holder);
    if (alive)
        looks_add_process(look->looks, identity.pid, look->own);
}

static void add_noted_holders(struct look *look, struct sighting *now)
{
    const struct segment_copy *copy = look->looks->snapshot->copy;
    const struct wait_copy *wait = now->slot_wait;
    bool postgres =
        now->kind == KIND_LWLOCK || now->kind == KIND_S_LOCK || now->kind == KIND_PG_LOCK;
    now->sleep.shared = true;
    for (const struct thread_copy *other = copy->threads;
         wait->lock && other < copy->threads + copy->thread_count; other++) {
        for (size_t i = 0; i < SLOT_HOLDS; i++) {
            if (other->holds[i].lock == wait->lock &&
                (postgres || other->pid == copy->threads[wait->owner].pid))
                add_holder(look, &look->slots, now, other->thread);
        }
    }
    if (now->holders.count > 0)
        return;
    /* The lock's latest waiter has the latest news. */
    for (const struct wait_copy *other = copy->waits; other < copy->waits + copy->wait_count;
         other++) {
        if (wait->lock && other->lock == wait->lock && other->started_ns > wait->started_ns &&
            other->holder && copy->threads[other->owner].pid == copy->threads[wait->owner].pid)
            wait = other;
    }
    now->holders_noted = wait->holder != 0;
    if (wait->holder)
        add_holder(look, &look->slots, now, wait->holder);
}

static bool find_in_slot(struct look *look, int32_t thread, struct sighting *now)
{
    const struct segment_copy *copy = look->looks->snapshot ? look->looks->snapshot->copy : NULL;
    for (size_t i = 0; copy && i < copy->wait_count; i++) {
        /* A run of yields comes and goes between looks, and only the stack tells what it is for. */
        if (copy->tallies[copy->waits[i].tally].site.kind == KIND_YIELD)
            continue;
        if (copy->waits[i].thread == thread)
            now->slot_wait = &copy->waits[i]; /* the innermost is the last */
    }
    if (!copy || !now->slot_wait)
        return false;
    now->source = WAIT_FOUND_IN_SLOT;
    now->kind = (enum lock_kind)copy->tallies[now->slot_wait->tally].site.kind;
    now->started_ns = now->slot_wait->started_ns;
    now->sleep.lock = now->slot_wait->lock;
    now->sleep.timed = now->slot_wait->timed;
    now->sleep.use = futex_use_of(now->kind);
    if (!futex_sleep_read_holder(thread, &now->sleep))
        add_noted_holders(look, now);
    else if (now->sleep.holder)
        add_holder(look, &look->slots, now, now->sleep.holder);
    return true;
}

static void find_in_kernel(struct look *look, const struct watched *thread, struct sighting *now,
                           struct thread_finder *finder, bool *has_finder)
{
    if (!thread->space || !call_is_futex_sleep(&now->call))
        return;
    struct futex_sleep sleep = futex_sleep_read(
        thread->thread, &now->call,
        place_may_be_glibcs_lock(thread->space, now->call.pc + 1, look->looks->pool));
    /* A condition wait ends by taking its mutex again, of which the slot knows nothing. */
    if (now->source == WAIT_FOUND_IN_SLOT && (now->kind != KIND_COND || sleep.use != USE_MUTEX))
        return;
    /* A backend's naps are not the program's time-out. */
    sleep.timed &= place_role(space_place(thread->space, now->call.pc)) != IMAGE_SHIM;
    free(now->holders.items);
    *now = (struct sighting){now->status, now->call, WAIT_FOUND_IN_KERNEL,
                             futex_use_kind(sleep.use), .sleep = sleep};
    if (!sleep.holder)
        return;
    if (!*has_finder)
        *finder = thread_finder_beside(thread->thread);
    *has_finder = true;
    add_holder(look, finder, now, sleep.holder);
}

static void find_at_peers(struct look *look, struct watched *thread, struct sighting *now)
{
    struct peers *peers = &now->peers;
    if (now->source != WAIT_FOUND_NOWHERE)
        return;
    if (thread->looks > 0 && now->status.sleeps == thread->now.status.sleeps &&
        !thread->now.peers.measured) {
        *peers = thread->now.peers;
        thread->now.peers.pids = (struct ids){0};
    } else {
        *peers = peers_find(&look->looks->census, thread->thread, thread->pid, &now->call);
    }
    if (peers->wait == PEERS_NONE)
        return;
    now->source = WAIT_FOUND_AT_PEERS;
    now->kind = peers->wait == PEERS_FILE_LOCK ? KIND_MUTEX : KIND_OTHER;
    thread->peers_read |= thread->looks > 0 && peers->progress != thread->now.peers.progress;
    for (size_t i = 0; i < peers->pids.count; i++)
        looks_add_process(look->looks, peers->pids.items[i],
                          look->own &&
                              (peers->wait == PEERS_CHILD || peers->wait == PEERS_FILE_LOCK));
}

static bool same_ids(const struct ids *a, const struct ids *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = ids_have(b, a->items[i]);
    return same;
}

static void compare_and_keep(struct watched *thread, const struct sighting *now)
{
    const struct sighting *before = &thread->now;
    if (now->call.pc)
        thread->last_call = now->call;
    if (thread->looks++ == 0) {
        thread->first = now->status;
        thread->same_wait = thread->same_holders = now->source != WAIT_FOUND_NOWHERE;
        thread->waited_at_first = thread->same_wait && kind_class(now->kind) == CLASS_CONTENTION;
    } else {
        bool same_lock = now->source == before->source && now->sleep.lock == before->sleep.lock;
        thread->same_wait &= same_lock && (now->source == WAIT_FOUND_IN_SLOT
                                               ? now->started_ns == before->started_ns
                                               : now->status.sleeps == before->status.sleeps &&
                                                     now->status.state != 'R');
        /* It may have just got the lock, and have had no CPU since to say so in its slot. */
        thread->same_wait &= !now->cpu_ns || now->cpu_ns != before->cpu_ns;
        thread->same_holders &= same_lock && same_ids(&now->holders, &before->holders);
    }
    free(thread->now.holders.items);
    free(thread->now.peers.pids.items);
    thread->now = *now;
}

static struct watched *watched_for(struct look *look, int32_t pid, int32_t id)
{
    struct looks *looks = look->looks;
    struct watched *thread = find_among(looks->threads, look->known, id);
    if (thread)
        return thread;
    looks->threads = grow(looks->threads, looks->count, sizeof *looks->threads);
    looks->threads[looks->count] = (struct watched){.pid = pid, .thread = id};
    return &looks->threads[looks->count++];
}

static void look_at_process(struct look *look, size_t process)
{
    struct looks *looks = look->looks;
    int32_t pid = looks->pids.items[process];
    look->own = ids_have(&looks->own, pid);
    struct ids threads = process_threads(pid);
    struct space *space = NULL;
    struct thread_finder finder = {0};
    bool has_finder = false;
    for (size_t i = 0; i < threads.count; i++) {
        struct sighting now = {0};
        int32_t id = threads.items[i];
        if (!task_read_status(id, &now.status))
            continue;
        struct watched *thread = watched_for(look, pid, id);
        thread->process = process;
        thread->foreign = !look->own;
        bool traced = !looks->slots_only && task_call_now(pid, id, &now.call);
        if (!traced && look->own && !looks->slots_only && now.status.state != 'Z' &&
            (errno == EPERM || errno == EACCES))
            looks->refused = pid;
        if (traced && now.status.state != 'Z' && !thread->space)
            thread->space = space ? space : space_open(&looks->spaces, id);
        space = thread->space;
        (void)find_in_slot(look, id, &now);
        find_in_kernel(look, thread, &now, &finder, &has_finder);
        find_at_peers(look, thread, &now);
        if (ids_have(&now.holders, id) && now.status.state != 'S' &&
            !call_is_futex_sleep(&now.call))
            now.cpu_ns = 1 + task_schedule(id).cpu_ns;
        compare_and_keep(thread, &now);
    }
    look->last.finder = NULL;
    thread_finder_close(&finder);
    free(threads.items);
}

static void take_snapshot(struct look *look)
{
    char ignored[ERROR_MAX];
    struct looks *looks = look->looks;
    snapshot_free(looks->snapshot);
    looks->snapshot = looks->segment >= 0 ? snapshot_take(looks->segment, ignored) : NULL;
    if (!looks->snapshot)
        return;
    const struct segment_copy *copy = looks->snapshot->copy;
    look->slots = thread_finder_open(copy->header.summary.pid_namespace);
    for (size_t i = 0; copy->running && i < copy->wait_count; i++) {
        if (copy->waits[i].pid)
            looks_add_process(looks, copy->waits[i].pid, true);
    }
}

void looks_take(struct looks *looks)
{
    struct look look = {.looks = looks, .known = looks->count};
    for (size_t i = 0; i < looks->count; i++) {
        looks->threads[i].now.slot_wait = NULL;
        looks->threads[i].now.status.state = 'Z'; /* unless it is found again */
    }
    take_snapshot(&look);
    for (size_t i = 0; i < looks->pids.count; i++)
        look_at_process(&look, i);
    thread_finder_close(&look.slots);
    sort(looks->threads, looks->count, sizeof *looks->threads, by_thread);
    looks->taken++;
}

/* A wait in a slot outlasts signals, so it ends without the lock only by a time-out. */
static bool is_restless(const struct watched *thread)
{
    return !thread->same_wait && thread->same_holders && thread->now.holders.count > 0 &&
           (thread->now.source == WAIT_FOUND_IN_KERNEL || thread->now.sleep.timed);
}

bool watched_is_stuck(const struct looks *looks, const struct watched *thread)
{
    return thread->now.status.state != 'Z' && thread->looks > 1 &&
           (thread->same_wait || (is_restless(thread) && thread->looks == looks->taken &&
                                  thread->looks >= LOOKS_FOR_RESTLESS));
}

bool watched_joins(const struct looks *looks, const struct watched *thread)
{
    return thread->now.sleep.use == USE_JOIN && watched_is_stuck(looks, thread);
}

uint64_t watched_word(const struct watched *thread)
{
    return call_is_futex_sleep(&thread->now.call) ? thread->now.call.arguments[0] : 0;
}

bool looks_are_enough(const struct looks *looks)
{
    bool restless = false;
    bool writer = false;
    bool all_still = true;
    for (size_t i = 0; i < looks->count; i++) {
        const struct watched *thread = &looks->threads[i];
        restless |= is_restless(thread);
        writer |= thread->same_wait && thread->now.peers.measured && !thread->peers_read &&
                  !thread->foreign;
        all_still &= thread->same_wait && !thread->now.sleep.timed;
    }
    if (writer && !all_still && looks->count < MANY_THREADS)
        return looks->taken >= LOOKS_FOR_WRITERS;
    return looks->taken >= (restless ? LOOKS_FOR_RESTLESS : 2);
}

void looks_free(struct looks *looks)
{
    for (size_t i = 0; i < looks->count; i++) {
        free(looks->threads[i].now.holders.items);
        free(looks->threads[i].now.peers.pids.items);
    }
    census_free(looks->census);
    free(looks->own.items);
    free(looks->threads);
    free(looks->pids.items);
    snapshot_free(looks->snapshot);
    spaces_free(&looks->spaces);
}
