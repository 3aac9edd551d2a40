/*
 * Records, and the details and stacks that belong to them. The functions that find or make an entry
 * may make system calls, and return NULL if there is no room. The others only add.
 */
#ifndef SPINSHIM_PROFILE_RECORD_H
#define SPINSHIM_PROFILE_RECORD_H

#include "profile/figures.h"

struct record_key {
    uint64_t site;
    uint64_t callers; /* a hash of them, or 0 */
    uint64_t lock;
    enum lock_kind kind;
};

typedef void site_describer(struct site *site, const void *context);

/*
 * The lock's own record. A site that meets new locks faster than a few a second has one record for
 * all its other locks, so that they do not push everything else out.
 */
struct record *record_find(const struct record_key *key, site_describer *describe,
                           const void *context);

/* For one who remembers a site's record for other locks: whether this lock may now get its own. */
bool record_may_split(const struct record *record, uint64_t lock);

/* After a long wait among a site's other locks, its lock gets a record of its own at the next. */
static inline void record_single_out(struct record *record, uint64_t lock)
{
    atomic_store_explicit(&record->singled_out, lock, memory_order_relaxed);
}

/* Makes the histogram if the record has none yet. */
bool record_prepare(struct record *record, enum histogram_id id);

struct detail *detail_find(const struct record *record, enum stack_role role,
                           const uint64_t context[CONTEXT_COUNT]);

struct stack_entry *stack_find(const struct record *record, enum stack_role role,
                               const place_t *frames, unsigned depth);

/* The number for a module's places, or 0. `fill` gives a new one its build id and path. */
uint32_t module_number(uint64_t key, void (*fill)(struct module_entry *, const void *),
                       const void *context);

/* Does nothing unless record_prepare() has made the histogram. */
void record_sample(struct record *record, enum histogram_id id, uint64_t value);

/* Adds up to SLOT_BATCH waits to the records and details that they name. */
void record_waits(const struct finished_wait *waits, size_t count);

/* Both do nothing for NULL. */
void detail_add(struct detail *detail, uint64_t count, uint64_t ns);
void stack_add(struct stack_entry *stack, uint64_t sampled_ns);

#endif
