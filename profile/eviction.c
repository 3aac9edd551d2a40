#include "profile/eviction.h"

#include <string.h>

#include "profile/blocking.h"
#include "profile/figures.h"

/* Apart from what says otherwise, all is relaxed: figures guard no other memory, and the rest are
 * hints. */
#define LOAD(object) atomic_load_explicit(object, memory_order_relaxed)
/* It looks after the entry has gone, so an adder is either seen here or sees that. */
#define TAKE(object) \
    (atomic_load(object) ? atomic_exchange_explicit(object, 0, memory_order_relaxed) : 0)

/* What an entry is worth if it is in use, at least; and if it cannot go. */
#define IN_USE (UINT64_C(1) << 63)
#define PRICELESS UINT64_MAX

enum {
    LOOKS = 8,
    LOOKS_AT_MOST = 64, /* while all are in use */
    TRIES = 8,
    /* Where a full folder has left fewer entries than this, a newcomer would only displace them
     * all. */
    FEWEST_TO_EVICT = 16,
    EVICTIONS_PER_TICK = 64,
    /* An idle thread soon outweighs any incident, so waits that may be idle count for less. */
    IDLE_DIVISOR = 256,
    /* An heir is worth this much waiting for its own sake, and so are a module and a deadlock. */
    HEIR_NS = 1000000000,
    /* The program and its libraries come first, and stay. Later modules are plugins. */
    LASTING_MODULES = 16,
    /* Only damage makes a type's list longer than this. */
    LONGEST_LIST = 1 << 20
};

static size_t size_of(const struct arena_entry *entry)
{
    return head_lines(LOAD(&entry->head)) * CACHE_LINE;
}

static size_t least_size(enum entry_type type)
{
    return type == ENTRY_RECORD ? sizeof(struct record) : offsetof(struct stack_entry, frames);
}

/* Of the threads that claim an entry, one gets it. Acquire: pairs with whoever stored the key. */
static bool claim(struct arena_entry *entry, uint64_t key)
{
    return atomic_compare_exchange_strong_explicit(&entry->key, &key, KEY_BUSY,
                                                   memory_order_acquire, memory_order_relaxed);
}

static uint64_t aged(const struct arena_entry *entry, uint64_t ns)
{
    const uint32_t age = LOAD(&segment.header->tick) - LOAD(&entry->used);
    if (age >= 2)
        return 1 + ns / 4 / age;
    return ns == 0 ? PRICELESS - 1 : IN_USE + ns / 4; /* its first wait is still going on */
}

static uint64_t worth(const struct arena_entry *entry, enum entry_type type,
                      const struct record *spared)
{
    const uint64_t key = LOAD(&entry->key);
    if (key == KEY_FREE || key == KEY_BUSY)
        return key == KEY_FREE ? 0 : PRICELESS;
    if (type == ENTRY_MODULE)
        return ((const struct module_entry *)entry)->number <= LASTING_MODULES
                   ? PRICELESS
                   : aged(entry, HEIR_NS);
    if (type == ENTRY_BLOCKING) {
        const struct blocking_entry *blocking = (const void *)entry;
        return aged(entry, blocking->key.deadlock_ns != 0 ? HEIR_NS : LOAD(&blocking->ns));
    }
    const struct record *record =
        type == ENTRY_RECORD ? (const void *)entry : record_at(entry->owner);
    if (!record) /* a histogram may still be on its way to the heir */
        return type == ENTRY_HISTOGRAM ? aged(entry, 0) : 0;
    const uint64_t divisor =
        kind_has((enum lock_kind)(record->site.kind % KIND_COUNT), ABILITY_IDLE) ? IDLE_DIVISOR : 1;
    if (type == ENTRY_DETAIL)
        return aged(entry, LOAD(&((const struct detail *)entry)->ns.low) / divisor);
    if (type == ENTRY_STACK)
        return aged(entry, LOAD(&((const struct stack_entry *)entry)->sampled_ns) / divisor);
    if (record == spared || record->site.retired)
        return PRICELESS;
    return aged(&record->entry, record_figure(record, FIGURE_WAIT_NS) / divisor +
                                    record_figure(record, FIGURE_BLAMED_NS) +
                                    (record->site.other_locks ? HEIR_NS : 0));
}

