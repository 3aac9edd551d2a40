#include "profile/writer.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct segment segment;

enum {
    /* An index is at most half full, so only scribbling makes a probe this long. */
    LONGEST_PROBE = 64,
    /* An index slot is the top of the key above the entry's number. */
    NUMBER_BITS = 16,
    NUMBER_MASK = (1 << NUMBER_BITS) - 1
};

bool segment_commit(size_t offset, size_t size)
{
    /*
     * The kernel ORs 0 into a word of each page, and says EFAULT where a plain store would get
     * SIGBUS. A read would not do: a disk finds room for a page only when it is written. Unlike
     * fallocate this needs no descriptor, and unlike madvise it passes a filter that allows futex.
     */
    const long change_nothing = FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0);
    int saved = errno;
    bool done = true;
    for (size_t at = offset & ~(segment.page_size - 1); done && at < offset + size;
         at += segment.page_size) {
        char *word = (char *)segment.header + at;
        done = syscall(SYS_futex, word, FUTEX_WAKE_OP_PRIVATE, 0, NULL, word, change_nothing) >= 0;
    }
    errno = saved;
    return done;
}

void text_copy(char *buffer, size_t size, const char *text)
{
    size_t length = text ? strnlen(text, size - 1) : 0;
    if (length > 0)
        memcpy(buffer, text, length);
    buffer[length] = '\0';
}

void note_set(struct note *note, const char *name, enum note_state state, const char *reason)
{
    text_copy(note->name, sizeof note->name, name);
    text_copy(note->reason, sizeof note->reason, reason);
    note->state = state;
}

void note_hook(const char *name, enum note_state state, const char *reason)
{
    for (unsigned i = 0; segment.header && i < NOTES_MAX; i++) {
        struct note *note = &segment.header->hooks[i];
        if (note->state == NOTE_UNUSED || strncmp(note->name, name, sizeof note->name) == 0) {
            note_set(note, name, state, reason);
            return;
        }
    }
}

static _Atomic uint32_t *index_slot(enum table_id id, uint64_t key, unsigned probe)
{
    const struct table_geometry *table = &segment.geometry.tables[id];
    _Atomic uint32_t *index = (void *)((char *)segment.header + table->index_offset);
    return &index[((key >> 1) + probe) & (table->index_slots - 1)];
}

static uint32_t key_tag(uint64_t key)
{
    return (uint32_t)(key >> 32) & ~(uint32_t)NUMBER_MASK;
}

static _Atomic uint64_t *entry_key(enum table_id id, uint32_t number)
{
    return table_entry(id, number);
}

/* Writers only add to an entry's figures, so they need no ordering to use one that they find. */
static uint32_t slot_match(enum table_id id, uint32_t slot, uint64_t key)
{
    uint32_t number = slot ^ key_tag(key);
    if (number == 0 || number > segment.geometry.tables[id].capacity)
        return 0;
    return atomic_load_explicit(entry_key(id, number), memory_order_relaxed) == key ? number : 0;
}

uint32_t table_find(enum table_id id, uint64_t key)
{
    for (unsigned probe = 0; probe < LONGEST_PROBE; probe++) {
        /* Acquire: pairs with table_publish(), so that the entry's key is there to compare. */
        uint32_t slot = atomic_load_explicit(index_slot(id, key, probe), memory_order_acquire);
        uint32_t number = slot_match(id, slot, key);
        if (slot == 0 || number != 0)
            return number;
    }
    return 0;
}

uint32_t table_reserve(enum table_id id, uint64_t key)
{
    const struct table_geometry *table = &segment.geometry.tables[id];
    _Atomic uint32_t *used = &segment.header->summary.used[id];
    uint32_t before = atomic_load_explicit(used, memory_order_relaxed);
    /* A crowd can pile up in the kernel, so the entry is taken only afterwards, if still needed. */
    do {
        if (before >= table->capacity ||
            !segment_commit(table->offset + before * table->entry_size, table->entry_size) ||
            (key != 0 && table_find(id, key) != 0))
            return 0;
    } while (!atomic_compare_exchange_strong_explicit(used, &before, before + 1,
                                                      memory_order_relaxed, memory_order_relaxed));
    return before + 1;
}

uint32_t table_publish(enum table_id id, uint32_t number, uint64_t key)
{
    atomic_store_explicit(entry_key(id, number), key, memory_order_release);
    for (unsigned probe = 0; probe < LONGEST_PROBE; probe++) {
        uint32_t slot = 0;
        if (atomic_compare_exchange_strong_explicit(index_slot(id, key, probe), &slot,
                                                    key_tag(key) | number, memory_order_acq_rel,
                                                    memory_order_acquire))
            break;
        uint32_t earlier = slot_match(id, slot, key);
        if (earlier != 0)
            return earlier;
    }
    return number;
}

bool table_is_over(enum table_id id, unsigned quarters)
{
    return atomic_load_explicit(&segment.header->summary.used[id], memory_order_relaxed) >
           segment.geometry.tables[id].capacity * quarters / 4;
}
