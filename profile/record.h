/*
 * Adding to records. All of it is relaxed: see profile/layout.h. The functions that find or make
 * an entry may make system calls, and return NULL if there is no room. The others only add.
 */
#ifndef SPINSHIM_PROFILE_RECORD_H
#define SPINSHIM_PROFILE_RECORD_H

#include "profile/arena.h"

/* How a record is found. A site may have only so many records for its locks and its callers. */
struct record_key {
    uint64_t site;
    uint64_t callers; /* a hash of them, or 0 */
    uint64_t lock;
    enum lock_kind kind;
};

/* `describe` fills in a new record's site, and leaves its callers out unless `with_callers`. */
typedef void site_describer(struct site *site, bool with_callers, const void *context);

/* If the site has had its share of callers, this takes them out of `key`. */
struct record *record_find(struct record_key *key, site_describer *describe, const void *context);

/* Makes the histogram if the record has none yet. */
bool record_prepare(struct record *record, enum histogram_id id);

struct detail *detail_find(const struct record *record, enum stack_role role,
                           const uint64_t context[CONTEXT_COUNT]);

struct stack_entry *stack_find(const struct record *record, enum stack_role role,
                               const place_t *frames, unsigned depth);

/* The number for a module's places, or 0. `fill` gives a new one its build id and path. */
uint32_t module_number(uint64_t key, void (*fill)(struct module_entry *, const void *),
                       const void *context);

static inline struct record *record_at(ref_t ref)
{
    return entry_at(ref, sizeof(struct record));
}

static inline struct detail *detail_at(ref_t ref)
{
    return entry_at(ref, sizeof(struct detail));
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

void record_raise(struct record *record, enum figure figure, uint64_t value);

/* Does nothing unless record_prepare() has made the histogram. */
void record_sample(struct record *record, enum histogram_id id, uint64_t value);

/* Adds up to SLOT_BATCH waits to the records and details that they name. */
void record_waits(const struct finished_wait *waits, size_t count);

/* Both do nothing for NULL. */
void detail_add(struct detail *detail, uint64_t count, uint64_t ns);
void stack_add(struct stack_entry *stack, uint64_t sampled_ns);

static inline struct overflow *overflow_of(enum lock_kind kind)
{
    return &segment.header->overflow[kind_has(kind, ABILITY_IDLE)];
}

#endif
