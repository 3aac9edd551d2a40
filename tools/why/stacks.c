/*
 * A sleeping thread's stack is read where it lies. A stop makes epoll_wait and its like fail with
 * EINTR, and cuts a write short. So a thread is stopped only if it has been running without a
 * sleep, or if its stack needs its registers and it sleeps in a call that the kernel resumes.
 */
#include <time.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/stacks/sleep_site.h"
#include "tools/stacks/stop.h"
#include "tools/why/steps.h"

/* A thread has to get a CPU before it can stop. Each round of stops has a budget, too. */
#define STOP_PATIENCE_NS (250 * NS_PER_MS)
#define STOPS_BUDGET_NS (500 * NS_PER_MS)
#define SPIN_INTERVAL_NS (25 * NS_PER_MS)
#define CATCH_INTERVAL_NS (3 * NS_PER_MS)

enum {
    STACK_WORDS = 16384,
    /* How often a thread that is awake is looked at, to catch it asleep. */
    CATCH_LOOKS = 10,
    /* How many times in a row a thread must be found spinning. */
    SPIN_LOOKS = 5
};

struct named_trace {
    const struct space *space;
    struct trace trace;
    const struct frame *frames;
    size_t depth;
    size_t interrupted;
};

struct stack_taker {
    struct hang *hang;
    struct looks *looks;
    uint64_t spent_ns; /* on stops */
    struct named_trace *named;
    size_t named_count;
    struct thread_stack copy;
    uint64_t words[STACK_WORDS];
};

static struct stack_taker *taker_new(struct hang *hang, struct looks *looks)
{
    struct stack_taker *taker = allocate(1, sizeof *taker);
    taker->hang = hang;
    taker->looks = looks;
    return taker;
}

static void taker_free(struct stack_taker *taker)
{
    free(taker->named);
    free(taker);
}

static void unwind_and_name(struct stack_taker *taker, size_t index)
{
    struct watched *watched = &taker->looks->threads[index];
    struct named_trace found = {.space = watched->space};
    unwind(watched->space, &taker->copy, &found.trace);
    watched->sp = taker->copy.sp;
    watched->stack_words = found.trace.whole ? found.trace.words_used : taker->copy.word_count;
    watched->stack_is_whole = found.trace.whole && !found.trace.guessed;
    size_t at = 0;
    while (at < taker->named_count &&
           (taker->named[at].space != found.space ||
            taker->named[at].trace.depth != found.trace.depth ||
            memcmp(taker->named[at].trace.addresses, found.trace.addresses,
                   found.trace.depth * sizeof *found.trace.addresses) != 0))
        at++;
    if (at == taker->named_count) {
        struct image_place places[TRACE_DEPTH_MAX];
        trace_places(found.space, &found.trace, places);
        struct frame *frames =
            places_name(places, found.trace.depth, taker->hang->pool, &found.depth);
        for (size_t i = 0; found.trace.signal && !found.interrupted && i < found.depth; i++) {
            if (frames[i].address == places[found.trace.signal].address) {
                frames[i].label = "<signal handler called>";
                found.interrupted = i + 1;
            }
        }
        found.frames = frames;
        taker->named = grow(taker->named, taker->named_count, sizeof *taker->named);
        taker->named[taker->named_count++] = found;
    }
    taker->hang->threads[index].stack = taker->named[at].frames;
    taker->hang->threads[index].interrupted = taker->named[at].interrupted;
    taker->hang->threads[index].struck_in_hook =
        found.trace.signal && found.trace.signal + 1 < found.trace.depth &&
        place_role(space_place(found.space, found.trace.addresses[found.trace.signal + 1])) ==
            IMAGE_SHIM;
    taker->hang->threads[index].depth = taker->named[at].depth;
}

/* False if the thread runs, or woke while its stack was being read. */
static bool read_in_place(struct stack_taker *taker, size_t index)
{
    struct watched *watched = &taker->looks->threads[index];
    struct task_call before;
    struct task_call after;
    if (!task_call_now(watched->pid, watched->thread, &before) || !before.pc)
        return false;
    taker->copy =
        (struct thread_stack){watched->thread, before.pc, before.sp, .words = taker->words};
    taker->copy.word_count =
        task_read_memory(watched->thread, before.sp, taker->words, sizeof taker->words) /
        sizeof *taker->words;
    if (!task_call_now(watched->pid, watched->thread, &after) || after.pc != before.pc ||
        after.sp != before.sp)
        return false;
    watched->last_call = before;
    unwind_and_name(taker, index);
    return true;
}

static bool may_stop(const struct watched *watched)
{
    struct task_status status;
    struct task_call call;
    if (!task_read_status(watched->thread, &status) || status.state == 'D' ||
        !task_call_now(watched->pid, watched->thread, &call))
        return false;
    if (call.pc)
        return status.state == 'T' || call_resumes(watched->thread, &call);
    /* One that has had no CPU may have been woken, and still be inside its call. */
    return status.naps == watched->awake_naps &&
           task_schedule(watched->thread).cpu_ns != watched->awake_cpu_ns;
}

static bool read_by_stopping(struct stack_taker *taker, size_t index)
{
    struct watched *watched = &taker->looks->threads[index];
    taker->copy =
        (struct thread_stack){watched->thread, .words = taker->words, .word_count = STACK_WORDS};
    uint64_t started_ns = monotonic_ns();
    if (taker->spent_ns >= STOPS_BUDGET_NS || !may_stop(watched))
        return false;
    bool stopped = thread_stop_and_copy(&taker->copy, STOP_PATIENCE_NS);
    taker->spent_ns += monotonic_ns() - started_ns;
    watched->awake_naps += stopped;
    if (stopped)
        unwind_and_name(taker, index);
    return stopped;
}

