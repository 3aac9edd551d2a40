#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "profile/control.h"
#include "profile/folder.h"
#include "profile/reader_parts.h"

/* A wait parked more recently than this may be between two spins, and not over. */
#define PARKED_SETTLES_NS UINT64_C(50000000)

bool reader_fetch(struct reading *reading, void *into, size_t size, size_t offset)
{
    ssize_t got = pread(reading->file, into, size, (off_t)offset);
    if (got < 0)
        return FAIL(reading, "cannot read it: %s", strerror(errno));
    return (size_t)got == size || FAIL(reading, "the profile is truncated");
}

void reader_note_time(struct reading *reading)
{
    struct timespec now;
    const uint64_t ahead_ns =
        (uint64_t)reading->copy->header.clock_offset_ns - (uint64_t)clock_offset_ns();
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    reading->copy->taken_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec + ahead_ns;
}

void *reader_append(struct reading *reading, void *array, size_t *count, size_t size)
{
    char *items;
    memcpy(&items, array, sizeof items);
    if ((*count & (*count - 1)) == 0)
        items = reallocarray(items, *count ? 2 * *count : 1, size);
    reading->out_of_memory |= !items;
    if (!items)
        return NULL;
    memcpy(array, &items, sizeof items);
    return memset(items + (*count)++ * size, 0, size);
}

struct tally *reader_add_tally(struct reading *reading, ref_t record, const struct site *site)
{
    struct tally *tally = APPEND(reading, tallies, tally_count);
    if (!tally)
        return NULL;
    tally->record = record;
    tally->site = *site;
    TERMINATE(tally->site.file);
    TERMINATE(tally->site.function);
    TERMINATE(tally->site.lock_name);
    return tally;
}

/* Tallies and details both begin with the number that they are in the order of. */
static int by_number(const void *wanted, const void *item)
{
    const ref_t a = *(const ref_t *)wanted;
    const ref_t b = *(const ref_t *)item;
    return (a > b) - (a < b);
}

struct tally *reader_find_tally(const struct segment_copy *copy, ref_t record)
{
    return copy->tallies && record != NO_RECORD ? bsearch(&record, copy->tallies, copy->tally_count,
                                                          sizeof *copy->tallies, by_number)
                                                : NULL;
}

struct detail_copy *reader_find_detail(const struct segment_copy *copy, ref_t entry)
{
    return copy->details ? bsearch(&entry, copy->details, copy->detail_count, sizeof *copy->details,
                                   by_number)
                         : NULL;
}

void reader_add_figure(struct tally *tally, unsigned figure, total_t value)
{
    if (!figure_has(figure, TRAIT_MAXIMUM))
        tally->figures[figure] += value;
    else if (value > tally->figures[figure])
        tally->figures[figure] = (uint64_t)value;
}

void reader_add_finished(struct reading *reading, const struct finished_wait *wait)
{
    struct tally *tally = reader_find_tally(reading->copy, wait->record);
    struct detail_copy *detail = reader_find_detail(reading->copy, wait->detail);
    uint64_t figures[FIGURE_COUNT] = {0};
    if (!tally)
        return;
    finished_wait_add(wait, figures);
    for (unsigned i = 0; i < FIGURE_COUNT; i++)
        reader_add_figure(tally, i, figures[i]);
    tally->histograms[HISTOGRAM_WAIT][histogram_bucket(wait->ns)]++;
    if (wait->spins != UNSEEN)
        tally->histograms[HISTOGRAM_SPIN][histogram_bucket(wait->spins)]++;
    if (detail) {
        detail->count++;
        detail->ns += wait->ns;
    }
}

void reader_add_stack(struct reading *reading, ref_t entry, const struct stack_entry *source)
{
    const struct tally *tally = reader_find_tally(reading->copy, source->record);
    if (!tally || source->samples == 0 || source->depth == 0 || source->depth > FRAMES_MAX ||
        source->role > STACK_HOLDER)
        return;
    struct stack_copy *stack = APPEND(reading, stacks, stack_count);
    if (!stack)
        return;
    *stack = (struct stack_copy){.entry = entry,
                                 .tally = (size_t)(tally - reading->copy->tallies),
                                 .role = (enum stack_role)source->role,
                                 .depth = source->depth,
                                 .samples = source->samples,
                                 .sampled_ns = source->sampled_ns};
    memcpy(stack->frames, source->frames, source->depth * sizeof(place_t));
}

