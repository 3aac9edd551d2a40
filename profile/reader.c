#include "profile/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "profile/control.h"
#include "profile/folder.h"

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')
#define FAIL(reading, ...) ((void)snprintf((reading)->error, READER_ERROR_MAX, __VA_ARGS__), false)

/* A wait parked more recently than this may be between two spins, and not over. */
#define PARKED_SETTLES_NS UINT64_C(50000000)

struct reading {
    int file;
    char *error;
    struct geometry geometry;
    struct segment_copy *copy;
    uint32_t used[TABLE_COUNT];
    uint32_t *tally_of; /* by record number: 1 + its tally, or 0 */
};

static bool fetch(struct reading *reading, void *into, size_t size, size_t offset)
{
    ssize_t got = pread(reading->file, into, size, (off_t)offset);
    if (got < 0)
        return FAIL(reading, "cannot read it: %s", strerror(errno));
    return (size_t)got == size || FAIL(reading, "the profile is truncated");
}

static bool fetch_entry(struct reading *reading, enum table_id id, uint32_t number, void *into)
{
    const struct table_geometry *table = &reading->geometry.tables[id];
    return fetch(reading, into, table->entry_size,
                 table->offset + (number - 1) * table->entry_size);
}

static bool check_file(struct reading *reading)
{
    struct stat status;
    struct summary summary = {0};
    if (fstat(reading->file, &status) != 0)
        return FAIL(reading, "cannot read it: %s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return FAIL(reading, "not a regular file");
    if (status.st_size == 0)
        return FAIL(reading, "the file is empty");
    bool valid = segment_read_summary(reading->file, &summary);
    if (memcmp(summary.magic, SEGMENT_MAGIC, sizeof summary.magic) != 0)
        return FAIL(reading, "not a spinshim profile");
    if (summary.version > SEGMENT_VERSION)
        return FAIL(reading, "the profile has version %u, from a newer spinshim; this one reads %d",
                    summary.version, SEGMENT_VERSION);
    if ((size_t)status.st_size < sizeof summary)
        return FAIL(reading, "the profile is truncated");
    if (!valid || !geometry_for(summary.size, &reading->geometry))
        return FAIL(reading, "the profile's header is damaged");
    if ((uint64_t)status.st_size != summary.size)
        return FAIL(reading, "the profile is %s: %jd bytes where its header says %" PRIu64,
                    (uint64_t)status.st_size < summary.size ? "truncated" : "oversized",
                    (intmax_t)status.st_size, summary.size);
    reading->copy->running = segment_is_running(reading->file, &summary);
    return true;
}

static void check_notes(struct note *notes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (notes[i].state > NOTE_FAILED)
            notes[i].state = NOTE_UNUSED;
        TERMINATE(notes[i].name);
        TERMINATE(notes[i].reason);
    }
}

static bool read_header(struct reading *reading)
{
    struct header *header = &reading->copy->header;
    if (!fetch(reading, header, sizeof *header, 0))
        return false;
    TERMINATE(header->summary.name);
    TERMINATE(header->summary.program);
    TERMINATE(header->summary.group);
    check_notes(header->hooks, NOTES_MAX);
    check_notes(header->counters, COUNTERS_MAX);
    header->delay_counter %= COUNTERS_MAX;
    control_check(&header->control);
    for (unsigned i = 0; i < TABLE_COUNT; i++) {
        uint32_t capacity = reading->geometry.tables[i].capacity;
        reading->used[i] = header->summary.used[i] < capacity ? header->summary.used[i] : capacity;
    }
    return true;
}

/* Last, and all of them: an entry read before may name a module newer than the header's count. */
static bool read_modules(struct reading *reading)
{
    struct module_entry *modules = reading->copy->modules;
    if (!fetch(reading, &modules[1], MODULES_MAX * sizeof *modules,
               reading->geometry.tables[TABLE_MODULES].offset))
        return false;
    for (unsigned i = 1; i <= MODULES_MAX; i++) {
        if (modules[i].key == 0 || modules[i].build_id_size > BUILD_ID_MAX)
            memset(&modules[i], 0, sizeof modules[i]);
        TERMINATE(modules[i].path);
    }
    return true;
}

