#include "tools/why/hang.h"

#include <time.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/proc/family.h"
#include "tools/segment/naming.h"
#include "tools/stacks/sleep_site.h"
#include "tools/why/guess.h"
#include "tools/why/stacks.h"

/* Far longer than a healthy wait for a lock, and too short for a person to mind. */
#define LOOK_INTERVAL_NS (100 * NS_PER_MS)
#define ALARMING_NS NS_PER_SECOND

static struct hang_thread *add_thread(struct hang *hang, int32_t pid, int32_t id)
{
    hang->threads = grow(hang->threads, hang->thread_count, sizeof *hang->threads);
    hang->threads[hang->thread_count] = (struct hang_thread){
        .pid = pid, .thread = id, .state = THREAD_EXITED, .waiting_ns = UNMEASURED};
    return &hang->threads[hang->thread_count++];
}

static enum thread_state state_of(const struct sighting *now)
{
    switch (now->status.state) {
    case 'R':
        return THREAD_RUNNING;
    case 'T':
    case 't':
        return THREAD_STOPPED;
    case 'Z':
    case 'X':
        return THREAD_EXITED;
    default:
        return THREAD_SYSCALL;
    }
}

static struct hang *hang_new(const struct looks *looks)
{
    struct hang *hang = allocate(1, sizeof *hang);
    hang->pool = pool_share(looks->pool);
    hang->process_count = looks->pids.count;
    for (size_t i = 0; i < looks->count; i++) {
        const struct sighting *now = &looks->threads[i].now;
        struct hang_thread *thread =
            add_thread(hang, looks->threads[i].pid, looks->threads[i].thread);
        thread->name = pool_text(hang->pool, now->status.name);
        thread->inner_id = now->status.inner_id;
        thread->state = state_of(now);
        thread->stopped = thread->state == THREAD_STOPPED;
    }
    return hang;
}

static void describe_call(struct hang *hang, struct hang_thread *thread,
                          const struct task_call *call)
{
    struct descriptor file;
    if (thread->state != THREAD_SYSCALL || !call->pc || call->number == NO_CALL)
        return;
    thread->call = pool_take_text(hang->pool, call_name(call));
    if (call_descriptor(thread->thread, call, &file))
        thread->subject = pool_text(hang->pool, file.path);
}

static size_t index_of_holder(struct hang *hang, const struct looks *looks, int32_t pid, int32_t id)
{
    const struct watched *found = id > 0 ? looks_find(looks, id) : NULL;
    if (found)
        return (size_t)(found - looks->threads);
    size_t at = looks->count;
    while (at < hang->thread_count && hang->threads[at].thread != abs(id))
        at++;
    if (at == hang->thread_count)
        (void)add_thread(hang, pid, abs(id));
    return at;
}

/* A holder that waits, or joins another thread, involves that one in turn. */
static void involve(struct hang *hang, const struct looks *looks, size_t index)
{
    if (hang->threads[index].involved)
        return;
    hang->threads[index].involved = true;
    if (index >= looks->count)
        return;
    const struct watched *watched = &looks->threads[index];
    const struct sighting *now = &watched->now;
    if (now->sleep.use == USE_JOIN && watched_is_stuck(looks, watched)) {
        hang->threads[index].state = THREAD_WAITING;
        hang->threads[index].kind = "join";
    }
    if (hang->threads[index].state != THREAD_WAITING)
        return;
    hang->threads[index].timed = now->sleep.timed;
    hang->threads[index].holders_noted = now->holders_noted;
    for (size_t i = 0; i < now->holders.count; i++) {
        size_t holder = index_of_holder(hang, looks, watched->pid, now->holders.items[i]);
        thread_list_add(&hang->threads[index].holders, holder);
    }
}

/* A thread that joins another is not stuck, unless the joins lead back to it. */
static bool joins_itself(const struct looks *looks, const struct watched *first)
{
    const struct watched *at = first;
    for (size_t steps = 0; steps < looks->count; steps++) {
        if (!at || at->now.sleep.use != USE_JOIN || at->now.holders.count == 0 ||
            !watched_is_stuck(looks, at))
            return false;
        at = looks_find(looks, at->now.holders.items[0]);
        if (at == first)
            return true;
    }
    return false;
}

