#include "profile/reader_slots.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "profile/control.h"
#include "profile/folder.h"
#include "profile/stalls.h"

enum {
    /*
     * A wait that ends during a reading may be in neither its slot nor its record. If it was longer
     * than this, the gap would show in a window, so the reading is made again, a few times at most.
     */
    LONG_WAIT_NS = 10000000,
    ATTEMPTS = 6,
    /* A wait parked more recently than this may be between two spins, and not over. */
    PARKED_SETTLES_NS = 50000000
};

static void take_slot(const struct reading *reading, const struct view *view, struct slot *slot)
{
    view_take_shape(reading, view, 0, SHAPE_slot, slot, sizeof *slot);
}

static bool long_wait_has_ended(const struct reading *reading, const struct image *before)
{
    for (struct view view = {0}; view_next(before, ENTRY_SLOT, &view);) {
        const struct view later = view_of(&reading->latest, view.entry.ref);
        struct slot was;
        struct slot is;
        take_slot(reading, &view, &was);
        take_slot(reading, &later, &is);
        if (was.waits->state != WAIT_NONE &&
            was.waits->started_ns + LONG_WAIT_NS < reading->copy->taken_ns &&
            (is.waits->state == WAIT_NONE || is.waits->started_ns != was.waits->started_ns))
            return true;
    }
    return false;
}

static void note_time(struct segment_copy *copy)
{
    struct timespec now;
    const uint64_t ahead_ns = (uint64_t)copy->header.clock_offset_ns - (uint64_t)clock_offset_ns();
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    copy->taken_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec + ahead_ns;
}

/*
 * A figure leaves its slot before it reaches its record, and a record is gone before its figures
 * reach its heir. So with the slots and the list of the living from the later image, a figure can
 * be missed for a moment but is never counted twice.
 */
bool reader_fetch_images(struct reading *reading)
{
    struct image before = {0};
    bool done = (!reading->copy->running || reader_fetch_image(reading, &reading->latest));
    for (unsigned attempt = 1; done; attempt++) {
        const struct image spare = before;
        before = reading->latest;
        reading->latest = spare;
        done = reader_fetch_image(reading, &reading->figures);
        note_time(reading->copy); /* before the slots, so that no wait is aged past its end */
        /* The schema is written before the first entry, so it is whole if the image has any. */
        done =
            done && reader_fetch_image(reading, &reading->latest) && reader_fetch_schema(reading);
        if (attempt == ATTEMPTS || (done && !long_wait_has_ended(reading, &before)))
            break;
    }
    free(before.bytes);
    return done;
}

static struct tally *tally_of_wait(const struct reading *reading, const struct finished_wait *wait)
{
    struct tally *tally = interval_tally(reading->copy, wait->record);
    return tally || wait->record == 0
               ? tally
               : interval_retired(reading->copy, reader_kind(reading, wait->kind));
}

static size_t detail_number(const struct segment_copy *copy, ref_t ref)
{
    const struct detail_copy *detail = interval_detail(copy, ref);
    return detail ? (size_t)(detail - copy->details) : NO_DETAIL;
}

static void add_finished(struct reading *reading, const struct finished_wait *wait)
{
    struct tally *tally = tally_of_wait(reading, wait);
    struct detail_copy *detail = interval_detail(reading->copy, wait->detail);
    uint64_t figures[FIGURE_COUNT] = {0};
    if (!tally)
        return;
    finished_wait_add(wait, figures);
    for (unsigned i = 0; i < FIGURE_COUNT; i++)
        tally_add_figure(tally, i, figures[i]);
    tally->histograms[HISTOGRAM_WAIT][histogram_bucket(wait->ns)]++;
    if (wait->spins != UNSEEN)
        tally->histograms[HISTOGRAM_SPIN][histogram_bucket(wait->spins)]++;
    if (detail) {
        detail->count++;
        detail->ns += wait->ns;
    }
}