static void add_figure(struct tally *tally, unsigned figure, uint64_t value)
{
    if (!figure_has(figure, TRAIT_MAXIMUM))
        tally->figures[figure] += value;
    else if (value > tally->figures[figure])
        tally->figures[figure] = value;
}

static void add_record(struct tally *tally, const struct record *record)
{
    for (unsigned i = 0; i < FIGURE_COUNT; i++)
        add_figure(tally, i, record->figures[i]);
    for (unsigned i = 0; i < HISTOGRAM_COUNT; i++) {
        for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
            tally->histograms[i][bucket] += record->histograms[i][bucket];
    }
}

static struct tally *tally_for(const struct reading *reading, uint32_t record)
{
    if (record > reading->used[TABLE_RECORDS] || reading->tally_of[record] == 0)
        return NULL;
    return &reading->copy->tallies[reading->tally_of[record] - 1];
}

static void note_activity(struct segment_copy *copy, uint64_t when_ns)
{
    if (when_ns > copy->active_ns)
        copy->active_ns = when_ns;
}

/* The key comes first in an entry and is stored last, so a copy that has it has the site too. */
static bool read_records(struct reading *reading)
{
    struct segment_copy *copy = reading->copy;
    for (uint32_t number = 1; number <= reading->used[TABLE_RECORDS]; number++) {
        struct record record;
        if (!fetch_entry(reading, TABLE_RECORDS, number, &record))
            return false;
        if (record.key == 0)
            continue;
        note_activity(copy, record.lap_ns);
        struct tally *tally = tally_for(reading, record.parent);
        if (record.parent == 0 && record.site.kind < KIND_COUNT) {
            tally = &copy->tallies[copy->tally_count++];
            reading->tally_of[number] = (uint32_t)copy->tally_count;
            tally->record = number;
            tally->site = record.site;
            TERMINATE(tally->site.file);
            TERMINATE(tally->site.function);
            TERMINATE(tally->site.lock_name);
        }
        if (tally)
            add_record(tally, &record);
    }
    return true;
}

static bool read_stacks(struct reading *reading)
{
    struct segment_copy *copy = reading->copy;
    for (uint32_t number = 1; number <= reading->used[TABLE_STACKS]; number++) {
        struct stack_entry entry;
        if (!fetch_entry(reading, TABLE_STACKS, number, &entry))
            return false;
        const struct tally *tally = tally_for(reading, entry.record);
        if (entry.key == 0 || !tally || entry.samples == 0 || entry.depth == 0 ||
            entry.depth > FRAMES_MAX || entry.role > STACK_HOLDER)
            continue;
        struct stack_copy *stack = &copy->stacks[copy->stack_count++];
        *stack = (struct stack_copy){.entry = number,
                                     .tally = (size_t)(tally - copy->tallies),
                                     .role = (enum stack_role)entry.role,
                                     .depth = entry.depth,
                                     .samples = entry.samples,
                                     .sampled_ns = entry.sampled_ns};
        memcpy(stack->frames, entry.frames, entry.depth * sizeof(place_t));
    }
    return true;
}

static void add_parked(struct tally *tally, const struct waiter_entry *entry)
{
    uint64_t wait_ns = entry->parked_ns - entry->started_ns;
    add_figure(tally, FIGURE_WAIT_NS, wait_ns);
    add_figure(tally, FIGURE_MAX_NS, wait_ns);
    add_figure(tally, FIGURE_SPINS, entry->spins);
    add_figure(tally, FIGURE_SLEEPS, entry->sleeps);
    tally->histograms[HISTOGRAM_WAIT][histogram_bucket(wait_ns)]++;
    tally->histograms[HISTOGRAM_SPIN][histogram_bucket(entry->spins)]++;
}