/* One stop teaches the unwinder all the stacks that are alike. None helps in generated code. */
static void complete_stack(struct stack_taker *taker, size_t index)
{
    const struct watched *watched = &taker->looks->threads[index];
    const struct hang_thread *thread = &taker->hang->threads[index];
    if (!watched->space || watched->stack_is_whole || thread->state == THREAD_EXITED ||
        (thread->depth > 0 && !thread->stack[thread->depth - 1].module))
        return;
    if (!read_in_place(taker, index) || !watched->stack_is_whole)
        (void)read_by_stopping(taker, index);
}

/* Where no hook sees it, a thread that spins for a lock shows it only by where it is. */
static bool is_spinning(struct stack_taker *taker, size_t index)
{
    struct watched *watched = &taker->looks->threads[index];
    const struct hang_thread *thread = &taker->hang->threads[index];
    enum lock_kind kind;
    if (!stack_spins(thread->stack, thread->depth, &kind))
        return false;
    /* glibc's loop calls nothing, so its argument is still in place. */
    bool has_address = kind == KIND_SPIN && taker->copy.register_count > 0;
    uint64_t lock = has_address ? taker->copy.registers[REGISTER_ARGUMENT] : 0;
    if (watched->now.source == WAIT_FOUND_IN_STACK)
        return watched->now.sleep.lock == lock;
    watched->now.source = WAIT_FOUND_IN_STACK;
    watched->now.kind = kind;
    watched->now.sleep = (struct futex_sleep){.lock = lock};
    return true;
}

static void confirm_spinners(struct stack_taker *taker, struct thread_list *spinners)
{
    for (unsigned look = 1; look < SPIN_LOOKS && spinners->count > 0; look++) {
        size_t kept = 0;
        (void)nanosleep(&(struct timespec){0, (long)SPIN_INTERVAL_NS}, NULL);
        for (size_t i = 0; i < spinners->count; i++) {
            size_t index = spinners->items[i];
            /* With no time left for stops, what was seen so far stands. */
            if (!(read_in_place(taker, index) || read_by_stopping(taker, index)) ||
                is_spinning(taker, index))
                spinners->items[kept++] = index;
        }
        spinners->count = kept;
    }
    for (size_t i = 0; i < spinners->count; i++) {
        taker->looks->threads[spinners->items[i]].same_wait = true;
        taker->looks->threads[spinners->items[i]].looks = SPIN_LOOKS;
    }
}

/* A thread that wakes often may be found waiting for a CPU, though it mostly sleeps. */
static void read_sleepers(struct stack_taker *taker)
{
    bool missed = true;
    for (unsigned look = 0; missed && look < CATCH_LOOKS; look++) {
        missed = false;
        for (size_t i = 0; i < taker->looks->count; i++) {
            struct watched *watched = &taker->looks->threads[i];
            struct hang_thread *thread = &taker->hang->threads[i];
            struct task_status status;
            if (!watched->space || thread->state == THREAD_EXITED || thread->depth > 0)
                continue;
            if (read_in_place(taker, i)) {
                thread->state = thread->state == THREAD_RUNNING ? THREAD_SYSCALL : thread->state;
                continue;
            }
            missed = true;
            /* It has been woken, but has had no CPU on which to leave its call. */
            if (look + 1 == CATCH_LOOKS && watched->last_call.pc &&
                thread->state == THREAD_RUNNING &&
                task_schedule(watched->thread).cpu_ns == watched->awake_cpu_ns)
                thread->state = THREAD_SYSCALL;
            if (look == 0 && task_read_status(watched->thread, &status)) {
                watched->awake_naps = status.naps;
                /* Without a sleep since the first look, its turns on a CPU since then count. */
                watched->awake_cpu_ns =
                    status.naps == watched->first.naps && status.sleeps != watched->first.sleeps
                        ? 0
                        : task_schedule(watched->thread).cpu_ns;
            }
        }
        if (missed)
            (void)nanosleep(&(struct timespec){0, (long)CATCH_INTERVAL_NS}, NULL);
    }
}

void hang_take_stacks(struct hang *hang, struct looks *looks)
{
    struct stack_taker *taker = taker_new(hang, looks);
    struct thread_list spinners = {0};
    read_sleepers(taker);
    for (size_t i = 0; i < looks->count; i++) {
        const struct watched *watched = &looks->threads[i];
        /* The kind of a wait may show only in the stack. */
        if (watched_word(watched) && !watched->foreign)
            complete_stack(taker, i);
        taker->copy.register_count = 0;
        if (watched->space && !watched->foreign && watched->now.source == WAIT_FOUND_NOWHERE &&
            (hang->threads[i].depth > 0 || read_by_stopping(taker, i)) &&
            (watched->space->has_openmp || !(looks->snapshot && watched->space->profiled)) &&
            is_spinning(taker, i))
            thread_list_add(&spinners, i);
    }
    confirm_spinners(taker, &spinners);
    free(spinners.items);
    taker_free(taker);
}

void hang_stop_for_stacks(struct hang *hang, struct looks *looks, bool of_all)
{
    struct stack_taker *taker = taker_new(hang, looks);
    /* If time runs out, the threads that others wait for have had their turn. */
    for (unsigned round = 0; round < 2U + of_all; round++) {
        for (size_t i = 0; i < looks->count; i++) {
            const struct hang_thread *thread = &hang->threads[i];
            unsigned turn =
                thread->involved ? thread->state == THREAD_WAITING && !thread->in_cycle : 2;
            if (turn == round && (thread->involved || !thread->foreign) && !thread->interpreted)
                complete_stack(taker, i);
        }
    }
    taker_free(taker);
}
