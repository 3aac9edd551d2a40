/*
 * Reads the segment of the first release, which a server keeps until it is restarted. That one does
 * not describe itself, so its layout is frozen here:
 *
 *     header | three indexes | waiters | modules | stacks | records
 */
#include <stdlib.h>
#include <string.h>

#include "profile/control.h"
#include "profile/reader_parts.h"

enum {
    HEADER_BYTES = 21632,
    OLD_NOTES = 12,
    OLD_KINDS = 8,
    OLD_WAITERS = 2048,
    OLD_FIGURES = 21
};

struct old_header {
    struct summary summary;
    struct note hooks[OLD_NOTES];
    struct note counters[6];
    uint32_t delay_counter;
    uint32_t stacks_used;
    alignas(CACHE_LINE) struct control control;
    alignas(CACHE_LINE) uint64_t dropped;
    uint64_t dropped_ns;
    uint64_t dropped_acquisitions;
    uint64_t dropped_stacks;
};

struct old_waiter {
    alignas(CACHE_LINE) uint32_t thread;
    uint32_t state;
    uint32_t record;
    uint32_t sleeps;
    uint64_t lock;
    uint64_t started_ns;
    uint64_t parked_ns;
    uint64_t spins;
};

struct old_module {
    uint64_t key;
    uint32_t build_id_size;
    uint8_t build_id[32];
    char path[980];
};

struct old_stack {
    uint64_t key;
    uint32_t record;
    uint16_t role;
    uint16_t depth;
    uint64_t samples;
    uint64_t sampled_ns;
    place_t frames[60];
};

/* One with a `parent` holds some CPU's part of that record's figures. */
struct old_record {
    uint64_t key;
    uint32_t parent;
    uint32_t stack_samples;
    char site[offsetof(struct site, callers)];
    uint16_t shards[64];
    alignas(CACHE_LINE) uint64_t uses;
    uint64_t lap_ns;
    uint64_t figures[OLD_FIGURES];
    uint64_t histograms[3][200];
};

_Static_assert(offsetof(struct old_header, control) == VERSION_1_CONTROL &&
                   sizeof(struct old_record) == 5376 && sizeof(struct old_stack) == 512,
               "this is what the first release writes");

static const uint8_t figure_ids[OLD_FIGURES] = {
    FIGURE_WAIT_NS,      FIGURE_SPINS,     FIGURE_SLEEPS,       FIGURE_SLEEPS_UNSEEN,
    FIGURE_SPINS_UNSEEN, FIGURE_TIMEOUTS,  FIGURE_ACQUISITIONS, FIGURE_HOLDS_TIMED,
    FIGURE_HOLD_NS,      FIGURE_BLAMES,    FIGURE_BLAMED_NS,    FIGURE_COUNTED_WAITS,
    FIGURE_COUNTED_NS,   FIGURE_COUNTER,   FIGURE_COUNTER_1,    FIGURE_COUNTER_2,
    FIGURE_COUNTER_3,    FIGURE_COUNTER_4, FIGURE_COUNTER_5,    FIGURE_MAX_NS,
    FIGURE_HOLD_MAX_NS};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t index_bytes(size_t capacity)
{
    size_t slots = CACHE_LINE;
    while (slots < 2 * least(capacity, UINT16_MAX))
        slots *= 2;
    return slots * sizeof(uint32_t);
}

static bool read_header(struct reading *reading)
{
    struct header_copy *into = &reading->copy->header;
    struct old_header header;
    if (!reader_fetch(reading, &header, sizeof header, 0))
        return false;
    memcpy(into->hooks, header.hooks, sizeof header.hooks);
    memcpy(into->counters, header.counters, sizeof header.counters);
    memcpy(&into->control, &header.control, sizeof header.control);
    into->delay_counter = header.delay_counter;
    into->stacks_used = header.stacks_used;
    into->overflow[0] = (struct overflow_copy){.waits = header.dropped, .ns = header.dropped_ns};
    into->dropped_acquisitions = header.dropped_acquisitions;
    into->dropped_stacks = header.dropped_stacks;
    return true;
}

