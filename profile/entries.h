/*
 * What the segment's arena holds. An entry is filled in, and then published by a release store of
 * its `key`. It never moves, but it may be evicted and its place given to another of its type.
 */
#ifndef SPINSHIM_PROFILE_ENTRIES_H
#define SPINSHIM_PROFILE_ENTRIES_H

#include "profile/histogram.h"
#include "profile/layout.h"

enum {
    MODULES_MAX = 255,
    MODULE_PATH_MAX = 980,
    BUILD_ID_MAX = 32,
    FRAMES_MAX = 60,
    CALLERS_MAX = 8,
    LOCK_NAME_MAX = 56,
    THREAD_NAME_MAX = 16,
    SLOT_WAITS = 4,
    SLOT_HOLDS = 8,
    SLOT_BATCH = 16,
    SLOT_COUNTS = 8,
    QUOTAS = 256
};

/* Names one life of an entry: a serial number, above its offset in cache lines. 0 means none. */
typedef uint64_t ref_t;

enum {
    REF_LINE_BITS = 24
};

static inline uint32_t ref_line(ref_t ref)
{
    return (uint32_t)(ref & ((1 << REF_LINE_BITS) - 1));
}

/*
 * A row is a type, and its share of the arena, so that no type can crowd out another. Running
 * programs hold these numbers, so a new row goes last.
 */
#define ENTRY_TABLE(ROW)                                \
    ROW(MODULE, 2)                                      \
    ROW(RECORD, 10)                                     \
    ROW(HISTOGRAM, 16)                                  \
    ROW(DETAIL, 8)                                      \
    ROW(STACK, 5)                                       \
    ROW(SLOT, 18)                                       \
    ROW(COMMON, 2) /* see common_memory() */            \
    ROW(STALLS, 2)                                      \
    ROW(OWN_STALLS, 1) /* a record's own ring */        \
    ROW(BLOCKING, 6)   /* these two are PostgreSQL's */ \
    ROW(JOURNAL, 6)

enum {
    ALL_SHARES = 64,
    /* PostgreSQL has few sites, so its own types borrow from the records and their histograms. */
    BORROWED_SHARES = 12
};

#define ENTRY_ID(id, share) ENTRY_##id,
enum entry_type {
    ENTRY_NONE,
    ENTRY_TABLE(ENTRY_ID) ENTRY_TYPE_COUNT
};

/* Keys that name nothing. */
enum {
    KEY_BUSY,     /* it is being made, or evicted */
    KEY_UNLISTED, /* it is found by its reference */
    KEY_FREE
};

struct arena_entry {
    _Atomic uint64_t head; /* entry_head() */
    _Atomic uint64_t key;
    _Atomic ref_t ref;     /* 0 between two lives */
    ref_t owner;           /* the record that it belongs to; for a record, its heir or 0 */
    _Atomic uint32_t next; /* the line of the next in its chain of the index */
    uint32_t older;        /* the line of the one of its type that was made before it */
    _Atomic uint32_t used; /* the header's `tick` when it was last wanted */
    uint32_t unused;
};

/* What the writer needs to find entries. The reader has no use for it. */
struct directory {
    struct entry_pool {
        _Atomic uint32_t lines;  /* that the type's entries take */
        _Atomic uint32_t newest; /* these two are lines of entries */
        _Atomic uint32_t hand;
    } pools[ENTRY_TYPES_MAX];
    _Atomic uint64_t lives; /* serial numbers handed out */
    _Atomic uint32_t evictions;
    _Atomic ref_t retired[KIND_COUNT];
    _Atomic uint64_t quotas[QUOTAS]; /* see record.c */
    _Atomic uint32_t index[];        /* the first line of each chain, up to the arena */
};

/* The check bits let a reader step over a hole or scribbles, and find the next entry. */
static inline uint64_t entry_head(uint32_t line, unsigned type, size_t lines)
{
    return (uint64_t)(line * UINT32_C(0x9e3779b1) | 1) << 32 | (uint64_t)type << 24 | lines;
}

static inline size_t head_lines(uint64_t head)
{
    return head & 0xffffff;
}

struct module_entry {
    struct arena_entry entry;
    uint32_t number;        /* as place_module() gives it */
    uint32_t build_id_size; /* 0 if it has none */
    uint8_t build_id[BUILD_ID_MAX];
    char path[MODULE_PATH_MAX]; /* absolute where that could be known */
};

