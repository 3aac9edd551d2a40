#include "profile/interval.h"

#include <stdlib.h>
#include <string.h>

enum sign {
    ADD,
    SUBTRACT
};

static void *duplicate(const void *items, size_t size, bool *failed)
{
    void *copy = size > 0 ? malloc(size) : NULL;
    *failed |= size > 0 && !copy;
    return copy ? memcpy(copy, items, size) : NULL;
}

struct segment_copy *interval_clone(const struct segment_copy *interval)
{
    bool failed = false;
    struct segment_copy *clone = duplicate(interval, sizeof *interval, &failed);
    if (!clone)
        return NULL;
#define CLONE(list, count) \
    clone->list = duplicate(clone->list, clone->count * sizeof *clone->list, &failed);
    INTERVAL_LISTS(CLONE)
    if (failed)
        interval_free(clone);
    return failed ? NULL : clone;
}

void interval_free(struct segment_copy *interval)
{
    if (!interval)
        return;
#define FREE(list, count) free(interval->list);
    INTERVAL_LISTS(FREE)
    free(interval);
}

int by_reference(const void *first, const void *second)
{
    const ref_t a = *(const ref_t *)first;
    const ref_t b = *(const ref_t *)second;
    return (a > b) - (a < b);
}

static void *find(ref_t ref, const void *items, size_t count, size_t size)
{
    return count > 0 && ref != NO_RECORD ? bsearch(&ref, items, count, size, by_reference) : NULL;
}

struct tally *interval_tally(const struct segment_copy *interval, ref_t record)
{
    return find(record, interval->tallies, interval->tally_count, sizeof(struct tally));
}

struct tally *interval_retired(const struct segment_copy *interval, unsigned kind)
{
    return interval_tally(interval, interval->retired[kind % KIND_COUNT]);
}

struct detail_copy *interval_detail(const struct segment_copy *interval, ref_t entry)
{
    return find(entry, interval->details, interval->detail_count, sizeof(struct detail_copy));
}

void tally_add_figure(struct tally *tally, unsigned figure, total_t value)
{
    total_t *sum = &tally->figures[figure];
    if (!figure_has(figure, TRAIT_MAXIMUM))
        *sum += value;
    else if (value > *sum || *sum == UNSEEN)
        *sum = (uint64_t)value;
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
void tally_reconcile(struct tally *tally)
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

/* These two return what could not be subtracted. */
static total_t apply_total(total_t *sum, enum sign sign, total_t amount)
{
    const total_t taken = amount < *sum ? amount : *sum;
    *sum = sign == ADD ? *sum + amount : *sum - taken;
    return sign == ADD ? 0 : amount - taken;
}

static uint64_t apply_count(uint64_t *sum, enum sign sign, uint64_t amount)
{
    total_t wide = *sum;
    const total_t left = apply_total(&wide, sign, amount);
    *sum = (uint64_t)wide;
    return (uint64_t)left;
}

/*
 * An evicted record's figures are now its heir's, but for those that were still in a thread's slot.
 * These went to the retired record, which therefore makes up what the heir lacks.
 */
static void apply_tally(struct segment_copy *interval, enum sign sign, const struct tally *earlier)
{
    struct tally *retired = interval_retired(interval, earlier->site.kind);
    struct tally *tally = interval_tally(interval, earlier->record);
    tally = tally ? tally : interval_tally(interval, earlier->heir);
    tally = tally ? tally : retired;
    if (!tally || earlier->record == NO_RECORD)
        return;
    retired = retired ? retired : tally;
    for (unsigned i = 0; i < FIGURE_COUNT; i++) {
        const total_t amount = earlier->figures[i];
        if (figure_has(i, TRAIT_MAXIMUM) && sign == SUBTRACT && tally->figures[i] <= amount)
            tally->figures[i] = UNSEEN;
        else if (figure_has(i, TRAIT_MAXIMUM) && sign == ADD && amount != UNSEEN)
            tally_add_figure(tally, i, amount);
        else if (!figure_has(i, TRAIT_MAXIMUM) && !figure_has(i, TRAIT_GAUGE))
            (void)apply_total(&retired->figures[i], sign,
                              apply_total(&tally->figures[i], sign, amount));
    }
    for (unsigned i = 0; i < HISTOGRAM_COUNT; i++) {
        for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
            const uint64_t count = earlier->histograms[i][bucket];
            if (count != 0)
                (void)apply_count(&retired->histograms[i][bucket], sign,
                                  apply_count(&tally->histograms[i][bucket], sign, count));
        }
    }
}

static void apply_header(struct header_copy *header, enum sign sign,
                         const struct header_copy *earlier)
{
    for (size_t i = 0; i < sizeof header->overflow / sizeof *header->overflow; i++) {
        (void)apply_count(&header->overflow[i].waits, sign, earlier->overflow[i].waits);
        (void)apply_total(&header->overflow[i].ns, sign, earlier->overflow[i].ns);
    }
    (void)apply_count(&header->deadlocks, sign, earlier->deadlocks);
    (void)apply_count(&header->dropped_details, sign, earlier->dropped_details);
    (void)apply_count(&header->dropped_stacks, sign, earlier->dropped_stacks);
    (void)apply_count(&header->dropped_acquisitions, sign, earlier->dropped_acquisitions);
}

/* A detail or a stack only divides its record's figures, so one that is gone needs no heir. */
static void apply(struct segment_copy *interval, enum sign sign, const struct segment_copy *earlier)
{
    apply_header(&interval->header, sign, &earlier->header);
    for (size_t i = 0; i < earlier->tally_count; i++)
        apply_tally(interval, sign, &earlier->tallies[i]);
    for (size_t i = 0; i < earlier->detail_count; i++) {
        const struct detail_copy *old = &earlier->details[i];
        struct detail_copy *detail = interval_detail(interval, old->entry);
        if (detail) {
            (void)apply_count(&detail->count, sign, old->count);
            (void)apply_total(&detail->ns, sign, old->ns);
        }
    }
    for (size_t i = 0; i < earlier->blocking_count; i++) {
        const struct blocking_copy *old = &earlier->blockings[i];
        struct blocking_copy *blocking =
            find(old->entry, interval->blockings, interval->blocking_count, sizeof *blocking);
        if (blocking) {
            (void)apply_count(&blocking->waits, sign, old->waits);
            (void)apply_count(&blocking->ns, sign, old->ns);
        }
    }
    for (size_t i = 0; i < earlier->stack_count; i++) {
        const struct stack_copy *old = &earlier->stacks[i];
        struct stack_copy *stack =
            find(old->entry, interval->stacks, interval->stack_count, sizeof *stack);
        if (stack) {
            (void)apply_count(&stack->samples, sign, old->samples);
            (void)apply_count(&stack->sampled_ns, sign, old->sampled_ns);
        }
    }
    for (size_t i = 0; i < interval->tally_count; i++) {
        struct tally *tally = &interval->tallies[i];
        tally_reconcile(tally);
        if (tally->waits == 0)
            tally->figures[FIGURE_MAX_NS] = 0;
        if (tally->figures[FIGURE_HOLDS_TIMED] == 0)
            tally->figures[FIGURE_HOLD_MAX_NS] = 0;
    }
}

void interval_subtract(struct segment_copy *interval, const struct segment_copy *earlier)
{
    apply(interval, SUBTRACT, earlier);
    interval->since_ns = earlier->taken_ns;
}

void interval_add(struct segment_copy *interval, const struct segment_copy *earlier)
{
    apply(interval, ADD, earlier);
    interval->since_ns = earlier->since_ns;
}
