#include "profile/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "profile/control.h"
#include "profile/folder.h"
#include "profile/reader_blocking.h"
#include "profile/reader_slots.h"

static bool check_summary(struct reading *reading, struct summary *summary)
{
    struct stat status;
    if (fstat(reading->file, &status) != 0)
        return FAIL(reading, "cannot read it: %s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return FAIL(reading, "not a regular file");
    if (status.st_size == 0)
        return FAIL(reading, "the file is empty");
    bool valid = segment_read_summary(reading->file, summary);
    if (memcmp(summary->magic, SEGMENT_MAGIC, sizeof summary->magic) != 0)
        return FAIL(reading, "not a spinshim profile");
    if (summary->version != SEGMENT_VERSION && (size_t)status.st_size >= sizeof *summary)
        return FAIL(reading,
                    "the profile of %.40s (pid %d) has version %u, from %s spinshim, and this one "
                    "reads %d: use that release's command, or restart the program",
                    summary->name, summary->pid, summary->version,
                    summary->version < SEGMENT_VERSION ? "an older" : "a newer", SEGMENT_VERSION);
    if ((size_t)status.st_size < sizeof *summary)
        return FAIL(reading, "the profile is truncated");
    if (!valid || !segment_size_is_valid(summary->size))
        return FAIL(reading, "the profile's header is damaged");
    if ((uint64_t)status.st_size != summary->size)
        return FAIL(reading, "the profile is %s: %jd bytes where its header says %" PRIu64,
                    (uint64_t)status.st_size < summary->size ? "truncated" : "oversized",
                    (intmax_t)status.st_size, summary->size);
    return true;
}

bool segment_check(int file, struct summary *summary, char error[READER_ERROR_MAX])
{
    return check_summary(&(struct reading){.file = file, .error = error}, summary);
}

static bool check_file(struct reading *reading)
{
    struct summary *summary = &reading->copy->header.summary;
    if (!check_summary(reading, summary))
        return false;
    reading->copy->running = segment_is_running(reading->file, summary);
    /* It may have exited just now, and written the time of that. */
    summary->exited_ns = 0;
    return reader_fetch(reading, &summary->exited_ns, sizeof summary->exited_ns,
                        offsetof(struct summary, exited_ns));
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
        if (packed->state == NOTE_UNUSED || packed->state > NOTE_FAILED)
            continue;
        note->state = packed->state;
        (void)snprintf(note->name, sizeof note->name, "%.35s", text);
        (void)snprintf(note->reason, sizeof note->reason, "%.215s", text + strlen(text) + 1);
    }
}

static bool read_header(struct reading *reading)
{
    struct header fetched;
    struct header *header = &fetched;
    struct header_copy *into = &reading->copy->header;
    const struct geometry *geometry = &header->geometry;
    if (!reader_fetch(reading, header, offsetof(struct header, control), 0))
        return false;
    if (geometry->arena % CACHE_LINE != 0 || geometry->arena < SMALLEST_PAGE ||
        geometry->arena > into->summary.size || geometry->schema_rows > SCHEMA_ROWS_MAX)
        return FAIL(reading, "the profile's header is damaged");
    reading->geometry = *geometry;
    read_notes(header->notes, into);
    into->switches = header->switches;
    into->clock_offset_ns = header->clock_offset_ns;
    into->exited_pid = header->exited_pid;
    into->delay_counter = header->delay_counter % COUNTERS_MAX;
    into->stacks_used = header->stacks_used;
    for (unsigned i = 0; i < 2; i++)
        into->overflow[i] =
            (struct overflow_copy){header->overflow[i].waits.low, total_of(&header->overflow[i].ns),
                                   header->overflow[i].waiting & UINT32_MAX};
    into->dropped_acquisitions = header->dropped_acquisitions.low;
    into->dropped_stacks = header->dropped_stacks.low;
    into->deadlocks = header->deadlocks;
    into->dropped_details = header->dropped_details.low;
    return reader_fetch(reading, &into->control, sizeof into->control, geometry->control);
}

static void take_placed(const struct view *view, uint32_t place, void *into, size_t size)
{
    view_take(view, place ? place : view->size, into, size);
}

/* A record that is newer than the image of the figures has none yet. */
static void read_record(struct reading *reading, const struct view *latest)
{
    const struct view view = view_of(&reading->figures, latest->entry.ref);
    struct tally *tally = APPEND(reading, tallies, tally_count);
    if (!tally)
        return;
    struct site *site = &tally->site;
    tally->record = latest->entry.ref;
    tally->heir = latest->entry.owner;
    view_take(view.size ? &view : latest, offsetof(struct record, site), site, sizeof *site);
    TERMINATE(site->file);
    TERMINATE(site->function);
    TERMINATE(site->lock_name);
    if (site->kind < KINDS_MAX && reader_kind(reading, site->kind) == KIND_OTHER)
        memcpy(tally->kind_name, reading->kind_names[site->kind], sizeof tally->kind_name);
    site->kind = reader_kind(reading, site->kind);
    if (site->retired)
        reading->copy->retired[site->kind] = tally->record;
    for (unsigned i = 0; i < FIGURE_COUNT; i++) {
        struct sum sum;
        take_placed(&view, reading->figure_places[i], &sum, sizeof sum);
        tally_add_figure(tally, i, total_of(&sum));
    }
    for (unsigned i = 0; i < HISTOGRAM_COUNT; i++) {
        ref_t ref;
        take_placed(&view, reading->histogram_places[i], &ref, sizeof ref);
        const struct view histogram = view_of(&reading->figures, ref);
        if (histogram.type == ENTRY_HISTOGRAM)
            view_take(&histogram, offsetof(struct histogram_entry, counts), tally->histograms[i],
                      sizeof tally->histograms[i]);
    }
}

