/* Reads a segment that describes itself: what this release knows is found by name. */
#include <stdlib.h>
#include <string.h>

#include "profile/reader_parts.h"
#include "profile/stalls.h"

enum {
    KINDS_MAX = 32,
    /*
     * A wait that ends during a reading may be in neither its slot nor its record. If it was longer
     * than this, the gap would show in a window, so the reading is made again, a few times at most.
     */
    LONG_WAIT_NS = 10000000,
    ATTEMPTS = 6
};

/* The arena's used part, as it was at one moment. */
struct image {
    char *bytes;
    size_t size;
    size_t offset; /* in the segment */
};

/* From the segment's schema. A place is 0 for what the library does not have. */
struct places {
    uint8_t kinds[KINDS_MAX];
    char kind_names[KINDS_MAX][sizeof((struct schema_row *)NULL)->name];
    uint32_t figures[FIGURE_COUNT];
    uint32_t histograms[HISTOGRAM_COUNT];
    uint32_t context[CONTEXT_COUNT];
};

struct view {
    ref_t ref;
    unsigned type;
    const char *bytes;
    size_t size;
};

static total_t total_of(const struct sum *sum)
{
    return (total_t)sum->carries << 64 | sum->low;
}

/* Copies a part of an entry. What lies beyond the entry's end reads as zeroes. */
static void take(const struct view *view, size_t offset, void *into, size_t size)
{
    const size_t there = offset < view->size ? view->size - offset : 0;
    memset(into, 0, size);
    if (there > 0)
        memcpy(into, view->bytes + offset, there < size ? there : size);
}

/* A size of 0 means that no entry starts there, and a type of 0 that it is not published yet. */
static struct view view_at(const struct image *image, ref_t ref)
{
    const size_t at = (size_t)ref * CACHE_LINE - image->offset;
    struct arena_entry entry;
    if (at >= image->size)
        return (struct view){0};
    memcpy(&entry, image->bytes + at, sizeof entry);
    const unsigned type = (uint8_t)(entry.head >> 24);
    const size_t lines = entry.head & 0xffffff;
    if (entry.head != entry_head(ref_line(ref), type, lines) ||
        lines * CACHE_LINE > image->size - at)
        return (struct view){0};
    return (struct view){ref, entry.key ? type : ENTRY_NONE, image->bytes + at, lines * CACHE_LINE};
}

/* Moves on to the next entry of a type. Start with a zeroed view. */
static bool next_of(const struct image *image, enum entry_type type, struct view *view)
{
    size_t offset = view->ref ? (size_t)view->ref * CACHE_LINE + view->size : image->offset;
    for (; offset < image->offset + image->size; offset += view->size ? view->size : CACHE_LINE) {
        *view = view_at(image, (ref_t)(offset / CACHE_LINE));
        if (view->size != 0 && view->type == type)
            return true;
    }
    return false;
}

static bool fetch_image(struct reading *reading, const struct header *header, struct image *image)
{
    uint32_t lines;
    if (!reader_fetch(reading, &lines, sizeof lines, offsetof(struct header, arena_used)))
        return false;
    const size_t room = reading->copy->header.summary.size - header->geometry.arena;
    image->offset = header->geometry.arena;
    image->size = (size_t)lines * CACHE_LINE < room ? (size_t)lines * CACHE_LINE : room;
    free(image->bytes);
    image->bytes = malloc(image->size + 1);
    return image->bytes ? reader_fetch(reading, image->bytes, image->size, image->offset)
                        : FAIL(reading, "out of memory");
}

static unsigned index_of(const char *name, const char *const names[], unsigned count)
{
    unsigned index = 0;
    while (index < count && strcmp(name, names[index]) != 0)
        index++;
    return index;
}

static void place_row(struct places *places, const struct schema_row *row)
{
    unsigned index;
    if (row->table == SCHEMA_KIND && row->place < KINDS_MAX) {
        index = index_of(row->name, kind_names, KIND_COUNT);
        places->kinds[row->place] = (uint8_t)(index < KIND_COUNT ? index : KIND_OTHER);
        memcpy(places->kind_names[row->place], row->name, sizeof row->name);
    }
    for (index = 0; row->table == SCHEMA_FIGURE && index < FIGURE_COUNT; index++) {
        if (strcmp(row->name, figure_table[index].name) == 0)
            places->figures[index] = row->place;
    }
    if (row->table == SCHEMA_HISTOGRAM &&
        (index = index_of(row->name, histogram_names, HISTOGRAM_COUNT)) < HISTOGRAM_COUNT)
        places->histograms[index] = row->place;
    if (row->table == SCHEMA_CONTEXT &&
        (index = index_of(row->name, context_names, CONTEXT_COUNT)) < CONTEXT_COUNT)
        places->context[index] = row->place;
}