static struct arena_entry *choose(enum entry_type type, size_t size, const struct record *spared)
{
    struct arena_entry *chosen = NULL;
    uint64_t least = PRICELESS;
    for (unsigned looks = 0; least > 0 && looks < (least < IN_USE ? LOOKS : LOOKS_AT_MOST);
         looks++) {
        struct arena_entry *entry = entry_in_turn(type, size);
        const uint64_t its = entry && size_of(entry) >= size ? worth(entry, type, spared) : least;
        if (its < least) {
            least = its;
            chosen = entry;
        }
    }
    return chosen;
}

/* An heir that lacks the histogram adopts it, since a new one could need another eviction. */
static void bequeath_histogram(struct histogram_entry *histogram, struct record *heir)
{
    ref_t none = 0;
    if (!heir || !claim(&histogram->entry, KEY_UNLISTED))
        return;
    const unsigned id = histogram->id % HISTOGRAM_COUNT;
    if (atomic_compare_exchange_strong_explicit(&heir->histograms[id], &none, entry_ref(histogram),
                                                memory_order_relaxed, memory_order_relaxed)) {
        histogram->entry.owner = entry_ref(heir);
        entry_publish_unlisted(&histogram->entry);
        return;
    }
    (void)atomic_exchange(&histogram->entry.ref, 0); /* first, as in evict() */
    struct histogram_entry *into = record_histogram(heir, id);
    if (!into && (heir = retired_record(histogram->kind))) /* the heir has gone meanwhile */
        into = record_histogram(heir, id);
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        const uint64_t count = TAKE(&histogram->counts[bucket]);
        if (into)
            counter_add(&into->counts[bucket], count);
    }
    entry_discard(&histogram->entry);
}

/*
 * Figures are exchanged, and never wiped. If a thread found the record and then lost its CPU for
 * two ticks, what it adds now goes to the next record in this place, and so stays in the totals.
 */
static void bequeath(struct record *record)
{
    struct record *heir = record_at(record->entry.owner);
    heir = heir ? heir : retired_record(record->site.kind);
    if (!heir)
        return;
    entry_touch(&heir->entry);
    for (unsigned i = 0; i < FIGURE_COUNT; i++) {
        struct sum *figure = &record->figures[i];
        (figure_has(i, TRAIT_MAXIMUM) ? record_raise : record_add)(heir, (enum figure)i,
                                                                   TAKE(&figure->low));
        counter_add(&heir->figures[i].carries, TAKE(&figure->carries));
    }
    for (unsigned id = 0; id < HISTOGRAM_COUNT; id++) {
        struct histogram_entry *histogram = record_histogram(record, id);
        if (histogram)
            bequeath_histogram(histogram, heir);
    }
}

static void touch(ref_t ref)
{
    struct arena_entry *entry = entry_at(ref, sizeof *entry);
    if (entry)
        entry_touch(entry);
}

static void evict(struct arena_entry *entry, enum entry_type type)
{
    const uint64_t key = LOAD(&entry->key);
    if (key == KEY_BUSY || key == KEY_FREE || !claim(entry, key))
        return;
    for (unsigned id = 0; type == ENTRY_RECORD && id < HISTOGRAM_COUNT; id++)
        touch(LOAD(&((struct record *)entry)->histograms[id]));
    /* Sequentially consistent, so that no figure moves before others can see that it is gone. */
    (void)atomic_exchange(&entry->ref, 0);
    entry_unlist(entry, key);
    if (type == ENTRY_RECORD)
        bequeath((struct record *)entry);
    entry_discard(entry);
}

static bool has_module(const place_t *places, size_t count, uint32_t number)
{
    while (count > 0 && place_module(places[count - 1]) != number)
        count--;
    return count > 0;
}

