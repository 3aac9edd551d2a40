/* Where a lock does not record its holder, finds the threads that may be it. */
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/why/clues.h"
#include "tools/why/steps.h"

enum {
    LIKELY_MAX = 5,
    /* Each lock costs a read of every thread's stack. */
    STACK_READS_MAX = 20000,
    /* Rust's RwLock counts its readers in these bits, and its writers sleep on the next word. */
    RUST_READERS = (1 << 30) - 1,
    RUST_WRITERS_WORD = 4,
    GLIBC_READERS_SHIFT = 3
};

/* From the weakest to the strongest. Only the threads with the best are named. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_OWN,
    EVIDENCE_JOINER,
    EVIDENCE_BUSY,
    EVIDENCE_REFERS,
    EVIDENCE_SAME_CODE,
    EVIDENCE_STOPPED,
    EVIDENCE_COUNT
};

static const char *const evidence_texts[] = {
    [EVIDENCE_OWN] = "no thread but those that wait for the lock refers to it",
    [EVIDENCE_JOINER] = "only those that wait for the lock, or for a thread to end, refer to it",
    [EVIDENCE_BUSY] = "the server's other processes are idle or wait too",
    [EVIDENCE_REFERS] = "the lock's address is in its stack or its code",
    [EVIDENCE_SAME_CODE] = "it is inside the code of glibc's that takes this lock",
    [EVIDENCE_STOPPED] = "it is stopped, and the waiter is not"};

struct inquiry {
    struct hang *hang;
    const struct looks *looks;
    size_t stack_reads;
    uint64_t *locks; /* the address of the lock that each thread is blocked on */
    /* For the lock in hand. */
    struct thread_list waiters;
    struct thread_list suspects[EVIDENCE_COUNT];
};

static bool is_rust_rwlock(const struct hang_thread *thread)
{
    return lock_code_frame(thread, "std::sys*::*RwLock::*") != NULL;
}

static bool is_postgres(const struct hang_thread *thread)
{
    return order_texts(thread->kind, kind_names[KIND_S_LOCK]) == 0 ||
           order_texts(thread->kind, kind_names[KIND_SPIN_DELAY]) == 0 ||
           order_texts(thread->kind, kind_names[KIND_LWLOCK]) == 0;
}

static bool lacks_holder(const struct hang_thread *thread)
{
    return thread->edge == &lock_edge && thread->holders.count == 0 && !thread->note &&
           !waits_for_heavyweight_lock(thread);
}

static bool waits_for_work(const struct hang_thread *thread, const struct task_call *call)
{
    /* With no descriptors, select() is only a way to nap. */
    return thread->call && (strstr(thread->call, "poll") ||
                            (strstr(thread->call, "select") && call->arguments[0] > 0));
}

static enum evidence evidence_against(struct inquiry *inquiry, size_t waiter, size_t index)
{
    const struct hang_thread *wanting = &inquiry->hang->threads[waiter];
    const struct hang_thread *thread = &inquiry->hang->threads[index];
    const struct watched *watched = &inquiry->looks->threads[index];
    if (thread->stopped && !wanting->stopped)
        return EVIDENCE_STOPPED;
    if (is_postgres(wanting))
        return waits_for_work(thread, &watched->last_call) ? EVIDENCE_NONE : EVIDENCE_BUSY;
    if (order_texts(wanting->kind, kind_names[KIND_LIBC]) == 0)
        return frame_with_libc_lock(wanting, thread) ? EVIDENCE_SAME_CODE : EVIDENCE_NONE;
    inquiry->stack_reads++;
    if (!refers_to_lock(watched, thread, inquiry->locks[waiter], inquiry->hang->pool))
        return EVIDENCE_NONE;
    return watched_joins(inquiry->looks, watched) ? EVIDENCE_JOINER : EVIDENCE_REFERS;
}