static bool read_schema(struct reading *reading, const struct geometry *geometry,
                        struct places *places)
{
    struct schema_row rows[SCHEMA_ROWS_MAX];
    *places = (struct places){0};
    memset(places->kinds, KIND_OTHER, sizeof places->kinds);
    if (!reader_fetch(reading, rows, geometry->schema_rows * sizeof *rows, geometry->schema))
        return false;
    for (struct schema_row *row = rows; row < rows + geometry->schema_rows; row++) {
        TERMINATE(row->name);
        place_row(places, row);
    }
    return true;
}

static uint16_t kind_of(const struct places *places, uint32_t kind)
{
    return kind < KINDS_MAX ? places->kinds[kind] : KIND_OTHER;
}

static void read_notes(const char *notes, struct header_copy *into)
{
    for (size_t at = 0, size; at < NOTE_BYTES; at += size) {
        const struct packed_note *packed = (const void *)&notes[at];
        char text[UINT8_MAX + 2] = "";
        size = packed->size;
        if (size <= sizeof *packed || size > NOTE_BYTES - at)
            return;
        memcpy(text, packed->text, size - sizeof *packed);
        struct note *note = into->hooks;
        while (note < into->hooks + NOTES_MAX - 1 && note->state && strcmp(note->name, text) != 0)
            note++;
        if (packed->counter != 0)
            note = &into->counters[(packed->counter - 1) % COUNTERS_MAX];
        if (packed->state == NOTE_UNUSED)
            continue;
        note->state = packed->state;
        (void)snprintf(note->name, sizeof note->name, "%.35s", text);
        (void)snprintf(note->reason, sizeof note->reason, "%.215s", text + strlen(text) + 1);
    }
}

static bool read_header(struct reading *reading, struct header *header)
{
    struct header_copy *into = &reading->copy->header;
    const struct geometry *geometry = &header->geometry;
    if (!reader_fetch(reading, header, offsetof(struct header, control), 0))
        return false;
    if (geometry->arena % CACHE_LINE != 0 || geometry->arena < SMALLEST_PAGE ||
        geometry->arena > into->summary.size || geometry->schema_rows > SCHEMA_ROWS_MAX)
        return FAIL(reading, "the profile's header is damaged");
    read_notes(header->notes, into);
    into->switches = header->switches;
    into->clock_offset_ns = header->clock_offset_ns;
    into->exited_pid = header->exited_pid;
    into->delay_counter = header->delay_counter;
    into->stacks_used = header->stacks_used;
    for (unsigned i = 0; i < 2; i++)
        into->overflow[i] =
            (struct overflow_copy){header->overflow[i].waits.low, total_of(&header->overflow[i].ns),
                                   header->overflow[i].waiting & UINT32_MAX};
    into->dropped_acquisitions = header->dropped_acquisitions.low;
    into->dropped_stacks = header->dropped_stacks.low;
    into->dropped_details = header->dropped_details.low;
    return reader_fetch(reading, &into->control, sizeof into->control, geometry->control);
}

static void read_record(struct reading *reading, const struct image *image,
                        const struct places *places, const struct view *view)
{
    struct site site;
    take(view, offsetof(struct record, site), &site, sizeof site);
    const unsigned kind = site.kind;
    site.kind = kind_of(places, kind);
    struct tally *tally = reader_add_tally(reading, view->ref, &site);
    if (!tally)
        return;
    if (site.kind == KIND_OTHER && kind < KINDS_MAX)
        memcpy(tally->kind_name, places->kind_names[kind], sizeof tally->kind_name);
    for (unsigned i = 0; i < FIGURE_COUNT; i++) {
        struct sum sum;
        take(view, places->figures[i] ? places->figures[i] : view->size, &sum, sizeof sum);
        reader_add_figure(tally, i, total_of(&sum));
    }
    for (unsigned i = 0; i < HISTOGRAM_COUNT; i++) {
        ref_t ref;
        take(view, places->histograms[i] ? places->histograms[i] : view->size, &ref, sizeof ref);
        const struct view histogram = view_at(image, ref);
        if (histogram.type == ENTRY_HISTOGRAM)
            take(&histogram, offsetof(struct histogram_entry, counts), tally->histograms[i],
                 sizeof tally->histograms[i]);
    }
}