/* After the records, so that a wait that moves from here to there is never counted twice. */
static bool read_waiters(struct reading *reading)
{
    struct segment_copy *copy = reading->copy;
    struct waiter_entry entries[WAITERS_MAX];
    struct timespec now;
    if (!fetch(reading, entries, sizeof entries, reading->geometry.waiters_offset))
        return false;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    copy->taken_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    for (const struct waiter_entry *entry = entries; entry < entries + WAITERS_MAX; entry++) {
        note_activity(copy, entry->started_ns); /* a free entry keeps that of its last wait */
        struct tally *tally = tally_for(reading, entry->record);
        if (!tally || entry->thread == 0 || entry->thread > INT32_MAX)
            continue;
        if (entry->state == WAITER_PARKED && entry->parked_ns >= entry->started_ns &&
            (!copy->running || entry->parked_ns + PARKED_SETTLES_NS < copy->taken_ns))
            add_parked(tally, entry);
        /* Idle threads outlast most programs, but a contended wait that did may be a deadlock. */
        bool shown = copy->running ? entry->started_ns <= copy->taken_ns
                                   : !kind_has((enum lock_kind)tally->site.kind, ABILITY_IDLE);
        if (entry->state == WAITER_WAITING && shown)
            copy->waits[copy->wait_count++] = (struct wait_copy){
                .tally = (size_t)(tally - copy->tallies),
                .thread = (int32_t)entry->thread,
                .lock = entry->lock,
                .age_ns = copy->running ? copy->taken_ns - entry->started_ns : 0};
    }
    return true;
}

static uint64_t histogram_sum(const uint64_t *counts)
{
    uint64_t sum = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        sum += counts[bucket];
    return sum;
}

/*
 * A wait is written figure by figure, so a copy can catch some half-written. The wait histogram
 * decides how many there were. Surplus spin counts come off the fullest bucket, where they matter
 * least, and missing ones count as not seen.
 */
static void reconcile(struct tally *tally)
{
    uint64_t *spin_counts = tally->histograms[HISTOGRAM_SPIN];
    uint64_t *figures = tally->figures;
    tally->waits = histogram_sum(tally->histograms[HISTOGRAM_WAIT]);
    uint64_t seen = histogram_sum(spin_counts);
    for (unsigned round = 0; round < HISTOGRAM_BUCKETS && seen > tally->waits; round++) {
        uint64_t *fullest = spin_counts;
        for (unsigned bucket = 1; bucket < HISTOGRAM_BUCKETS; bucket++)
            fullest = spin_counts[bucket] > *fullest ? &spin_counts[bucket] : fullest;
        uint64_t surplus = seen - tally->waits < *fullest ? seen - tally->waits : *fullest;
        *fullest -= surplus;
        seen -= surplus;
    }
    figures[FIGURE_SPINS_UNSEEN] = tally->waits - seen;
    /* Only waits whose spins were seen have their sleeps seen, bar PostgreSQL's own. */
    if (figures[FIGURE_SLEEPS_UNSEEN] > tally->waits ||
        (seen == 0 && figures[FIGURE_SLEEPS_UNSEEN] > 0))
        figures[FIGURE_SLEEPS_UNSEEN] = tally->waits;
    figures[FIGURE_COUNTED_WAITS] = histogram_sum(tally->histograms[HISTOGRAM_DELAY]);
}

static bool read_all(struct reading *reading)
{
    struct segment_copy *copy = reading->copy;
    if (!check_file(reading) || !read_header(reading))
        return false;
    reading->tally_of = calloc(reading->used[TABLE_RECORDS] + 1, sizeof *reading->tally_of);
    copy->tallies = calloc(reading->used[TABLE_RECORDS] + 1, sizeof *copy->tallies);
    copy->stacks = calloc(reading->used[TABLE_STACKS] + 1, sizeof *copy->stacks);
    if (!reading->tally_of || !copy->tallies || !copy->stacks)
        return FAIL(reading, "out of memory");
    if (!read_records(reading) || !read_waiters(reading) || !read_stacks(reading) ||
        !read_modules(reading))
        return false;
    for (size_t i = 0; i < copy->tally_count; i++)
        reconcile(&copy->tallies[i]);
    return true;
}

struct segment_copy *segment_read(int file, char error[READER_ERROR_MAX])
{
    struct reading reading = {.file = file, .error = error};
    reading.copy = aligned_alloc(alignof(struct segment_copy), sizeof *reading.copy);
    if (reading.copy)
        memset(reading.copy, 0, sizeof *reading.copy);
    bool done = reading.copy ? read_all(&reading) : FAIL(&reading, "out of memory");
    free(reading.tally_of);
    if (done)
        return reading.copy;
    segment_copy_free(reading.copy);
    return NULL;
}

void segment_copy_free(struct segment_copy *copy)
{
    if (!copy)
        return;
    free(copy->tallies);
    free(copy->stacks);
    free(copy);
}