static uint64_t age_of(const struct segment_copy *copy, const struct slot_wait *wait)
{
    const uint64_t until_ns = copy->running ? copy->taken_ns : copy->header.summary.exited_ns;
    if (wait->state == WAIT_PARKED)
        return wait->so_far.ns;
    if (until_ns >= wait->started_ns)
        return until_ns - wait->started_ns;
    return copy->running ? 0 : UNSEEN;
}

/* Whether the wait's thread has died, or its process has become another program. */
static bool is_abandoned(struct reading *reading, const struct view *view, struct wait_copy *wait)
{
    const struct segment_copy *copy = reading->copy;
    const struct summary *summary = &copy->header.summary;
    const int32_t pid = copy->threads[wait->owner].pid;
    if (!copy->running)
        return pid != summary->pid && pid != copy->header.exited_pid &&
               wait->started_ns < summary->exited_ns;
    if (reading->lookout.is_alive(reading->lookout.context, copy, wait) || wait->parked)
        return false;
    /* It may have finished the wait and exited since the image was taken. */
    char *now = malloc(view->size);
    const bool unchanged = now && reader_fetch(reading, now, view->size, view->offset) &&
                           memcmp(now, view->bytes, view->size) == 0;
    free(now);
    return unchanged;
}

/* True if the wait is going on. */
static bool add_wait(struct reading *reading, const struct view *view, const struct slot *slot,
                     const struct slot_wait *wait)
{
    struct segment_copy *copy = reading->copy;
    const bool settled =
        !copy->running || wait->started_ns + wait->so_far.ns + PARKED_SETTLES_NS < copy->taken_ns;
    if (wait->state == WAIT_PARKED && settled)
        add_finished(reading, &wait->so_far);
    if (wait->state != WAIT_WAITING && (wait->state != WAIT_PARKED || settled))
        return false;
    struct tally *tally = tally_of_wait(reading, &wait->so_far);
    if (!tally && (tally = APPEND(reading, tallies, tally_count))) {
        tally->record = NO_RECORD;
        tally->site = (struct site){
            .kind = reader_kind(reading, wait->kind), .caller = wait->caller, .lock = wait->lock};
    }
    if (!tally)
        return false;
    struct wait_copy found = {.tally = (size_t)(tally - copy->tallies),
                              .detail = detail_number(copy, wait->so_far.detail),
                              .owner = copy->thread_count - 1,
                              .thread = (int32_t)slot->thread,
                              .holder = (int32_t)(wait->holder & INT32_MAX),
                              .timed = wait->timed != 0,
                              .lock = wait->lock,
                              .started_ns = wait->started_ns,
                              .earlier_ns =
                                  wait->earlier_ns < wait->started_ns ? wait->earlier_ns : 0,
                              .parked = wait->state == WAIT_PARKED,
                              .age_ns = age_of(copy, wait)};
    const bool abandoned = is_abandoned(reading, view, &found);
    const uint64_t ns =
        abandoned || found.age_ns == UNSEEN ? wait_seen_ns(wait, slot->seen_ns) : found.age_ns;
    tally->figures[abandoned ? FIGURE_ABANDONED : FIGURE_UNFINISHED]++;
    if (tally->record == NO_RECORD)
        copy->header.overflow[kind_has(tally->site.kind, ABILITY_IDLE)].ns += ns;
    else
        tally->figures[FIGURE_WAIT_NS] += ns;
    if (found.detail != NO_DETAIL)
        copy->details[found.detail].ns += ns;
    struct wait_copy *added = abandoned ? NULL : APPEND(reading, waits, wait_count);
    if (added)
        *added = found;
    return added;
}

