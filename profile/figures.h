/* Adding to entries' figures. All of it is relaxed: see profile/layout.h. */
#ifndef SPINSHIM_PROFILE_FIGURES_H
#define SPINSHIM_PROFILE_FIGURES_H

#include "profile/arena.h"

static inline struct record *record_at(ref_t ref)
{
    return entry_at(ref, sizeof(struct record));
}

static inline struct detail *detail_at(ref_t ref)
{
    return entry_at(ref, sizeof(struct detail));
}

/* The record that keeps the figures of a kind's evicted records. NULL before the kind's first. */
static inline struct record *retired_record(unsigned kind)
{
    _Atomic ref_t *retired = &arena_directory()->retired[kind % KIND_COUNT];
    return arena_exists() ? record_at(atomic_load_explicit(retired, memory_order_relaxed)) : NULL;
}

/* Where a wait's figures go. NULL if it found no record when it began. */
static inline struct record *record_of_wait(const struct finished_wait *wait)
{
    struct record *record = record_at(wait->record);
    return record || wait->record == 0 ? record : retired_record(wait->kind);
}

static inline struct histogram_entry *record_histogram(const struct record *record, unsigned id)
{
    return entry_at(atomic_load_explicit(&record->histograms[id], memory_order_relaxed),
                    sizeof(struct histogram_entry));
}

static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
    if (amount != 0)
        atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

static inline void sum_add(struct sum *sum, uint64_t amount)
{
    if (amount != 0 && atomic_fetch_add_explicit(&sum->low, amount, memory_order_relaxed) > ~amount)
        counter_add(&sum->carries, 1);
}

static inline void record_add(struct record *record, enum figure figure, uint64_t amount)
{
    sum_add(&record->figures[figure], amount);
}

static inline uint64_t record_figure(const struct record *record, enum figure figure)
{
    return atomic_load_explicit(&record->figures[figure].low, memory_order_relaxed);
}

static inline void record_raise(struct record *record, enum figure figure, uint64_t value)
{
    _Atomic uint64_t *maximum = &record->figures[figure].low;
    uint64_t old = atomic_load_explicit(maximum, memory_order_relaxed);
    while (value > old && !atomic_compare_exchange_weak_explicit(
                              maximum, &old, value, memory_order_relaxed, memory_order_relaxed))
        continue;
}

static inline struct overflow *overflow_of(enum lock_kind kind)
{
    return &segment.header->overflow[kind_has(kind, ABILITY_IDLE)];
}

#endif