/* The module's number is about to mean another, so all that names it must go. */
static void evict_users(uint32_t number, enum entry_type type)
{
    struct arena_entry *entry = NULL;
    for (unsigned i = 0; i < LONGEST_LIST && (entry = entry_after(entry, type, least_size(type)));
         i++) {
        const struct stack_entry *stack = (const void *)entry;
        const struct site *site = &((const struct record *)entry)->site;
        const size_t depth = type == ENTRY_STACK && stack->depth <= FRAMES_MAX ? stack->depth : 0;
        if (type == ENTRY_STACK
                ? entry_at(entry_ref(entry), least_size(type) + depth * sizeof(place_t)) &&
                      has_module(stack->frames, depth, number)
                : place_module(site->caller) == number ||
                      place_module(site->lock_place) == number ||
                      has_module(site->callers, CALLERS_MAX, number))
            evict(entry, type);
    }
}

static void count_eviction(void)
{
    const uint32_t count =
        atomic_fetch_add_explicit(&arena_directory()->evictions, 1, memory_order_relaxed);
    if (count % EVICTIONS_PER_TICK != 0)
        return;
    uint32_t tick = LOAD(&segment.header->tick);
    const struct slot *slot = NULL;
    for (unsigned i = 0; i < LONGEST_LIST && (slot = entry_after(slot, ENTRY_SLOT, sizeof *slot));
         i++) {
        for (const struct slot_wait *wait = slot->waits;
             wait < slot->waits + SLOT_WAITS && LOAD(&wait->state) != WAIT_NONE; wait++) {
            touch(wait->so_far.record);
            touch(wait->so_far.detail);
        }
    }
    /* Only now, so that time stands still if this thread loses its CPU on the way. */
    (void)atomic_compare_exchange_strong_explicit(&segment.header->tick, &tick, tick + 1,
                                                  memory_order_relaxed, memory_order_relaxed);
}

/*
 * Evicts one entry, and returns it for another life. A module keeps its number. It is not inlined,
 * so that its frame and entry_reserve()'s do not add up on a nearly full stack.
 */
static __attribute__((noinline)) struct arena_entry *recycle(enum entry_type type, size_t size,
                                                             const struct record *spared)
{
    count_eviction();
    struct arena_entry *entry = choose(type, size, spared);
    if (!entry)
        return NULL;
    struct record *whole =
        type == ENTRY_HISTOGRAM && LOAD(&entry->key) != KEY_FREE ? record_at(entry->owner) : NULL;
    if (whole) {
        evict(&whole->entry, ENTRY_RECORD);
    } else if (type == ENTRY_HISTOGRAM) {
        /* The thread that evicted its record may have lost its CPU before it came to this. */
        struct histogram_entry *orphan = (struct histogram_entry *)entry;
        bequeath_histogram(orphan, retired_record(orphan->kind));
    } else {
        evict(entry, type);
    }
    if (!claim(entry, KEY_FREE))
        return NULL;
    size_t from = sizeof *entry;
    if (type == ENTRY_MODULE) {
        evict_users(((struct module_entry *)entry)->number, ENTRY_RECORD);
        evict_users(((struct module_entry *)entry)->number, ENTRY_STACK);
        from = offsetof(struct module_entry, build_id_size);
    }
    if (type != ENTRY_HISTOGRAM)
        memset((char *)entry + from, 0,
               (type == ENTRY_RECORD ? offsetof(struct record, figures) : size) - from);
    entry_begin_life(entry);
    return entry;
}

static bool may_evict(enum entry_type type, size_t size)
{
    return arena_is_over(type, 8) ||
           (arena_exists() && LOAD(&arena_directory()->pools[type].lines) * (size_t)CACHE_LINE >=
                                  FEWEST_TO_EVICT * size);
}

void *entry_obtain(enum entry_type type, size_t size, const struct record *owner)
{
    const ref_t owner_ref = entry_ref(owner);
    struct arena_entry *entry =
        type == ENTRY_MODULE && LOAD(&segment.header->modules) >= MODULES_MAX
            ? NULL
            : entry_reserve(type, size);
    for (unsigned tries = 0; !entry && tries < TRIES && may_evict(type, size); tries++)
        entry = recycle(type, size, owner);
    if (entry)
        entry->owner = owner_ref;
    return entry;
}