static void involve_all(struct hang *hang, const struct looks *looks)
{
    struct thread_list queue = {0};
    for (size_t i = 0; i < looks->count; i++) {
        if (hang->threads[i].state == THREAD_WAITING || joins_itself(looks, &looks->threads[i]))
            thread_list_add(&queue, i);
    }
    for (size_t next = 0; next < queue.count; next++) {
        size_t index = queue.items[next];
        if (hang->threads[index].involved)
            continue;
        involve(hang, looks, index);
        for (size_t i = 0; i < hang->threads[index].holders.count; i++)
            thread_list_add(&queue, hang->threads[index].holders.items[i]);
    }
    free(queue.items);
}

/* `path` ends with a thread that waits for the one at `from`. */
static void add_cycle(struct hang *hang, const struct thread_list *path, size_t from)
{
    struct thread_list cycle = {0};
    size_t first = from;
    for (size_t i = from; i < path->count; i++) {
        if (hang->threads[path->items[i]].in_cycle)
            return;
        first = path->items[i] < path->items[first] ? i : first;
    }
    for (size_t i = 0, length = path->count - from; i < length; i++) {
        size_t member = path->items[from + (first - from + i) % length];
        hang->threads[member].in_cycle = true;
        thread_list_add(&cycle, member);
    }
    hang->cycles = grow(hang->cycles, hang->cycle_count, sizeof cycle);
    hang->cycles[hang->cycle_count++] = cycle;
}

/* A depth-first search along the edges that every look has confirmed. */
static void find_cycles(struct hang *hang, const struct looks *looks)
{
    struct thread_list path = {allocate(hang->thread_count + 1, sizeof *path.items), 0};
    struct visit {
        size_t depth; /* 1 + its place on the path, while it is there */
        size_t edges_taken;
    } *visits = allocate(hang->thread_count + 1, sizeof *visits);
    for (size_t start = 0; start < looks->count; start++) {
        path.items[0] = start;
        visits[start].depth = path.count = 1;
        while (path.count > 0) {
            size_t at = path.items[path.count - 1];
            const struct thread_list *holders = &hang->threads[at].holders;
            if (visits[at].edges_taken == holders->count || !looks->threads[at].same_holders) {
                visits[at].depth = 0;
                path.count--;
                continue;
            }
            size_t next = holders->items[visits[at].edges_taken++];
            if (visits[next].depth > 0) {
                add_cycle(hang, &path, visits[next].depth - 1);
            } else {
                path.items[path.count++] = next;
                visits[next].depth = path.count;
            }
        }
    }
    free(visits);
    free(path.items);
}

/* The profile's own account of the wait, whose class rests on all that the hooks have seen. */
static enum wait_class describe_from_slot(struct hang_thread *thread, const struct sighting *now,
                                          const struct looks *looks, const struct profile *profile)
{
    const struct profile_wait *wait = NULL;
    for (size_t i = 0; i < profile->ongoing_count; i++) {
        const struct profile_wait *other = &profile->ongoing[i];
        if (other->thread == thread->thread && (!wait || other->age_ns < wait->age_ns))
            wait = other;
    }
    if (!wait)
        return CLASS_UNKNOWN;
    thread->kind = pool_text(looks->pool, wait_kind(wait));
    thread->lock = pool_text(looks->pool, wait->lock);
    thread->waiting_ns = wait->age_ns;
    if (now->slot_wait->detail != NO_DETAIL)
        thread->query_id =
            looks->snapshot->copy->details[now->slot_wait->detail].context[CONTEXT_QUERY];
    /* Where PostgreSQL's hooks have declined, the library sees only a sleep on a semaphore. */
    struct profile_site site = {.kind = wait->kind};
    if (wait->kind == KIND_SEM && thread->depth > 0 &&
        sleep_site_describe(&site, thread->stack, thread->depth, 0) && site.kind == KIND_LWLOCK) {
        thread->kind = kind_names[site.kind];
        thread->lock = NULL;
        return CLASS_CONTENTION;
    }
    if (thread->depth == 0) {
        thread->stack = &wait->frame;
        thread->depth = 1;
    }
    /* A profile takes a long sleep on these for idleness, but a lock built on one looks the same.
     */
    if (wait->class == CLASS_IDLE && (wait->kind == KIND_COND || wait->kind == KIND_SEM))
        return CLASS_UNKNOWN;
    return wait->class;
}