static void add_stall(struct reading *reading, const struct view *view, size_t offset, size_t size,
                      bool oldest_kept)
{
    const struct segment_copy *copy = reading->copy;
    struct stall stall;
    view_take_shape(reading, view, offset, SHAPE_stall, &stall, sizeof stall);
    const struct tally *tally = stall.check ? interval_tally(copy, stall.record) : NULL;
    struct stall_copy *added = tally && stall.ns <= INT64_MAX && offset + size <= view->size &&
                                       stall.check == stall_check_of(view->bytes + offset, size)
                                   ? APPEND(reading, stalls, stall_count)
                                   : NULL;
    if (added)
        *added = (struct stall_copy){.tally = (size_t)(tally - copy->tallies),
                                     .detail = detail_number(copy, stall.detail),
                                     .pid = (int32_t)(stall.pid & INT32_MAX),
                                     .thread = (int32_t)(stall.thread & INT32_MAX),
                                     .holder = (int32_t)(stall.holder & INT32_MAX),
                                     .oldest_kept = oldest_kept,
                                     .lock = stall.lock,
                                     .started_ns = stall.started_ns,
                                     .ns = stall.ns,
                                     .holder_record = stall.holder_record,
                                     .blamed_ns = stall.blamed_ns,
                                     .blamed_at_ns = stall.blamed_at_ns,
                                     .shared = stall.shared != 0};
}

static void add_rings(struct reading *reading, enum entry_type type)
{
    for (struct view view = {0}; view_next(&reading->latest, type, &view);) {
        struct stall_ring ring;
        view_take(&view, 0, &ring, sizeof ring);
        if (ring.stall_size < sizeof(uint64_t) || ring.capacity > view.size / ring.stall_size)
            continue;
        for (size_t i = 0; i < ring.capacity; i++)
            add_stall(reading, &view, sizeof ring + i * ring.stall_size, ring.stall_size,
                      ring.added > ring.capacity && i == ring.added % ring.capacity);
    }
}

/* True if its thread is waiting. */
static bool add_slot(struct reading *reading, const struct view *view)
{
    struct segment_copy *copy = reading->copy;
    const struct member *stall = &reading->members[MEMBER_slot_stall];
    struct slot slot;
    take_slot(reading, view, &slot);
    copy->active_ns = slot.active_ns > copy->active_ns ? slot.active_ns : copy->active_ns;
    for (unsigned i = 0; i < slot.batched && i < SLOT_BATCH; i++)
        add_finished(reading, &slot.batch[i]);
    for (unsigned i = 0; i < SLOT_COUNTS; i++) {
        struct tally *tally = interval_tally(copy, slot.counts[i].record);
        if (tally)
            tally->figures[FIGURE_ACQUISITIONS] += slot.counts[i].acquisitions;
        else
            copy->header.dropped_acquisitions += slot.counts[i].acquisitions;
    }
    /* While a parked wait goes on, the stall is only that wait so far. */
    if (slot.waits[0].state != WAIT_WAITING ||
        slot.waits[0].started_ns > slot.stall.started_ns + slot.stall.ns)
        add_stall(reading, view, stall->offset, stall->size, false);
    struct thread_copy *thread = slot.thread != 0 && slot.thread <= INT32_MAX
                                     ? APPEND(reading, threads, thread_count)
                                     : NULL;
    if (!thread)
        return false;
    thread->pid = slot.pid;
    thread->thread = (int32_t)slot.thread;
    memcpy(thread->name, slot.name, sizeof thread->name - 1);
    for (unsigned i = 0; i < SLOT_HOLDS; i++) {
        thread->holds[i] = slot.holds[i];
        thread->holds[i].kind = reader_kind(reading, slot.holds[i].kind);
    }
    bool waits = false;
    for (unsigned i = 0; i < SLOT_WAITS; i++)
        waits |= add_wait(reading, view, &slot, &slot.waits[i]);
    return waits;
}

void reader_add_slots(struct reading *reading)
{
    const struct member *seen = &reading->members[MEMBER_slot_seen_ns];
    const uint64_t now = reading->copy->taken_ns;
    int writable = reading->copy->running ? segment_open_for_writing(reading->file) : -1;
    for (struct view view = {0}; view_next(&reading->latest, ENTRY_SLOT, &view);) {
        if (add_slot(reading, &view) && writable >= 0 && seen->size == sizeof now &&
            seen->offset + sizeof now <= view.size &&
            pwrite(writable, &now, sizeof now, (off_t)(view.offset + seen->offset)) < 0)
            continue; /* the figures stand; only a kill would now lower them */
    }
    if (writable >= 0)
        (void)close(writable);
    add_rings(reading, ENTRY_STALLS);
    add_rings(reading, ENTRY_OWN_STALLS);
}