/* Who waits for what. */
struct site {
    place_t caller;
    uint64_t lock;      /* its address; 0 if there is none to tell, or `other_locks` is set */
    place_t lock_place; /* module 0 unless the lock is a global variable */
    uint16_t kind;
    uint8_t other_locks; /* all of the site's locks that have no record of their own */
    uint8_t retired;     /* no site at all, but what a kind's evicted records have left */
    int32_t line;        /* these three are PostgreSQL's own arguments, else 0 and empty */
    char file[56];
    char function[96];
    char lock_name[LOCK_NAME_MAX]; /* if the host knows one: an LWLock's tranche, for instance */
    place_t callers[CALLERS_MAX];  /* outwards from `caller`, as far as known; then 0 */
    ref_t victim; /* in a holder's site: the record of a wait that it caused, which has its class */
};

enum {
    /* Waits are classed by length, each class four times as long as the last, from 4 us. */
    CPU_CLASSES = 12
};

/* One call site and lock. The schema says where the last two members' items are. */
struct record {
    struct arena_entry entry;
    struct site site;
    _Atomic uint32_t stack_samples;           /* counted only for the first few */
    _Atomic uint16_t cpu_shares[CPU_CLASSES]; /* see interpose/record/cpu_time.h */
    _Atomic uint64_t singled_out;             /* see record_single_out() */
    _Atomic ref_t histograms[HISTOGRAM_COUNT];
    alignas(CACHE_LINE) struct sum figures[FIGURE_COUNT];
};

struct histogram_entry {
    struct arena_entry entry;
    _Atomic uint64_t counts[HISTOGRAM_BUCKETS];
    /* These two say where its counts belong if it outlives its record. */
    uint16_t kind;
    uint16_t id;
};

enum stack_role {
    STACK_WAITER,
    STACK_HOLDER /* its stack is taken just after the unlock */
};

/* The part of a record's waits (or blame) that had one context. */
struct detail {
    struct arena_entry entry;
    uint32_t role;
    _Atomic uint64_t count;
    struct sum ns;
    uint64_t context[CONTEXT_COUNT]; /* the schema says where each is */
};

/* The sampled waits (or blame) of one record under one stack. */
struct stack_entry {
    struct arena_entry entry;
    uint16_t role;
    uint16_t depth;
    _Atomic uint64_t samples;
    _Atomic uint64_t sampled_ns;
    place_t frames[FRAMES_MAX]; /* innermost first, without the library's own; `depth` are there */
};

/* For a figure of one wait that nobody could see. */
#define UNSEEN UINT64_MAX
#define UNSEEN_32 UINT32_MAX

/* A wait that is over. */
struct finished_wait {
    ref_t record;
    ref_t detail;
    uint64_t ns;
    uint64_t spins;     /* may be UNSEEN */
    uint32_t sleeps;    /* may be UNSEEN_32 */
    uint16_t cpu_share; /* from 0 to CPU_SHARE_ALL, or CPU_SHARE_UNSEEN */
    uint8_t policy;     /* 1 + its place among the policy figures; 0 if the backend has no choice */
    uint8_t kind;       /* which says where it goes if its record has been evicted */
};

enum {
    CPU_SHARE_ALL = 1 << 14,
    CPU_SHARE_UNSEEN = UINT16_MAX
};

static inline uint64_t cpu_share_of(uint64_t ns, uint32_t share)
{
    return ns / CPU_SHARE_ALL * share + ns % CPU_SHARE_ALL * share / CPU_SHARE_ALL;
}

/* What a wait adds to the figures of its record. The writer and the reader both go by this. */
static inline void finished_wait_add(const struct finished_wait *wait,
                                     uint64_t figures[FIGURE_COUNT])
{
    figures[FIGURE_WAIT_NS] += wait->ns;
    if (wait->ns > figures[FIGURE_MAX_NS])
        figures[FIGURE_MAX_NS] = wait->ns;
    figures[FIGURE_SPINS] += wait->spins == UNSEEN ? 0 : wait->spins;
    figures[FIGURE_SLEEPS] += wait->sleeps == UNSEEN_32 ? 0 : wait->sleeps;
    figures[FIGURE_SLEEPS_UNSEEN] += wait->sleeps == UNSEEN_32;
    if (wait->policy > 0 && wait->policy <= POLICY_FIGURES)
        figures[FIGURE_SPIN_POLICY_NS + wait->policy - 1] += wait->ns;
    if (wait->cpu_share <= CPU_SHARE_ALL) {
        figures[FIGURE_CPU_NS] += cpu_share_of(wait->ns, wait->cpu_share);
        figures[FIGURE_CPU_KNOWN_NS] += wait->ns;
    }
}