static enum wait_class describe_from_outside(struct hang_thread *thread,
                                             const struct watched *watched, struct profile *profile)
{
    const struct sighting *now = &watched->now;
    struct profile_site site = {.kind = now->kind, .sampled = true};
    bool certain = now->kind != KIND_FUTEX;
    if (now->source == WAIT_FOUND_AT_FILE) {
        thread->kind = "file";
        thread->lock = thread->subject;
        return CLASS_CONTENTION;
    }
    place_name_lock(space_place(watched->space, now->sleep.lock), now->sleep.lock, profile->pool,
                    &site);
    if (now->sleep.use == USE_JOIN)
        return CLASS_IDLE;
    site.class = certain ? CLASS_CONTENTION : CLASS_UNKNOWN;
    if (!certain && thread->depth > 0 &&
        !sleep_site_describe(&site, thread->stack, thread->depth, (uint32_t)now->call.arguments[2]))
        return CLASS_IDLE;
    thread->kind = kind_names[site.kind];
    /*
     * When the kernel finds a deadlock of priority-inheriting mutexes, glibc puts the thread to
     * sleep on a zero in its own stack, which is not the lock.
     */
    bool parked = !certain && site.kind == KIND_MUTEX && (uint32_t)now->call.arguments[2] == 0;
    thread->lock = parked ? NULL : site.lock;
    return site.class;
}

static void judge_waits(struct hang *hang, const struct looks *looks, struct profile *profile)
{
    for (size_t i = 0; i < looks->count; i++) {
        const struct watched *watched = &looks->threads[i];
        struct hang_thread *thread = &hang->threads[i];
        describe_call(hang, thread, &watched->last_call);
        hang->goroutines |= thread->depth > 0 && strncmp(thread->stack->label, "runtime.", 8) == 0;
        if (!watched_is_stuck(looks, watched)) {
            hang->moved_on += watched->waited_at_first;
            continue;
        }
        enum wait_class class = looks->snapshot && watched->now.slot_wait
                                    ? describe_from_slot(thread, &watched->now, looks, profile)
                                    : describe_from_outside(thread, watched, profile);
        /* A future, a channel or a barrier is no lock, but its waiter may never be woken. */
        thread->in_doubt = class == CLASS_UNKNOWN ||
                           (class == CLASS_IDLE && thread->kind && !watched->now.sleep.timed);
        if (class == CLASS_CONTENTION)
            thread->state = THREAD_WAITING;
    }
}

/* With the library or without it, a waiter's stack then starts where it asked for the lock. */
static void drop_lock_code(struct hang_thread *thread)
{
    size_t first = 0;
    while (first < thread->depth && frame_is_runtime(&thread->stack[first]))
        first++;
    if (thread->state == THREAD_WAITING && first < thread->depth) {
        thread->stack += first;
        thread->depth -= first;
    }
}

static void note_acquisition(struct hang_thread *holder, const struct slot_hold *hold,
                             struct naming *naming)
{
    struct profile_site site = {0};
    name_site(naming, &(struct site){.caller = hold->caller}, &site);
    if (hold->caller)
        holder->acquired_at =
            pool_adopt(naming->profile->pool, copy_array(&site.frame, 1, sizeof site.frame));
    if (hold->query)
        holder->query_id = hold->query;
}

static void describe_holders(struct hang *hang, const struct looks *looks, struct profile *profile)
{
    const struct segment_copy *copy = looks->snapshot->copy;
    struct naming naming = {.profile = profile, .snapshot = looks->snapshot};
    for (size_t i = 0; i < looks->count; i++) {
        const struct thread_list *holders = &hang->threads[i].holders;
        for (size_t h = 0; h < holders->count; h++) {
            size_t index = holders->items[h];
            struct hang_thread *holder = &hang->threads[index];
            int32_t id =
                index < looks->count ? looks->threads[index].now.status.inner_id : holder->thread;
            for (size_t t = 0; !holder->acquired_at && t < copy->thread_count; t++) {
                for (size_t k = 0; copy->threads[t].thread == id && k < SLOT_HOLDS; k++) {
                    const struct slot_hold *hold = &copy->threads[t].holds[k];
                    if (hold->lock && hold->lock == looks->threads[i].now.sleep.lock)
                        note_acquisition(holder, hold, &naming);
                }
            }
        }
    }
}