static void read_detail(struct reading *reading, const struct places *places,
                        const struct view *view)
{
    struct detail source;
    take(view, 0, &source, sizeof source);
    const struct tally *tally = reader_find_tally(reading->copy, source.record);
    struct detail_copy *detail =
        tally && source.role <= STACK_HOLDER ? APPEND(reading, details, detail_count) : NULL;
    if (!detail)
        return;
    *detail = (struct detail_copy){.entry = view->ref,
                                   .tally = (size_t)(tally - reading->copy->tallies),
                                   .role = (enum stack_role)source.role,
                                   .count = source.count,
                                   .ns = total_of(&source.ns)};
    for (unsigned i = 0; i < CONTEXT_COUNT; i++)
        take(view, places->context[i] ? places->context[i] : view->size, &detail->context[i],
             sizeof detail->context[i]);
}

static void add_stall(struct reading *reading, const struct stall *stall, bool oldest_kept)
{
    const struct segment_copy *copy = reading->copy;
    const struct tally *tally = reader_find_tally(copy, stall->record);
    const struct detail_copy *detail = reader_find_detail(copy, stall->detail);
    struct stall_copy *added = tally && stall->check == stall_check(stall) && stall->ns <= INT64_MAX
                                   ? APPEND(reading, stalls, stall_count)
                                   : NULL;
    if (added)
        *added =
            (struct stall_copy){.tally = (size_t)(tally - copy->tallies),
                                .detail = detail ? (size_t)(detail - copy->details) : NO_DETAIL,
                                .pid = (int32_t)(stall->pid & INT32_MAX),
                                .thread = (int32_t)(stall->thread & INT32_MAX),
                                .holder = (int32_t)(stall->holder & INT32_MAX),
                                .oldest_kept = oldest_kept,
                                .lock = stall->lock,
                                .started_ns = stall->started_ns,
                                .ns = stall->ns};
}

static void read_ring(struct reading *reading, const struct view *view)
{
    struct stall_ring ring;
    take(view, 0, &ring, sizeof ring);
    if (ring.stall_size < sizeof(struct stall) || ring.capacity > view->size / ring.stall_size)
        return;
    for (size_t i = 0; i < ring.capacity; i++) {
        struct stall stall;
        take(view, sizeof ring + i * ring.stall_size, &stall, sizeof stall);
        add_stall(reading, &stall, ring.added > ring.capacity && i == ring.added % ring.capacity);
    }
}

static void read_slot(struct reading *reading, const struct places *places, const struct view *view)
{
    struct segment_copy *copy = reading->copy;
    struct slot slot;
    take(view, 0, &slot, sizeof slot);
    copy->active_ns = slot.active_ns > copy->active_ns ? slot.active_ns : copy->active_ns;
    for (unsigned i = 0; i < slot.batched && i < SLOT_BATCH; i++)
        reader_add_finished(reading, &slot.batch[i]);
    for (unsigned i = 0; i < SLOT_COUNTS; i++) {
        struct tally *tally = reader_find_tally(copy, slot.counts[i].record);
        if (tally)
            tally->figures[FIGURE_ACQUISITIONS] += slot.counts[i].acquisitions;
    }
    /* While a parked wait goes on, the stall is only that wait so far. */
    if (slot.waits[0].state != WAIT_WAITING ||
        slot.waits[0].started_ns > slot.stall.started_ns + slot.stall.ns)
        add_stall(reading, &slot.stall, false);
    struct thread_copy *thread = slot.thread != 0 && slot.thread <= INT32_MAX
                                     ? APPEND(reading, threads, thread_count)
                                     : NULL;
    if (!thread)
        return;
    thread->pid = slot.pid;
    thread->thread = (int32_t)slot.thread;
    memcpy(thread->name, slot.name, sizeof thread->name - 1);
    for (unsigned i = 0; i < SLOT_HOLDS; i++) {
        thread->holds[i] = slot.holds[i];
        thread->holds[i].kind = kind_of(places, slot.holds[i].kind);
    }
    for (unsigned i = 0; i < SLOT_WAITS; i++) {
        slot.waits[i].kind = kind_of(places, slot.waits[i].kind);
        reader_add_wait(reading, &slot.waits[i]);
    }
}

