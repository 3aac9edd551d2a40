#include "tools/why/guess.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"

enum {
    LIKELY_MAX = 5,
    /* The function that took the lock, or the call that did, left its address about here. */
    WORDS_SEARCHED = 512,
    /* Each lock costs a read of every thread's stack. */
    LOCKS_MAX = 32,

    SCORE_IDLE = 1,
    SCORE_ASLEEP = 2,
    SCORE_BUSY = 3,
    SCORE_STOPPED = 6,
    SCORE_KNOWS_LOCK = 2
};

static bool waits_for_work(const struct hang_thread *thread, const struct sighting *now)
{
    static const char *const calls[] = {"epoll_wait",    "epoll_pwait",    "poll",  "ppoll",
                                        "accept",        "accept4",        "wait4", "waitid",
                                        "rt_sigsuspend", "rt_sigtimedwait"};
    bool idle = now->source != WAIT_FOUND_NOWHERE && thread->state != THREAD_WAITING;
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        idle |= order_texts(thread->call, calls[i]) == 0;
    /* Many a main thread starts the others and then only waits for a signal. */
    idle |= thread->pid == thread->thread && order_texts(thread->call, "pause") == 0;
    /* With no descriptors, select() is only a way to nap. */
    return idle || (thread->call && strstr(thread->call, "select") && now->call.arguments[0] > 0);
}

static bool knows_lock(const struct watched *watched, uint64_t lock)
{
    uint64_t words[WORDS_SEARCHED];
    size_t size = lock && watched->now.call.sp
                      ? task_read_memory(watched->thread, watched->now.call.sp, words, sizeof words)
                      : 0;
    return memmem(words, size, &lock, sizeof lock) != NULL;
}

static bool wait_alike(const struct watched *a, const struct watched *b)
{
    return a->now.kind == b->now.kind && a->now.sleep.lock == b->now.sleep.lock &&
           a->now.file_locker == b->now.file_locker;
}

static bool is_postgres(enum lock_kind kind)
{
    return kind == KIND_S_LOCK || kind == KIND_SPIN_DELAY || kind == KIND_LWLOCK;
}

/* 0 for a thread that cannot be the holder. */
static unsigned score(const struct hang *hang, const struct looks *looks, size_t waiter,
                      size_t index)
{
    const struct watched *lock = &looks->threads[waiter];
    const struct watched *watched = &looks->threads[index];
    const struct hang_thread *thread = &hang->threads[index];
    bool elsewhere = watched->pid != lock->pid && !lock->now.sleep.shared &&
                     order_texts(hang->threads[waiter].kind, "lwlock") != 0 &&
                     !is_postgres(lock->now.kind);
    if (lock->now.source == WAIT_FOUND_AT_FILE)
        elsewhere = watched->pid != lock->now.file_locker;
    if (elsewhere || thread->state == THREAD_EXITED)
        return 0;
    if (thread->state == THREAD_WAITING &&
        order_texts(thread->kind, hang->threads[waiter].kind) == 0 &&
        order_texts(thread->lock, hang->threads[waiter].lock) == 0)
        return SCORE_IDLE; /* it may wait for itself, as a reader that wants to write does */
    unsigned base = SCORE_ASLEEP;
    if (thread->state == THREAD_STOPPED)
        base = SCORE_STOPPED;
    else if (thread->state == THREAD_RUNNING || thread->state == THREAD_WAITING)
        base = SCORE_BUSY;
    else if (waits_for_work(thread, &watched->now))
        return SCORE_IDLE;
    return base + (knows_lock(watched, lock->now.sleep.lock) ? SCORE_KNOWS_LOCK : 0);
}

static struct thread_list guess(const struct hang *hang, const struct looks *looks, size_t waiter)
{
    struct thread_list likely = {0};
    unsigned *scores = allocate(looks->count, sizeof *scores);
    for (size_t i = 0; i < looks->count; i++)
        scores[i] = score(hang, looks, waiter, i);
    /* Idle threads are named only for want of others. */
    for (unsigned wanted = SCORE_STOPPED + SCORE_KNOWS_LOCK;
         wanted > SCORE_IDLE || (wanted == SCORE_IDLE && likely.count == 0); wanted--) {
        for (size_t i = 0; i < looks->count && likely.count < LIKELY_MAX; i++) {
            if (scores[i] == wanted)
                thread_list_add(&likely, i);
        }
    }
    free(scores);
    return likely;
}

void hang_guess_holders(struct hang *hang, const struct looks *looks)
{
    size_t guessed[LOCKS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < looks->count; i++) {
        struct hang_thread *thread = &hang->threads[i];
        if (thread->state != THREAD_WAITING || thread->holders.count > 0 ||
            waits_for_heavyweight_lock(thread))
            continue;
        size_t at = 0;
        while (at < count && !(wait_alike(&looks->threads[guessed[at]], &looks->threads[i]) &&
                               (is_postgres(looks->threads[i].now.kind) ||
                                looks->threads[guessed[at]].pid == thread->pid)))
            at++;
        if (at == count && count < LOCKS_MAX) {
            thread->likely = guess(hang, looks, guessed[count++] = i);
        } else if (at < count) {
            const struct thread_list *same = &hang->threads[guessed[at]].likely;
            thread->likely = (struct thread_list){
                copy_array(same->items, same->count, sizeof *same->items), same->count};
        }
        for (size_t k = 0; k < thread->likely.count; k++)
            hang->threads[thread->likely.items[k]].involved = true;
    }
}