enum wait_state {
    WAIT_NONE,
    WAIT_WAITING,
    /*
     * The host makes the attempts itself, so the library never sees the last one. Between two
     * attempts the wait is parked with its figures so far, and the thread's next wait ends it.
     */
    WAIT_PARKED
};

struct slot_wait {
    _Atomic uint32_t state; /* stored last, with release */
    uint32_t kind;
    uint64_t lock;
    uint64_t started_ns;
    uint64_t earlier_ns;         /* how long before that its first timed slice began */
    place_t caller;              /* only if there was no room for a record */
    _Atomic uint32_t holder;     /* a thread's id, or 0 if it is not known */
    uint32_t timed;              /* 1 if a wait for a mutex or an rwlock has a time-out */
    struct finished_wait so_far; /* its figures are valid only while it is parked */
};

/* How long a wait that will never end is known to have lasted. `seen_ns` is its slot's. */
static inline uint64_t wait_seen_ns(const struct slot_wait *wait, uint64_t seen_ns)
{
    if (atomic_load_explicit(&wait->state, memory_order_relaxed) == WAIT_PARKED)
        return wait->so_far.ns;
    return seen_ns > wait->started_ns ? seen_ns - wait->started_ns : 0;
}

/*
 * One long wait, or with `blamed_ns` one long hold that others waited for. profile/stalls.h tells
 * how it gets into a ring.
 */
struct stall {
    uint32_t check; /* stall_check(), or 0 if there is no stall here */
    uint32_t pid;
    ref_t record;
    ref_t detail;
    uint32_t thread;
    uint32_t holder; /* 0 if it is not known */
    uint64_t lock;
    uint64_t started_ns;
    uint64_t ns;
    ref_t holder_record; /* of a wait; 0 if it is not known */
    uint64_t blamed_ns;  /* of a hold: the waiting that it caused, and when it was charged */
    uint64_t blamed_at_ns;
    uint64_t shared; /* not 0 if the lock is one between processes */
};

struct stall_ring {
    struct arena_entry entry;
    uint32_t capacity;
    uint32_t stall_size;
    _Atomic uint64_t added; /* stall number N, from 0, is at N % capacity */
    struct stall stalls[];
};

struct slot_hold {
    uint64_t lock; /* 0 if this one is free */
    place_t caller;
    uint64_t query;
    uint32_t kind;
    uint32_t shared;
};

struct slot_count {
    _Atomic ref_t record;
    _Atomic uint64_t acquisitions;
};

/*
 * One thread's own entry, from its first wait until it ends; another thread may then take it. Only
 * the owner writes here, so recording a short wait moves no cache line between CPUs, however many
 * there are. The reader adds `batch` and `counts` to the records that they name.
 * profile/shapes.h lists its members.
 */
struct slot {
    struct arena_entry entry;
    _Atomic uint32_t thread; /* 0 when the slot is free */
    int32_t pid;
    char name[THREAD_NAME_MAX];
    _Atomic uint64_t active_ns; /* when its latest wait began */
    /*
     * Readers write here when they last found the thread waiting. A thread that is killed leaves no
     * time of its own, so this keeps what they have reported from leaving the totals.
     */
    uint64_t seen_ns;
    _Atomic uint32_t batched; /* stored with release, after the wait that it adds */
    uint32_t unused;
    struct slot_wait waits[SLOT_WAITS]; /* a signal handler's wait goes above the one it stopped */
    struct finished_wait batch[SLOT_BATCH];
    struct slot_count counts[SLOT_COUNTS];
    struct slot_hold holds[SLOT_HOLDS]; /* those that a host's hooks know of */
    struct stall stall;                 /* its latest, until that moves to a ring */
};

#endif
