/*
 * Nobody gives a block back, since a thread can wait until its last instruction and can vanish in a
 * fork. Instead new threads go round the blocks, and take one whose owner's `own_offset` no longer
 * leads to it: that thread's stack has been unmapped, or has been given to another thread.
 */
#include "interpose/platform/per_thread.h"

#include <errno.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>

#include "interpose/platform/sandbox.h"

enum {
    /* The first chunk needs no system call. Each later one is as large as all before it. */
    FIRST_CHUNK_BYTES = 384 << 10,
    CHUNKS_MAX = 16,
    FEWEST_IN_LAP = 32,
    RESERVED_BLOCKS = 2048,
    BLOCK_ALIGNMENT = 64
};

struct block {
    _Atomic uint32_t life; /* odd while it changes hands */
    _Atomic uint32_t *_Atomic owner;
    alignas(BLOCK_ALIGNMENT) char variables[];
};

extern HIDDEN char section_start[] __asm__("__start_per_thread");
extern HIDDEN char section_end[] __asm__("__stop_per_thread");

static alignas(BLOCK_ALIGNMENT) char first_chunk[FIRST_CHUNK_BYTES];
static char *_Atomic chunks[CHUNKS_MAX] = {first_chunk};

/* Relaxed: they only say where to look. A lap covers twice as many blocks as were found in use. */
static _Atomic size_t cursor;
static _Atomic size_t found_in_use;
static _Atomic size_t lap = FEWEST_IN_LAP;

/* Relaxed: fresh pages are all zeroes to every thread. */
static char *map_chunk(unsigned chunk, size_t size)
{
    const long mapped = sandbox_allows_files()
                            ? system_call(SYS_mmap, 0, (long)size, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                            : -EPERM;
    if (mapped > 0 &&
        !atomic_compare_exchange_strong_explicit(&chunks[chunk], &(char *){NULL}, (char *)mapped,
                                                 memory_order_relaxed, memory_order_relaxed))
        (void)system_call(SYS_munmap, mapped, (long)size, 0, 0, 0, 0);
    return RELAXED_LOAD(&chunks[chunk]);
}

static struct block *block_at(size_t index)
{
    const size_t size = sizeof(struct block) +
                        ((size_t)(section_end - section_start - 1) | (BLOCK_ALIGNMENT - 1)) + 1;
    size_t count = FIRST_CHUNK_BYTES / size;
    for (unsigned chunk = 0; chunk<CHUNKS_MAX; index -= count, count <<= chunk++> 0) {
        if (index < count) {
            char *start = RELAXED_LOAD(&chunks[chunk]);
            start = start ? start : map_chunk(chunk, count * size);
            return start ? (struct block *)(start + index * size) : NULL;
        }
    }
    return NULL;
}

void per_thread_reserve(void)
{
    for (size_t index = FEWEST_IN_LAP; index <= RESERVED_BLOCKS && block_at(index);)
        index += FEWEST_IN_LAP;
}

/* The kernel compares the owner's word, since its memory may go at any moment. */
static bool is_in_use(struct block *block, uintptr_t offset)
{
    _Atomic uint32_t *owner = RELAXED_LOAD(&block->owner);
    const struct deadline past = {CLOCK_MONOTONIC, &(struct timespec){0}};
    const int answer = owner ? futex_sleep(owner, (uint32_t)offset, false, 1, &past) : EFAULT;
    return answer != EFAULT && answer != EAGAIN;
}

static bool take(struct block *block)
{
    const uintptr_t offset = (uintptr_t)block->variables - (uintptr_t)section_start;
    /* Acquire: pairs with the release below, for `owner` and the word that it points to. */
    uint32_t life = atomic_load_explicit(&block->life, memory_order_acquire);
    if (life % 2 != 0 || is_in_use(block, offset) ||
        !atomic_compare_exchange_strong_explicit(&block->life, &life, life + 1,
                                                 memory_order_acquire, memory_order_relaxed))
        return false;
    memset(block->variables, 0, (size_t)(section_end - section_start));
    RELAXED_STORE(&block->owner, (_Atomic uint32_t *)&own_offset);
    atomic_signal_fence(memory_order_seq_cst); /* a handler may use it from here on */
    own_offset = offset;
    atomic_store_explicit(&block->life, life + 2, memory_order_release);
    return true;
}

bool per_thread_claim(void)
{
    /* This keeps out a signal handler, and makes a thread that found nothing rest for 255 calls. */
    static THREAD_LOCAL _Atomic uint8_t calls;
    if (atomic_fetch_add_explicit(&calls, 1, memory_order_relaxed) != 0)
        return false;
    for (unsigned dead_ends = 0; dead_ends < 2;) {
        const size_t index = atomic_fetch_add_explicit(&cursor, 1, memory_order_relaxed);
        const size_t wanted = 2 * RELAXED_LOAD(&found_in_use);
        if (wanted > RELAXED_LOAD(&lap))
            RELAXED_STORE(&lap, wanted);
        const bool in_lap = index < RELAXED_LOAD(&lap);
        struct block *block = in_lap ? block_at(index) : NULL;
        if (block && take(block))
            return true;
        if (block) {
            atomic_fetch_add_explicit(&found_in_use, 1, memory_order_relaxed);
            continue;
        }
        dead_ends += in_lap;
        RELAXED_STORE(&found_in_use, 0);
        RELAXED_STORE(&cursor, 0);
    }
    return false;
}
