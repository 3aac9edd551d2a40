#include "interpose/record/nesting.h"

#include <assert.h>
#include <signal.h>
#include <sys/syscall.h>

#include "interpose/record/blame.h"
#include "interpose/record/callers.h"
#include "interpose/record/thread.h"

enum {
    /* The kernel puts at least this much on the stack before it calls a handler. */
    SIGNAL_FRAME_BYTES = 1024
};

/* Only this thread's own signal handlers can come between, so signal fences order all of it. */
static PER_THREAD _Atomic unsigned depth;
static PER_THREAD struct {
    const struct level *level; /* NULL while it is being entered */
    uintptr_t frame;           /* a wait inside it begins below this */
} levels[SLOT_WAITS];

static uintptr_t mark_for(const struct level *level)
{
    return (uintptr_t)level ^ UINT64_C(0x77a17ed5eed0c0de);
}

static bool is_on_signal_stack(void)
{
    stack_t stack;
    return segment.may_call(SYS_sigaltstack) &&
           system_call(SYS_sigaltstack, 0, (long)&stack, 0, 0, 0, 0) == 0 &&
           (stack.ss_flags & SS_ONSTACK);
}

static SLOW_PATH bool is_over(unsigned index, const struct level *entering, uintptr_t frame)
{
    const struct level *level = OWN(levels)[index].level;
    const struct slot *slot = thread_slot();
    if (!level)
        return false;
    if (level == entering || (slot && RELAXED_LOAD(&slot->waits[index].state) == WAIT_PARKED))
        return true;
    if (!system_can_read((uintptr_t)&level->mark) || level->mark != mark_for(level) ||
        callers_have_reused(level))
        return true;
    /* Stacks grow downwards, but a handler may have one of its own anywhere. */
    return frame >= OWN(levels)[index].frame && !is_on_signal_stack();
}

/* A handler may have popped it meanwhile, so this never counts down from what it finds. */
static void pop(unsigned index)
{
    assert(index < SLOT_WAITS);
    OWN(levels)[index].level = NULL;
    atomic_signal_fence(memory_order_seq_cst);
    if (RELAXED_LOAD(&OWN(depth)) > index)
        RELAXED_STORE(&OWN(depth), index);
}

/* `ended_ns` is 0 if nobody knows when the wait was left. */
static SLOW_PATH void abandon(unsigned index, uint64_t ended_ns)
{
    struct slot *slot = thread_slot();
    if (slot && ended_ns != 0)
        slot->seen_ns = ended_ns;
    if (slot && RELAXED_LOAD(&slot->waits[index].state) == WAIT_WAITING)
        blame_abandon((const void *)(uintptr_t)slot->waits[index].lock);
    if (slot)
        slot_close_wait(slot, index);
    pop(index);
}

void levels_settle(const struct level *entering, uintptr_t frame)
{
    for (unsigned top; (top = RELAXED_LOAD(&OWN(depth))) > 0 && is_over(top - 1, entering, frame);)
        abandon(top - 1, 0);
}

bool levels_are_open(void)
{
    return RELAXED_LOAD(&OWN(depth)) > 0;
}

/* The distances wrap round, so a handler's own stack may lie above the thread's or below it. */
void levels_jump(uintptr_t from, uintptr_t to)
{
    for (unsigned top; (top = RELAXED_LOAD(&OWN(depth))) > 0 &&
                       (uintptr_t)OWN(levels)[top - 1].level - from < to - from;)
        abandon(top - 1, system_now());
}

void level_enter(struct level *level, uintptr_t frame, bool calls_out)
{
    level->index = SLOT_WAITS;
    level->is_borrowed = thread_is_borrowed();
    if (level->is_borrowed || !per_thread_ready())
        return;
    if (RELAXED_LOAD(&OWN(depth)) > 0)
        levels_settle(level, frame);
    level->mark = mark_for(level);
    const unsigned index = level->index = RELAXED_LOAD(&OWN(depth));
    if (index == SLOT_WAITS)
        return;
    RELAXED_STORE(&OWN(depth), index + 1);
    atomic_signal_fence(memory_order_seq_cst);
    OWN(levels)[index].frame = frame - (calls_out ? 0 : SIGNAL_FRAME_BYTES);
    atomic_signal_fence(memory_order_seq_cst);
    OWN(levels)[index].level = level;
}

bool level_is_current(const struct level *level)
{
    if (level->index >= RELAXED_LOAD(&OWN(depth)) || OWN(levels)[level->index].level != level)
        return false;
    for (unsigned above; (above = RELAXED_LOAD(&OWN(depth))) > level->index + 1;)
        abandon(above - 1, 0);
    return true;
}

void level_leave(const struct level *level)
{
    if (level_is_current(level))
        pop(level->index);
}