/* Whether it was in a process that had been killed by the time that the program exited. */
static bool was_killed_earlier(const struct segment_copy *copy, const struct slot_wait *wait)
{
    const int32_t pid = copy->threads[copy->thread_count - 1].pid;
    return !copy->running && pid != 0 && pid != copy->header.summary.pid &&
           pid != copy->header.exited_pid && wait->started_ns < copy->header.summary.exited_ns;
}

static uint64_t age_of(const struct segment_copy *copy, uint64_t started_ns)
{
    const uint64_t until_ns = copy->running ? copy->taken_ns : copy->header.summary.exited_ns;
    if (until_ns >= started_ns)
        return until_ns - started_ns;
    return copy->running ? 0 : UNSEEN;
}

void reader_add_wait(struct reading *reading, const struct slot_wait *wait)
{
    struct segment_copy *copy = reading->copy;
    const bool settled =
        !copy->running || wait->started_ns + wait->so_far.ns + PARKED_SETTLES_NS < copy->taken_ns;
    if (wait->state == WAIT_PARKED && settled)
        reader_add_finished(reading, &wait->so_far);
    if (wait->state != WAIT_WAITING && (wait->state != WAIT_PARKED || settled))
        return;
    struct tally *tally = reader_find_tally(copy, wait->so_far.record);
    if (!tally)
        tally = reader_add_tally(reading, NO_RECORD,
                                 &(struct site){.kind = (uint16_t)wait->kind,
                                                .caller = wait->caller,
                                                .lock = wait->lock});
    if (tally && was_killed_earlier(copy, wait)) {
        tally->figures[FIGURE_ABANDONED]++;
        return;
    }
    struct wait_copy *added = tally ? APPEND(reading, waits, wait_count) : NULL;
    const struct detail_copy *detail = reader_find_detail(copy, wait->so_far.detail);
    if (added)
        *added = (struct wait_copy){.tally = (size_t)(tally - copy->tallies),
                                    .detail = detail ? (size_t)(detail - copy->details) : NO_DETAIL,
                                    .owner = copy->thread_count - 1,
                                    .thread = copy->threads[copy->thread_count - 1].thread,
                                    .holder = (int32_t)(wait->holder & INT32_MAX),
                                    .timed = wait->timed != 0,
                                    .lock = wait->lock,
                                    .started_ns = wait->started_ns,
                                    .parked = wait->state == WAIT_PARKED,
                                    .age_ns = wait->state == WAIT_PARKED
                                                  ? wait->so_far.ns
                                                  : age_of(copy, wait->started_ns)};
}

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

static void check_notes(struct note *notes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (notes[i].state > NOTE_FAILED)
            notes[i].state = NOTE_UNUSED;
        TERMINATE(notes[i].name);
        TERMINATE(notes[i].reason);
    }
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
    total_t *figures = tally->figures;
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
    /* Only waits whose spins were seen have their sleeps seen, except in PostgreSQL. */
    if (figures[FIGURE_SLEEPS_UNSEEN] > tally->waits ||
        (seen == 0 && figures[FIGURE_SLEEPS_UNSEEN] > 0))
        figures[FIGURE_SLEEPS_UNSEEN] = tally->waits;
    figures[FIGURE_COUNTED_WAITS] = histogram_sum(tally->histograms[HISTOGRAM_DELAY]);
}

static bool read_all(struct reading *reading)
{
    struct segment_copy *copy = reading->copy;
    struct header_copy *header = &copy->header;
    if (!check_file(reading) || !reader_read_arena(reading))
        return false;
    check_notes(header->hooks, NOTES_MAX);
    check_notes(header->counters, COUNTERS_MAX);
    header->delay_counter %= COUNTERS_MAX;
    control_check(&header->control);
    for (struct module_entry *module = copy->modules; module <= copy->modules + MODULES_MAX;
         module++) {
        if (module->build_id_size > BUILD_ID_MAX)
            memset(module, 0, sizeof *module);
        TERMINATE(module->path);
    }
    for (size_t i = 0; i < copy->tally_count; i++)
        reconcile(&copy->tallies[i]);
    return !reading->out_of_memory || FAIL(reading, "out of memory");
}

struct segment_copy *segment_read(int file, char error[READER_ERROR_MAX])
{
    struct reading reading = {
        .file = file, .error = error, .copy = calloc(1, sizeof *reading.copy)};
    if (reading.copy ? read_all(&reading) : FAIL(&reading, "out of memory"))
        return reading.copy;
    segment_copy_free(reading.copy);
    return NULL;
}

void segment_copy_free(struct segment_copy *copy)
{
    if (!copy)
        return;
    free(copy->tallies);
    free(copy->details);
    free(copy->stacks);
    free(copy->threads);
    free(copy->waits);
    free(copy->stalls);
    free(copy);
}