static bool long_wait_has_ended(const struct image *before, const struct image *after, uint64_t now)
{
    for (struct view view = {0}; next_of(before, ENTRY_SLOT, &view);) {
        const struct view later = view_at(after, view.ref);
        struct slot_wait was;
        struct slot_wait is;
        take(&view, offsetof(struct slot, waits), &was, sizeof was);
        take(&later, offsetof(struct slot, waits), &is, sizeof is);
        if (was.state != WAIT_NONE && was.started_ns + LONG_WAIT_NS < now &&
            (is.state == WAIT_NONE || is.started_ns != was.started_ns))
            return true;
    }
    return false;
}

/*
 * The slots come from a later image than the records. A figure leaves its slot before it reaches
 * its record, so it can be missed for a moment but never counted twice.
 */
static bool fetch_images(struct reading *reading, const struct header *header,
                         struct image *records, struct image *slots)
{
    struct image before = {0};
    bool done = !reading->copy->running || fetch_image(reading, header, slots);
    for (unsigned attempt = 1; done; attempt++) {
        free(before.bytes);
        before = *slots;
        *slots = (struct image){0};
        done = fetch_image(reading, header, records);
        reader_note_time(reading); /* before the slots, so that no wait is aged past its end */
        done = done && fetch_image(reading, header, slots);
        if (attempt == ATTEMPTS ||
            (done && !long_wait_has_ended(&before, slots, reading->copy->taken_ns)))
            break;
    }
    free(before.bytes);
    return done;
}

static void read_entries(struct reading *reading, const struct places *places,
                         const struct image *records, const struct image *slots)
{
    struct view view;
    for (unsigned i = 0; i < FIGURE_COUNT; i++)
        reading->copy->unrecorded |= (uint64_t)(places->figures[i] == 0) << i;
    for (view.ref = 0; next_of(records, ENTRY_RECORD, &view);) {
        if (view.size > CACHE_LINE) /* a smaller one only counts a site's records */
            read_record(reading, records, places, &view);
    }
    for (view.ref = 0; next_of(records, ENTRY_DETAIL, &view);)
        read_detail(reading, places, &view);
    for (view.ref = 0; next_of(records, ENTRY_STACK, &view);) {
        struct stack_entry stack;
        take(&view, 0, &stack, sizeof stack);
        reader_add_stack(reading, view.ref, &stack);
    }
    /* A record that is newer than the first image is known from the second, without figures. */
    for (view.ref = 0; next_of(slots, ENTRY_RECORD, &view);) {
        const size_t count = reading->copy->tally_count;
        const struct view site = {view.ref, view.type, view.bytes,
                                  offsetof(struct record, stack_samples)};
        if (view.size > site.size &&
            (count == 0 || view.ref > reading->copy->tallies[count - 1].record))
            read_record(reading, records, places, &site);
    }
    for (view.ref = 0; next_of(slots, ENTRY_SLOT, &view);)
        read_slot(reading, places, &view);
    for (view.ref = 0; next_of(slots, ENTRY_STALLS, &view);)
        read_ring(reading, &view);
    for (view.ref = 0; next_of(slots, ENTRY_MODULE, &view);) {
        struct module_entry module;
        take(&view, 0, &module, sizeof module);
        if (module.number != 0 && module.number <= MODULES_MAX)
            memcpy(&reading->copy->modules[module.number], &module, sizeof module);
    }
}

bool reader_read_arena(struct reading *reading)
{
    struct header header;
    struct places places;
    struct image records = {0};
    struct image slots = {0};
    const bool done = read_header(reading, &header) &&
                      fetch_images(reading, &header, &records, &slots) &&
                      read_schema(reading, &header.geometry, &places);
    if (done)
        read_entries(reading, &places, &records, &slots);
    free(records.bytes);
    free(slots.bytes);
    return done;
}
