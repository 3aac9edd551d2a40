#include "tools/why/clues.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/symbols/names.h"

enum {
    /* Most functions end within this many bytes of any call in them. */
    FUNCTION_REACH = 1024,
    /* Optimised code may keep only a pointer to the counts in front of a shared object. */
    HEADER_BYTES = 16
};

bool frame_is_in(const struct frame *frame, enum image_role role)
{
    return frame->module && image_role_of(frame->module) == role;
}

const struct frame *lock_code_frame(const struct hang_thread *thread, const char *names)
{
    const struct frame *found = NULL;
    for (size_t i = 0;
         i < thread->depth && (thread->stack[i].wrapper || !thread->stack[i].function); i++) {
        if (thread->stack[i].function && name_is_listed(thread->stack[i].function, names))
            found = &thread->stack[i];
    }
    return found;
}

const char *thread_function(const struct hang_thread *thread)
{
    size_t at = thread->depth;
    while (at > 0 && (thread->stack[at - 1].wrapper || !thread->stack[at - 1].function))
        at--;
    return at > 0 ? thread->stack[at - 1].function : NULL;
}

bool in_one_function(const struct frame *a, const struct frame *b)
{
    return a->module == b->module && a->function == b->function &&
           (a->function || a->address - b->address + FUNCTION_REACH / 2 < FUNCTION_REACH);
}

static bool share_a_lock(const struct frame *a, const struct frame *b)
{
    static const char *const families[] = {"*alloc, *free, *memalign, malloc_*",
                                           "*printf*, *puts*, *putc*, *fwrite*, *fflush*, _IO_*"};
    for (size_t i = 0; a->function && b->function && i < COUNT_OF(families); i++) {
        if (name_is_listed(a->function, families[i]) && name_is_listed(b->function, families[i]))
            return a->module == b->module;
    }
    return in_one_function(a, b) &&
           !(a->function && name_is_listed(a->function, "*lll_*, *futex*"));
}

const struct frame *frame_with_libc_lock(const struct hang_thread *waiter,
                                         const struct hang_thread *other)
{
    size_t call = 0;
    /* A handler that ends with the call has no frame of its own, so the signal ends the call too.
     */
    while (call < waiter->depth && frame_is_runtime(&waiter->stack[call]) &&
           (!waiter->interrupted || call + 1 < waiter->interrupted))
        call++;
    for (size_t at = other == waiter ? call : 0; at < other->depth; at++) {
        for (size_t i = 0; i < call; i++) {
            if (share_a_lock(&waiter->stack[i], &other->stack[at]))
                return &other->stack[at];
        }
    }
    return NULL;
}

size_t read_live_stack(const struct watched *watched, uint64_t words[LIVE_WORDS_MAX])
{
    size_t count = watched->stack_words < LIVE_WORDS_MAX ? watched->stack_words : LIVE_WORDS_MAX;
    return task_read_memory(watched->thread, watched->sp, words, count * sizeof *words) /
           sizeof *words;
}

/* On x86-64, an instruction names a variable by its distance from the instruction's end. */
static bool code_refers_to(const struct watched *watched, const struct frame *frame,
                           struct image_place lock, uint64_t bias, struct pool *pool)
{
    uint8_t code[2 * FUNCTION_REACH];
    uint64_t start = frame->address > FUNCTION_REACH ? frame->address - FUNCTION_REACH : 0;
    size_t size = task_read_memory(watched->thread, bias + start, code, sizeof code);
    int32_t distance;
    for (size_t end = sizeof distance; end <= size; end++) {
        memcpy(&distance, code + end - sizeof distance, sizeof distance);
        struct frame here = *frame;
        here.address = start + end;
        if (here.address + (uint64_t)(int64_t)distance != lock.address)
            continue;
        here.function = place_function((struct image_place){lock.image, here.address}, pool);
        if (in_one_function(frame, &here))
            return true;
    }
    return false;
}

bool refers_to_lock(const struct watched *watched, const struct hang_thread *thread, uint64_t lock,
                    struct pool *pool)
{
    uint64_t words[LIVE_WORDS_MAX];
    if (!lock || !watched->space)
        return false;
    struct image_place place = space_place(watched->space, lock);
    for (size_t i = read_live_stack(watched, words); i-- > 0;) {
        if (words[i] == lock || (!place.image && words[i] == lock - HEADER_BYTES))
            return true;
    }
    for (const struct frame *frame = thread->stack;
         place.image && frame < thread->stack + thread->depth; frame++) {
        if (!frame->inlined && order_texts(frame->module, place.image->path) == 0 &&
            code_refers_to(watched, frame, place, lock - place.address, pool))
            return true;
    }
    return false;
}
