#include "tools/segment/snapshot.h"

#include "profile/folder.h"
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/proc/processes.h"
#include "tools/segment/build.h"
#include "tools/symbols/cache.h"

/* The waits whose threads were found dead, each by the time at which it began, in order. */
struct orphans {
    uint64_t *started_ns;
    size_t count;
};

static int by_time(const void *first, const void *second)
{
    return order_numbers(*(const uint64_t *)first, *(const uint64_t *)second);
}

/*
 * A thread may have ended its wait and exited since the copy was made. So a wait is abandoned only
 * if its thread was dead before, as those of `known` were. Returns the others that are dead now.
 */
static struct orphans keep_live_waits(struct snapshot *snapshot, const struct orphans *known)
{
    struct segment_copy *copy = snapshot->copy;
    const struct summary *summary = &copy->header.summary;
    struct thread_finder finder = thread_finder_open(summary->pid_namespace);
    struct orphans found = {allocate(copy->wait_count, sizeof *found.started_ns), 0};
    struct thread_identity identity;
    size_t kept = 0;
    if (finder.foreign && thread_find(&finder, summary->pid, 0, &identity) && identity.pid)
        snapshot->pid = identity.pid;
    for (size_t i = 0; i < copy->wait_count; i++) {
        const struct wait_copy wait = copy->waits[i];
        if (known->count > 0 && bsearch(&wait.started_ns, known->started_ns, known->count,
                                        sizeof wait.started_ns, by_time)) {
            copy->tallies[wait.tally].figures[FIGURE_ABANDONED]++;
            continue;
        }
        if (!thread_find(&finder, wait.thread, wait.age_ns, &identity))
            found.started_ns[found.count++] = wait.started_ns;
        copy->waits[kept] = wait;
        copy->waits[kept].thread = identity.thread;
        snapshot->wait_pids[kept++] = identity.pid;
    }
    copy->wait_count = kept;
    thread_finder_close(&finder);
    sort(found.started_ns, found.count, sizeof *found.started_ns, by_time);
    return found;
}

/* With the time so far in the totals, a window gets just the part of a wait that lies inside it. */
static void count_unfinished(struct segment_copy *copy)
{
    for (size_t i = 0; i < copy->wait_count; i++) {
        const struct wait_copy *wait = &copy->waits[i];
        struct tally *tally = &copy->tallies[wait->tally];
        const uint64_t age_ns = wait->age_ns == UNSEEN ? 0 : wait->age_ns;
        tally->figures[FIGURE_UNFINISHED]++;
        if (tally->record == NO_RECORD)
            copy->header.overflow[kind_has(tally->site.kind, ABILITY_IDLE)].ns += age_ns;
        else
            tally->figures[FIGURE_WAIT_NS] += age_ns;
        if (wait->detail != NO_DETAIL)
            copy->details[wait->detail].ns += age_ns;
    }
}

static struct snapshot *read_snapshot(int file, char error[ERROR_MAX], struct orphans *orphans)
{
    struct segment_copy *copy = segment_read(file, error);
    if (!copy)
        return NULL;
    struct snapshot *snapshot = allocate(1, sizeof *snapshot);
    snapshot->copy = copy;
    snapshot->pid = copy->header.summary.pid;
    (void)fstat(file, &snapshot->status);
    snapshot->wait_pids = allocate(copy->wait_count, sizeof *snapshot->wait_pids);
    if (copy->running) {
        const struct orphans known = *orphans;
        *orphans = keep_live_waits(snapshot, &known);
        free(known.started_ns);
    }
    count_unfinished(copy);
    return snapshot;
}

struct snapshot *snapshot_take(int file, char error[ERROR_MAX])
{
    struct orphans orphans = {0};
    struct snapshot *snapshot = read_snapshot(file, error, &orphans);
    if (orphans.count > 0) {
        snapshot_free(snapshot);
        snapshot = read_snapshot(file, error, &orphans);
    }
    free(orphans.started_ns);
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    if (!snapshot)
        return;
    segment_copy_free(snapshot->copy);
    free(snapshot->wait_pids);
    free(snapshot);
}

bool program_is_running(int file)
{
    struct summary summary;
    return segment_is_running(file, segment_read_summary(file, &summary) ? &summary : NULL);
}

static uint64_t less(uint64_t later, uint64_t earlier)
{
    return later > earlier ? later - earlier : 0;
}

static total_t less_total(total_t later, total_t earlier)
{
    return later > earlier ? later - earlier : 0;
}

static uint64_t subtract_counts(uint64_t *later, const uint64_t *earlier, uint64_t most)
{
    uint64_t total = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        uint64_t count = less(later[bucket], earlier[bucket]);
        later[bucket] = count < most - total ? count : most - total;
        total += later[bucket];
    }
    return total;
}

/* A maximum that has risen was reached in the window; one that has not tells nothing of it. */
static void subtract_maximum(total_t *later, total_t earlier, total_t events)
{
    if (events == 0)
        *later = 0;
    else if (*later <= earlier)
        *later = UNMEASURED;
}

static void subtract_tally(struct tally *later, const struct tally *earlier)
{
    total_t *figures = later->figures;
    uint64_t totals[HISTOGRAM_COUNT];
    for (unsigned i = 0; i < HISTOGRAM_COUNT; i++)
        totals[i] = subtract_counts(later->histograms[i], earlier->histograms[i],
                                    i == HISTOGRAM_WAIT ? UINT64_MAX : totals[HISTOGRAM_WAIT]);
    for (unsigned i = 0; i < FIGURE_COUNT; i++) {
        if (!figure_has(i, TRAIT_MAXIMUM) && !figure_has(i, TRAIT_GAUGE))
            figures[i] = less_total(figures[i], earlier->figures[i]);
    }
    later->waits = totals[HISTOGRAM_WAIT];
    figures[FIGURE_SPINS_UNSEEN] = later->waits - totals[HISTOGRAM_SPIN];
    figures[FIGURE_COUNTED_WAITS] = totals[HISTOGRAM_DELAY];
    subtract_maximum(&figures[FIGURE_MAX_NS], earlier->figures[FIGURE_MAX_NS], later->waits);
    subtract_maximum(&figures[FIGURE_HOLD_MAX_NS], earlier->figures[FIGURE_HOLD_MAX_NS],
                     figures[FIGURE_HOLDS_TIMED]);
}