static bool has_suspects(const struct inquiry *inquiry)
{
    for (enum evidence evidence = EVIDENCE_BUSY; evidence < EVIDENCE_COUNT; evidence++) {
        if (inquiry->suspects[evidence].count > 0)
            return true;
    }
    return false;
}

/*
 * Where writers go first, a reader queues behind a waiting writer, which waits for the readers that
 * are inside. If those can only be the ones in the queue, each has asked for a second read lock.
 */
static bool explain_readers(struct inquiry *inquiry, bool cleared)
{
    static const struct edge behind_writer = {NULL, NULL, ", to read it after ", EDGE_BLOCKS};
    struct hang_thread *threads = inquiry->hang->threads;
    struct thread_list sides[2] = {0}; /* the writers and the readers */
    uint32_t inside = 0;
    for (size_t i = 0; i < inquiry->waiters.count; i++) {
        size_t index = inquiry->waiters.items[i];
        const struct task_call *call = &inquiry->looks->threads[index].last_call;
        bool reads = call->arguments[0] == inquiry->locks[index];
        thread_list_add(&sides[reads], index);
        if (reads)
            inside = is_rust_rwlock(&threads[index])
                         ? call->arguments[2] & RUST_READERS
                         : (uint32_t)call->arguments[2] >> GLIBC_READERS_SHIFT;
    }
    bool queued = sides[0].count > 0 && sides[1].count > 0 && inside != RUST_READERS;
    bool twice = queued && cleared && inside == sides[1].count;
    for (size_t r = 0; queued && r < sides[1].count; r++) {
        struct hang_thread *reader = &threads[sides[1].items[r]];
        reader->edge = twice ? &lock_edge : &behind_writer;
        reader->holders_inferred = twice;
        reader->note =
            twice ? "It asks for a second read lock, behind a writer that waits for the first."
                  : NULL;
        thread_list_add(&reader->holders, sides[twice].items[twice ? r : 0]);
        for (size_t w = 0; twice && w < sides[0].count; w++)
            thread_list_add(&threads[sides[0].items[w]].holders, sides[1].items[r]);
    }
    free(sides[0].items);
    free(sides[1].items);
    return twice;
}

static void guess(struct inquiry *inquiry, size_t waiter)
{
    struct hang_thread *threads = inquiry->hang->threads;
    const struct hang_thread *first = &threads[waiter];
    bool shared = is_postgres(first) || (inquiry->looks->threads[waiter].now.sleep.shared &&
                                         !inquiry->looks->threads[waiter].now.slot_wait);
    size_t bystanders = 0;
    bool all_seen = true;
    for (size_t i = 0; i < inquiry->looks->count; i++) {
        const struct hang_thread *thread = &threads[i];
        if (thread->state == THREAD_EXITED ||
            (thread->pid != first->pid && (!shared || thread->foreign)))
            continue;
        if (lacks_holder(thread) && order_texts(thread->kind, first->kind) == 0 &&
            (is_postgres(first) ? thread->lock == first->lock
                                : inquiry->locks[i] == inquiry->locks[waiter])) {
            thread_list_add(&inquiry->waiters, i);
            continue;
        }
        thread_list_add(&inquiry->suspects[evidence_against(inquiry, waiter, i)], i);
        bystanders += !watched_joins(inquiry->looks, &inquiry->looks->threads[i]);
        all_seen &= thread->depth > 0;
    }
    /* A guard of Rust's keeps the lock's address. In C, a holder need not. */
    bool rust = lock_code_frame(first, "std::sys*::*RwLock::*, std::sys*::*Mutex::lock*") != NULL;
    bool rwlock = is_rust_rwlock(first) || strstr(first->kind, kind_names[KIND_RWLOCK]);
    bool cleared = !shared && !has_suspects(inquiry) && (bystanders == 0 || (rust && all_seen));
    if (rwlock && explain_readers(inquiry, cleared))
        return;
    enum evidence best = EVIDENCE_COUNT - 1;
    while (best > EVIDENCE_OWN && inquiry->suspects[best].count == 0)
        best--;
    struct thread_list *likely = &inquiry->suspects[best];
    bool alone = !shared && inquiry->waiters.count == 1 && bystanders == 0 &&
                 inquiry->suspects[EVIDENCE_NONE].count + likely->count == 0;
    for (size_t i = 0;
         best <= EVIDENCE_JOINER && (rwlock || rust || alone) && i < inquiry->waiters.count; i++)
        thread_list_add(likely, inquiry->waiters.items[i]);
    for (size_t i = 0; i < inquiry->waiters.count; i++) {
        struct hang_thread *thread = &threads[inquiry->waiters.items[i]];
        size_t count = likely->count < LIKELY_MAX ? likely->count : LIKELY_MAX;
        if (!lacks_holder(thread) || count == 0)
            continue;
        thread->likely =
            (struct thread_list){copy_array(likely->items, count, sizeof *likely->items), count};
        thread->evidence = evidence_texts[best];
        thread->guess_is_strong =
            count == 1 &&
            (best == EVIDENCE_OWN ? cleared
                                  : best == EVIDENCE_REFERS || best == EVIDENCE_SAME_CODE);
    }
}

