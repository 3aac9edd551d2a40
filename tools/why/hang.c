#include "tools/why/hang.h"

#include <time.h>

#include "profile/folder.h"
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/proc/family.h"
#include "tools/segment/naming.h"
#include "tools/stacks/sleep_site.h"
#include "tools/why/steps.h"

/* Far longer than a healthy wait for a lock, and too short for a person to mind. */
#define LOOK_INTERVAL_NS (100 * NS_PER_MS)
#define ALARMING_NS NS_PER_SECOND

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
        hang->threads = grow(hang->threads, hang->thread_count++, sizeof *hang->threads);
        hang->threads[i] = (struct hang_thread){.pid = looks->threads[i].pid,
                                                .thread = looks->threads[i].thread,
                                                .inner_id = now->status.inner_id,
                                                .process = looks->threads[i].process,
                                                .name = pool_text(hang->pool, now->status.name),
                                                .state = state_of(now),
                                                .stopped = state_of(now) == THREAD_STOPPED,
                                                .foreign = looks->threads[i].foreign,
                                                .waiting_ns = UNMEASURED};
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
    if (now->source == WAIT_FOUND_AT_PEERS)
        return CLASS_IDLE;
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
        hang->goroutines |= !thread->foreign && thread->depth > 0 &&
                            strncmp(thread->stack->label, "runtime.", 8) == 0;
        if (!watched_is_stuck(looks, watched)) {
            hang->moved_on += watched->waited_at_first && !watched->foreign;
            continue;
        }
        enum wait_class class = looks->snapshot && watched->now.slot_wait
                                    ? describe_from_slot(thread, &watched->now, looks, profile)
                                    : describe_from_outside(thread, watched, profile);
        /* A future, a channel or a barrier is no lock, but its waiter may never be woken. */
        thread->in_doubt = class == CLASS_UNKNOWN ||
                           (class == CLASS_IDLE && thread->kind && !watched->now.sleep.timed);
        thread->blocked = class == CLASS_CONTENTION;
    }
}

/* With the library or without it, a waiter's stack then starts where it asked for the lock. */
static void drop_lock_code(struct hang_thread *thread)
{
    size_t first = 0;
    while (first < thread->depth && frame_is_runtime(&thread->stack[first]))
        first++;
    /* In an exit handler, the program's only frame is its entry point. */
    if (thread->state == THREAD_WAITING && first < thread->depth && !thread->interrupted &&
        order_texts(thread->stack[first].function, "_start") != 0 &&
        !(thread->edge->traits & EDGE_PROCESSES)) {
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
    /* Only some of a server's processes may have joined its profile, or none at present. */
    struct summary summary;
    const bool joined = looks->segment >= 0 && pid != 0 &&
                        segment_read_summary(looks->segment, &summary) &&
                        (summary.flags & HEADER_JOINED);
    struct family family = family_of(joined ? -1 : looks->segment, pid);
    family_refresh(&family);
    for (size_t i = 0; i < family.members.count; i++)
        looks_add_process(looks, family.members.items[i], true);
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

static size_t index_of_own(const struct hang *hang, int32_t inner_id)
{
    size_t at = 0;
    while (at < hang->thread_count &&
           (hang->threads[at].inner_id != inner_id || hang->threads[at].foreign))
        at++;
    return at;
}

static void add_known_waits(struct hang *hang, const struct known_wait *waits, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t waiter = index_of_own(hang, waits[i].waiter);
        size_t holder = index_of_own(hang, waits[i].holder);
        if (waiter < hang->thread_count)
            thread_add_known_holder(&hang->threads[waiter], pool_text(hang->pool, waits[i].kind),
                                    pool_text(hang->pool, waits[i].lock),
                                    holder < hang->thread_count ? holder : SIZE_MAX);
    }
}

static struct hang *conclude(struct looks *looks, int32_t pid, enum stacks_wanted stacks,
                             const struct known_wait *waits, size_t count)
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
    hang->pid = pid;
    if (stacks != STACKS_OF_NONE)
        hang_take_stacks(hang, looks);
    judge_waits(hang, looks, profile);
    hang_find_edges(hang, looks);
    add_known_waits(hang, waits, count);
    if (stacks != STACKS_OF_NONE)
        hang_ask_interpreters(hang, looks, stacks == STACKS_OF_ALL);
    hang_guess_holders(hang, looks);
    hang_solve(hang);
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
                          const struct known_wait *waits, size_t count, char error[ERROR_MAX])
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
        hang = conclude(&looks, pid, stacks, waits, count);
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
            hang->threads[i].blocked = true;
    }
    hang_find_edges(hang, &looks);
    hang_solve(hang);
    size_t count = hang->cycle_count;
    hang_free(hang);
    pool_release(looks.pool);
    looks_free(&looks);
    return count;
}