/* Entries never move or go, so the earlier copy's are among the later one's, in the same order. */
static void subtract_tallies(struct segment_copy *window, const struct segment_copy *earlier)
{
    size_t next = 0;
    for (size_t i = 0; i < window->tally_count; i++) {
        struct tally *tally = &window->tallies[i];
        while (next < earlier->tally_count && earlier->tallies[next].record < tally->record)
            next++;
        if (next < earlier->tally_count && earlier->tallies[next].record == tally->record &&
            tally->record != NO_RECORD)
            subtract_tally(tally, &earlier->tallies[next]);
    }
}

static void subtract_details(struct segment_copy *window, const struct segment_copy *earlier)
{
    size_t next = 0;
    for (size_t i = 0; i < window->detail_count; i++) {
        struct detail_copy *detail = &window->details[i];
        while (next < earlier->detail_count && earlier->details[next].entry < detail->entry)
            next++;
        if (next < earlier->detail_count && earlier->details[next].entry == detail->entry) {
            detail->count = less(detail->count, earlier->details[next].count);
            detail->ns = less_total(detail->ns, earlier->details[next].ns);
        }
    }
}

static void subtract_stacks(struct segment_copy *window, const struct segment_copy *earlier)
{
    size_t next = 0;
    size_t kept = 0;
    for (size_t i = 0; i < window->stack_count; i++) {
        struct stack_copy stack = window->stacks[i];
        while (next < earlier->stack_count && earlier->stacks[next].entry < stack.entry)
            next++;
        if (next < earlier->stack_count && earlier->stacks[next].entry == stack.entry) {
            stack.samples = less(stack.samples, earlier->stacks[next].samples);
            stack.sampled_ns = less(stack.sampled_ns, earlier->stacks[next].sampled_ns);
        }
        if (stack.samples > 0)
            window->stacks[kept++] = stack;
    }
    window->stack_count = kept;
}

static struct snapshot *subtract(const struct snapshot *later, const struct segment_copy *earlier)
{
    struct snapshot *window = copy_array(later, 1, sizeof *later);
    struct segment_copy *copy = window->copy = copy_array(later->copy, 1, sizeof *copy);
    window->life = later->copy;
    window->wait_pids = copy_array(later->wait_pids, copy->wait_count, sizeof *later->wait_pids);
    copy->tallies = copy_array(copy->tallies, copy->tally_count, sizeof *copy->tallies);
    copy->details = copy_array(copy->details, copy->detail_count, sizeof *copy->details);
    copy->stacks = copy_array(copy->stacks, copy->stack_count, sizeof *copy->stacks);
    copy->threads = copy_array(copy->threads, copy->thread_count, sizeof *copy->threads);
    copy->waits = copy_array(copy->waits, copy->wait_count, sizeof *copy->waits);
    copy->stalls = copy_array(copy->stalls, copy->stall_count, sizeof *copy->stalls);
    subtract_tallies(copy, earlier);
    subtract_details(copy, earlier);
    subtract_stacks(copy, earlier);
    struct header_copy *header = &copy->header;
    for (size_t i = 0; i < COUNT_OF(header->overflow); i++) {
        struct overflow_copy *overflow = &header->overflow[i];
        overflow->waits = less(overflow->waits, earlier->header.overflow[i].waits);
        overflow->ns = less_total(overflow->ns, earlier->header.overflow[i].ns);
    }
    header->dropped_details = less(header->dropped_details, earlier->header.dropped_details);
    header->dropped_stacks = less(header->dropped_stacks, earlier->header.dropped_stacks);
    header->dropped_acquisitions =
        less(header->dropped_acquisitions, earlier->header.dropped_acquisitions);
    return window;
}

/* A program that is killed leaves no time, so whoever waits for a window watches for its end. */
static uint64_t window_end(const struct segment_copy *start, const struct segment_copy *end)
{
    uint64_t exited_ns = end->header.summary.exited_ns;
    bool exited = !end->running && exited_ns > start->taken_ns && exited_ns < end->taken_ns;
    return exited ? exited_ns : end->taken_ns;
}

struct profile *profile_between(const struct snapshot *earlier, const struct snapshot *later,
                                unsigned flags)
{
    struct profile *profile = profile_new();
    struct snapshot *window = earlier ? subtract(later, earlier->copy) : NULL;
    profile_describe(profile, later);
    cache_act_for(&later->status);
    profile_add_snapshot(profile, window ? window : later, flags);
    if (earlier) {
        const struct segment_copy *start = earlier->copy;
        profile->window = true;
        profile->started_unix_ns += less(start->taken_ns, start->header.summary.started_ns);
        profile->duration_ns = less(window_end(start, later->copy), start->taken_ns);
        profile_describe_switches(profile, &start->header, &later->copy->header);
    }
    snapshot_free(window);
    profile_finish(profile);
    return profile;
}

struct profile *profile_of_segment(int file, unsigned flags, char error[ERROR_MAX])
{
    struct snapshot *snapshot = snapshot_take(file, error);
    struct profile *profile = snapshot ? profile_between(NULL, snapshot, flags) : NULL;
    snapshot_free(snapshot);
    return profile;
}