/* In some pools, one idle worker waits for work with the lock held, and the others for the lock. */
static void excuse_idle_worker(struct hang *hang, const struct looks *looks, size_t index)
{
    struct hang_thread *thread = &hang->threads[index];
    const struct thread_list *list = thread->holders.count > 0 ? &thread->holders : &thread->likely;
    for (size_t i = 0; thread->blocked && i < list->count; i++) {
        const struct hang_thread *holder = &hang->threads[list->items[i]];
        bool awaits_work = (holder->call && strstr(holder->call, "accept")) ||
                           lock_code_frame(holder, "std::sync::mp?c::*recv*");
        if (awaits_work && holder->depth > 0 && !(thread->edge->traits & EDGE_WRITE) &&
            looks->threads[list->items[i]].space == looks->threads[index].space &&
            thread_function(holder) == thread_function(thread)) {
            thread->blocked = false;
            thread->in_doubt = true;
        }
    }
}

void hang_guess_holders(struct hang *hang, const struct looks *looks)
{
    struct inquiry inquiry = {hang, looks,
                              .locks = allocate(looks->count + 1, sizeof *inquiry.locks)};
    bool *done = allocate(looks->count + 1, sizeof *done);
    for (size_t i = 0; i < looks->count; i++) {
        struct hang_thread *thread = &hang->threads[i];
        struct profile_site site = {0};
        inquiry.locks[i] = looks->threads[i].now.sleep.lock;
        if (!lacks_holder(thread) || !is_rust_rwlock(thread) || !looks->threads[i].space)
            continue;
        inquiry.locks[i] -=
            lock_code_frame(thread, "std::sys*::*RwLock::write*") ? RUST_WRITERS_WORD : 0;
        place_name_lock(space_place(looks->threads[i].space, inquiry.locks[i]), inquiry.locks[i],
                        hang->pool, &site);
        thread->kind = kind_names[KIND_RWLOCK];
        thread->lock = site.lock;
    }
    for (size_t i = 0; i < looks->count && inquiry.stack_reads < STACK_READS_MAX; i++) {
        if (done[i] || !lacks_holder(&hang->threads[i]))
            continue;
        guess(&inquiry, i);
        for (size_t k = 0; k < inquiry.waiters.count; k++)
            done[inquiry.waiters.items[k]] = true;
        thread_list_clear(&inquiry.waiters);
        for (size_t k = 0; k < EVIDENCE_COUNT; k++)
            thread_list_clear(&inquiry.suspects[k]);
    }
    for (size_t i = 0; i < looks->count; i++)
        excuse_idle_worker(hang, looks, i);
    free(inquiry.locks);
    free(done);
}