static void find_processes(struct looks *looks, int32_t pid)
{
    struct family family = family_of(looks->segment, pid);
    family_refresh(&family);
    for (size_t i = 0; i < family.members.count; i++)
        ids_add(&looks->pids, family.members.items[i]);
    family_free(&family);
}

static bool can_tell(const struct looks *looks, int32_t pid, char error[ERROR_MAX])
{
    if (looks->count == 0)
        return set_error(error, "process %d has ended, or /proc does not show it", pid);
    if (looks->snapshot || looks->refused != pid)
        return true;
    char *obstacle = trace_obstacle(pid);
    set_error(error, "cannot look into process %d: %s", pid, obstacle);
    free(obstacle);
    return false;
}

static struct hang *conclude(struct looks *looks, enum stacks_wanted stacks)
{
    struct profile *profile = looks->snapshot
                                  ? profile_between(NULL, looks->snapshot, PROFILE_NO_ESTIMATES)
                                  : profile_new();
    /* The hang lives in the profile's pool, so that it can point to the profile's names. */
    pool_release(looks->pool);
    looks->pool = pool_share(profile->pool);
    profile->ongoing = pool_adopt(profile->pool, profile->ongoing);
    struct hang *hang = hang_new(looks);
    hang->name = profile->name;
    if (stacks != STACKS_OF_NONE)
        hang_take_stacks(hang, looks);
    judge_waits(hang, looks, profile);
    involve_all(hang, looks);
    find_cycles(hang, looks);
    hang_guess_holders(hang, looks);
    if (stacks != STACKS_OF_NONE)
        hang_stop_for_stacks(hang, looks, stacks == STACKS_OF_ALL);
    for (size_t i = 0; stacks != STACKS_OF_ALL && i < hang->thread_count; i++)
        drop_lock_code(&hang->threads[i]);
    if (looks->snapshot)
        describe_holders(hang, looks, profile);
    if (looks->refused)
        hang->obstacle = pool_take_text(hang->pool, trace_obstacle(looks->refused));
    profile->ongoing = NULL;
    profile_free(profile);
    return hang;
}

struct hang *hang_examine(int segment, int32_t pid, enum stacks_wanted stacks,
                          char error[ERROR_MAX])
{
    struct looks looks = {.segment = segment, .pool = pool_new()};
    struct hang *hang = NULL;
    struct task_status status = {0};
    find_processes(&looks, pid);
    looks_take(&looks);
    uint64_t watched_ns = 0;
    for (; !looks_are_enough(&looks); watched_ns += LOOK_INTERVAL_NS) {
        (void)nanosleep(&(struct timespec){0, (long)LOOK_INTERVAL_NS}, NULL);
        looks_take(&looks);
    }
    pid = looks.snapshot ? looks.snapshot->pid : pid;
    if (can_tell(&looks, pid, error)) {
        hang = conclude(&looks, stacks);
        hang->pid = pid;
        hang->watched_ns = watched_ns;
        if (!hang->name && task_read_status(pid, &status))
            hang->name = pool_text(hang->pool, status.name);
    }
    pool_release(looks.pool);
    looks_free(&looks);
    return hang;
}

static bool is_alarming(const struct segment_copy *copy, const struct wait_copy *wait)
{
    return wait && wait->age_ns >= ALARMING_NS &&
           kind_class(copy->tallies[wait->tally].site.kind) == CLASS_CONTENTION;
}

size_t deadlock_count(int segment, const struct snapshot *snapshot)
{
    bool any = false;
    for (size_t i = 0; snapshot->copy->running && i < snapshot->copy->wait_count; i++)
        any |= is_alarming(snapshot->copy, &snapshot->copy->waits[i]);
    if (!any)
        return 0;
    struct looks looks = {.segment = segment, .slots_only = true, .pool = pool_new()};
    looks_take(&looks);
    looks_take(&looks);
    struct hang *hang = hang_new(&looks);
    for (size_t i = 0; looks.snapshot && i < looks.count; i++) {
        if (watched_is_stuck(&looks, &looks.threads[i]) &&
            is_alarming(looks.snapshot->copy, looks.threads[i].now.slot_wait))
            hang->threads[i].state = THREAD_WAITING;
    }
    involve_all(hang, &looks);
    find_cycles(hang, &looks);
    size_t count = hang->cycle_count;
    hang_free(hang);
    pool_release(looks.pool);
    looks_free(&looks);
    return count;
}