static void add_record(struct reading *reading, uint32_t number, const struct old_record *record)
{
    struct site site = {0};
    memcpy(&site, record->site, sizeof record->site);
    if (record->lap_ns > reading->copy->active_ns)
        reading->copy->active_ns = record->lap_ns;
    struct tally *tally = record->parent == 0 && site.kind < OLD_KINDS
                              ? reader_add_tally(reading, number, &site)
                              : reader_find_tally(reading->copy, record->parent);
    for (unsigned i = 0; tally && i < OLD_FIGURES; i++)
        reader_add_figure(tally, figure_ids[i], record->figures[i]);
    for (unsigned i = 0; tally && i <= HISTOGRAM_DELAY; i++) {
        for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
            tally->histograms[i][bucket] += record->histograms[i][bucket];
    }
}

static void add_waiter(struct reading *reading, const struct old_waiter *waiter)
{
    struct segment_copy *copy = reading->copy;
    const struct tally *tally = reader_find_tally(copy, waiter->record);
    copy->active_ns = waiter->started_ns > copy->active_ns ? waiter->started_ns : copy->active_ns;
    /* That release leaves the entry of a cancelled idle thread behind. */
    if (!tally || waiter->thread == 0 || waiter->thread > INT32_MAX ||
        (!copy->running && kind_has((enum lock_kind)tally->site.kind, ABILITY_IDLE)))
        return;
    const struct slot_wait wait = {
        .state = waiter->state,
        .lock = waiter->lock,
        .started_ns = waiter->started_ns,
        .so_far = {.record = waiter->record,
                   .ns = waiter->parked_ns - least(waiter->started_ns, waiter->parked_ns),
                   .spins = waiter->spins,
                   .sleeps = waiter->sleeps,
                   .cpu_share = CPU_SHARE_UNSEEN}};
    struct thread_copy *thread = APPEND(reading, threads, thread_count);
    if (thread) {
        thread->thread = (int32_t)waiter->thread;
        reader_add_wait(reading, &wait);
    }
}

bool reader_read_version_1(struct reading *reading)
{
    struct segment_copy *copy = reading->copy;
    const struct summary *summary = &copy->header.summary;
    const size_t stack_room = least(summary->size / 5 / sizeof(struct old_stack), UINT16_MAX);
    const size_t waiters_at = HEADER_BYTES + index_bytes(MODULES_MAX) + index_bytes(stack_room) +
                              index_bytes(summary->size / sizeof(struct old_record));
    const size_t modules_at = waiters_at + OLD_WAITERS * sizeof(struct old_waiter);
    const size_t stacks_at = modules_at + MODULES_MAX * sizeof(struct old_module);
    const size_t records_at = stacks_at + stack_room * sizeof(struct old_stack);
    const size_t record_room = (summary->size - records_at) / sizeof(struct old_record);
    bool done = read_header(reading);
    copy->unrecorded = ~(UINT64_C(1) << FIGURE_ABANDONED | UINT64_C(1) << FIGURE_UNFINISHED);
    for (unsigned i = 0; i < OLD_FIGURES; i++)
        copy->unrecorded &= ~(UINT64_C(1) << figure_ids[i]);
    for (uint32_t i = 0; done && i < least(summary->version_1_used[2], record_room); i++) {
        struct old_record record;
        done = reader_fetch(reading, &record, sizeof record, records_at + i * sizeof record);
        if (done && record.key != 0)
            add_record(reading, i + 1, &record);
    }
    /* After the records, so that a wait that moves from here to there is never counted twice. */
    struct old_waiter waiters[OLD_WAITERS];
    done = done && reader_fetch(reading, waiters, sizeof waiters, waiters_at);
    reader_note_time(reading);
    for (size_t i = 0; done && i < OLD_WAITERS; i++)
        add_waiter(reading, &waiters[i]);
    for (uint32_t i = 0; done && i < least(summary->version_1_used[1], stack_room); i++) {
        struct old_stack old;
        struct stack_entry stack = {0};
        done = reader_fetch(reading, &old, sizeof old, stacks_at + i * sizeof old);
        memcpy((char *)&stack + offsetof(struct stack_entry, record), (char *)&old + sizeof old.key,
               sizeof old - sizeof old.key);
        if (done && old.key != 0)
            reader_add_stack(reading, i + 1, &stack);
    }
    for (size_t i = 0; done && i < MODULES_MAX; i++) {
        struct old_module old;
        done = reader_fetch(reading, &old, sizeof old, modules_at + i * sizeof old);
        if (done && old.key != 0)
            memcpy((char *)&copy->modules[i + 1] + offsetof(struct module_entry, build_id_size),
                   (char *)&old + sizeof old.key, sizeof old - sizeof old.key);
    }
    return done;
}