/* The number of the tally that a detail or a stack belongs to; false if that is gone. */
static bool find_owner(const struct reading *reading, const struct view *view, size_t *number)
{
    const struct tally *tally = interval_tally(reading->copy, view->entry.owner);
    *number = tally ? (size_t)(tally - reading->copy->tallies) : 0;
    return tally;
}

static void read_detail(struct reading *reading, const struct view *latest)
{
    const struct view earlier = view_of(&reading->figures, latest->entry.ref);
    const struct view *view = earlier.size ? &earlier : latest;
    struct detail source;
    struct detail_copy found = {.entry = view->entry.ref};
    view_take(&earlier, 0, &source, sizeof source);
    found.count = source.count;
    found.ns = total_of(&source.ns);
    view_take(view, 0, &source, sizeof source);
    found.role = source.role == STACK_HOLDER ? STACK_HOLDER : STACK_WAITER;
    for (unsigned i = 0; i < CONTEXT_COUNT; i++)
        take_placed(view, reading->context_places[i], &found.context[i], sizeof found.context[i]);
    struct detail_copy *detail =
        find_owner(reading, view, &found.tally) ? APPEND(reading, details, detail_count) : NULL;
    if (detail)
        *detail = found;
}

static void read_stack(struct reading *reading, const struct view *latest)
{
    const struct view view = view_of(&reading->figures, latest->entry.ref);
    struct stack_entry source;
    size_t tally;
    view_take(&view, 0, &source, sizeof source);
    if (source.depth == 0 || source.depth > FRAMES_MAX || source.role > STACK_HOLDER ||
        !find_owner(reading, &view, &tally))
        return;
    struct stack_copy *stack = APPEND(reading, stacks, stack_count);
    if (!stack)
        return;
    *stack = (struct stack_copy){.entry = view.entry.ref,
                                 .tally = tally,
                                 .role = (enum stack_role)source.role,
                                 .depth = source.depth,
                                 .samples = source.samples,
                                 .sampled_ns = source.sampled_ns};
    memcpy(stack->frames, source.frames, source.depth * sizeof(place_t));
}

static void read_module(struct reading *reading, const struct view *view)
{
    struct module_entry module;
    view_take(view, 0, &module, sizeof module);
    TERMINATE(module.path);
    if (module.number != 0 && module.number <= MODULES_MAX && module.build_id_size <= BUILD_ID_MAX)
        memcpy(&reading->copy->modules[module.number], &module, sizeof module);
}

static void read_each(struct reading *reading, enum entry_type type,
                      void (*read)(struct reading *, const struct view *))
{
    for (struct view view = {0}; view_next(&reading->latest, type, &view);)
        read(reading, &view);
}

static void put_in_order(void *items, size_t count, size_t size)
{
    if (count > 1)
        qsort(items, count, size, by_reference);
}

static bool read_all(struct reading *reading)
{
    struct segment_copy *copy = reading->copy;
    if (!check_file(reading) || !read_header(reading) || !reader_fetch_images(reading))
        return false;
    control_check(&copy->header.control);
    copy->since_ns = copy->header.summary.started_ns;
    for (unsigned i = 0; i < FIGURE_COUNT; i++)
        copy->unrecorded |= (uint64_t)(reading->figure_places[i] == 0) << i;
    read_each(reading, ENTRY_MODULE, read_module);
    read_each(reading, ENTRY_RECORD, read_record);
    put_in_order(copy->tallies, copy->tally_count, sizeof *copy->tallies);
    read_each(reading, ENTRY_DETAIL, read_detail);
    put_in_order(copy->details, copy->detail_count, sizeof *copy->details);
    read_each(reading, ENTRY_STACK, read_stack);
    put_in_order(copy->stacks, copy->stack_count, sizeof *copy->stacks);
    read_each(reading, ENTRY_BLOCKING, reader_add_blocking);
    put_in_order(copy->blockings, copy->blocking_count, sizeof *copy->blockings);
    reader_add_slots(reading);
    for (size_t i = 0; i < copy->tally_count; i++)
        tally_reconcile(&copy->tallies[i]);
    return !reading->out_of_memory || FAIL(reading, "out of memory");
}

struct segment_copy *segment_read(int file, struct lookout lookout, char error[READER_ERROR_MAX])
{
    struct reading reading = {
        .file = file, .error = error, .lookout = lookout, .copy = calloc(1, sizeof *reading.copy)};
    const bool done = reading.copy ? read_all(&reading) : FAIL(&reading, "out of memory");
    free(reading.figures.bytes);
    free(reading.latest.bytes);
    if (!done)
        interval_free(reading.copy);
    return done ? reading.copy : NULL;
}
