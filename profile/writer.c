#include "profile/writer.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

#include "profile/folder.h"

struct segment segment;

enum {
    /* Without this pause, every wait that finds no room would ask the kernel again. */
    RETRY_NS = 100000000,
    /* Once the notes take three quarters of their room, reasons are cut to this. */
    SHORT_REASON = 48
};

/* Relaxed, both: the kernel's page tables hold the result, and a stale value costs a call. */
static _Atomic size_t grown_to;
static _Atomic uint64_t retry_ns;

bool segment_commit(size_t offset, size_t size)
{
    /*
     * The kernel ORs 0 into a word of each page, and says EFAULT where a plain store would get
     * SIGBUS. A read would not do: a disk finds room for a page only when it is written. Unlike
     * fallocate this needs no descriptor, and unlike madvise it passes a filter that allows futex.
     */
    const long change_nothing = FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0);
    for (size_t at = offset & ~(segment.page_size - 1); at < offset + size;
         at += segment.page_size) {
        const long word = (long)segment.header + (long)at;
        if (segment.call(SYS_futex, word, FUTEX_WAKE_OP_PRIVATE, 0, 0, word, change_nothing) < 0)
            return false;
    }
    return true;
}

/* Its large frame is gone before the clock is read, which may take much stack in the vDSO. */
static __attribute__((noinline)) bool folder_has_room(size_t end, size_t size)
{
    struct statfs status;
    if (segment.roomy)
        return true;
    if (!segment.may_call(SYS_statfs) ||
        segment.call(SYS_statfs, (long)segment.folder, (long)&status, 0, 0, 0, 0) != 0 ||
        status.f_blocks != segment.folder_blocks)
        return end <= segment.unchecked_size;
    return folder_spare(&status, HOST_PERCENT_TO_GROW) >= size;
}

bool segment_grow(size_t offset, size_t size)
{
    const size_t end = (offset + size + segment.page_size - 1) & ~(segment.page_size - 1);
    if (end <= atomic_load_explicit(&grown_to, memory_order_relaxed))
        return true;
    /* The clock can take much stack, so it is read only once the folder has refused. */
    const uint64_t retry = atomic_load_explicit(&retry_ns, memory_order_relaxed);
    if (retry != 0 && segment.now() < retry)
        return false;
    if (!folder_has_room(end, size) || !segment_commit(offset, size)) {
        atomic_store_explicit(&retry_ns, segment.now() + RETRY_NS, memory_order_relaxed);
        return false;
    }
    atomic_store_explicit(&grown_to, end, memory_order_relaxed);
    return true;
}

void segment_add_span(const void *start, size_t size)
{
    struct span *span = segment.spans;
    while (span < segment.spans + SPANS_MAX - 1 && span->size != 0)
        span++;
    *span = (struct span){(uintptr_t)start, ((size - 1) | (segment.page_size - 1)) + 1};
}

bool segment_set_control(const struct control *control)
{
    const size_t size = offsetof(struct control, rules) + control->rule_count * sizeof(struct rule);
    if (segment.joined)
        return true;
    if (control->rule_count > 1 && !segment_commit(offsetof(struct header, control), size))
        return false;
    memcpy(&segment.header->control, control, size);
    return true;
}

void text_copy(char *buffer, size_t size, const char *text)
{
    size_t length = text ? strnlen(text, size - 1) : 0;
    if (length > 0)
        memcpy(buffer, text, length);
    buffer[length] = '\0';
}

/* Every fork may come to the same conclusion, so a note that says nothing new is left out. */
static void add_note(unsigned counter, const char *name, enum note_state state, const char *reason,
                     bool replaces)
{
    struct note note;
    char text[sizeof note.name + sizeof note.reason];
    _Static_assert(sizeof(struct packed_note) + sizeof text <= UINT8_MAX, "a size is one byte");
    text_copy(text, sizeof note.name, name);
    const size_t name_size = strlen(text) + 1;
    bool is_news = true;
    for (size_t at = 0; segment.header;) {
        text_copy(text + name_size, at < NOTE_BYTES * 3 / 4 ? sizeof note.reason : SHORT_REASON,
                  reason);
        const size_t text_size = name_size + strlen(text + name_size) + 1;
        if (at + sizeof(struct packed_note) + text_size > NOTE_BYTES)
            return;
        struct packed_note *packed = (void *)&segment.header->notes[at];
        /* Relaxed: a size only claims the bytes, and `state` publishes them. */
        uint8_t size = atomic_load_explicit(&packed->size, memory_order_relaxed);
        if (size == 0 && !is_news)
            return;
        if (size == 0 && atomic_compare_exchange_strong_explicit(
                             &packed->size, &size, (uint8_t)(sizeof *packed + text_size),
                             memory_order_relaxed, memory_order_relaxed)) {
            packed->counter = (uint8_t)counter;
            memcpy(packed->text, text, text_size);
            atomic_store_explicit(&packed->state, (uint8_t)state, memory_order_release);
            return;
        }
        const uint8_t its_state = atomic_load_explicit(&packed->state, memory_order_acquire);
        if (its_state != NOTE_UNUSED && memcmp(packed->text, text, name_size) == 0)
            is_news =
                replaces && (its_state != state || memcmp(packed->text, text, text_size) != 0);
        at += size;
    }
}

void note_hook(const char *name, enum note_state state, const char *reason)
{
    add_note(0, name, state, reason, true);
}

void note_counter_untried(unsigned counter, const char *name)
{
    add_note(1 + counter, name, NOTE_NOT_DUE,
             "the waiting so far has been too little, or of kinds for which no counter is opened",
             false);
}

void note_counter(unsigned counter, const char *name, enum note_state state, const char *reason)
{
    add_note(1 + counter, name, state, reason, true);
    if (segment.header && state == NOTE_ON)
        atomic_fetch_or_explicit(&segment.header->counters_on, 1U << counter, memory_order_relaxed);
}
