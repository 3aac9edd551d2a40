/*
 * The shared-memory segment: one file, mapped by a program and all its forks.
 *
 *     header | three indexes | waiters | modules | stacks | records
 *
 * The file is sparse. Everything before the waiters is allocated when the file is made, and the
 * rest when it is needed. Any change to these structures needs a new SEGMENT_VERSION.
 *
 * Ordering: figures are relaxed atomics, because no other memory depends on them. An entry is
 * filled in and then published by a release store of its `key`, which is 0 until then. Neither
 * side trusts what it reads here: the host may scribble on it, and the reader may be root.
 */
#ifndef SPINSHIM_PROFILE_LAYOUT_H
#define SPINSHIM_PROFILE_LAYOUT_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "profile/histogram.h"
#include "profile/schema.h"

#define SEGMENT_MAGIC "SPINSHIM"

enum {
    SEGMENT_VERSION = 1,
    SEGMENT_MIB_DEFAULT = 10,
    SEGMENT_MIB_MIN = 1,
    SEGMENT_MIB_MAX = 256,
    CACHE_LINE = 64,
    NAME_MAX_BYTES = 128,
    NOTES_MAX = 12,
    RULES_MAX = 16,
    RULE_PATTERN_MAX = 112,
    RULE_PLACES_MAX = 48,
    WAITERS_MAX = 2048,
    MODULES_MAX = 255,
    BUILD_ID_MAX = 32,
    SHARDS_MAX = 64,
    FRAMES_MAX = 60,
    SITE_QUOTAS = 8192
};

/*
 * A place in a program, the same in every process: the number of a module (from 1) above the
 * address that the module's ELF file gives it. Module 0 means that no module holds the place, and
 * the address is the raw one. A place in code is a return address.
 */
typedef uint64_t place_t;

enum {
    PLACE_MODULE_SHIFT = 56
};

static inline place_t place_make(uint32_t module, uint64_t address)
{
    return (uint64_t)module << PLACE_MODULE_SHIFT |
           (address & ((UINT64_C(1) << PLACE_MODULE_SHIFT) - 1));
}

static inline uint32_t place_module(place_t place)
{
    return (uint32_t)(place >> PLACE_MODULE_SHIFT);
}

static inline uint64_t place_address(place_t place)
{
    return place_make(0, place);
}

enum note_state {
    NOTE_UNUSED,
    NOTE_ON,      /* attached, or counting; `reason` may add a remark */
    NOTE_NOT_DUE, /* nothing is wrong: the program has no such function, or it was not asked for */
    NOTE_FAILED   /* wanted but off: the user should be told first */
};

/* What became of a hook, a feature or a perf counter. */
struct note {
    uint32_t state;
    char name[36];
    char reason[216];
};

/* Chooses a backend for some waits. The last rule that matches wins; rule 0 matches all. */
struct rule {
    _Atomic uint64_t spec;           /* spec_pack() */
    _Atomic uint32_t kinds;          /* bit mask of lock kinds */
    _Atomic uint32_t place_count;    /* of `places` */
    char pattern[RULE_PATTERN_MAX];  /* a glob on function, file or module; empty matches all */
    place_t places[RULE_PLACES_MAX]; /* sites that the command found to match, from debug info */
};

/* The one part that the command writes. profile/control.h has the protocol. */
struct control {
    _Atomic uint32_t generation; /* odd while the rules are being changed */
    _Atomic uint32_t rule_count;
    _Atomic uint32_t stacks; /* STACKS_ON, or anything else for off */
    struct rule rules[RULES_MAX];
};

/* Not 1, so that a stray write is unlikely to start the unwinder. */
#define STACKS_ON UINT32_C(0x57ac4501)

enum table_id {
    TABLE_MODULES,
    TABLE_STACKS,
    TABLE_RECORDS,
    TABLE_COUNT
};

enum header_flag {
    HEADER_FULL = 1,        /* SPINSHIM_PROFILE=full */
    HEADER_SWITCHABLE = 2,  /* the library obeys `control` */
    HEADER_NAMED = 4,       /* the user chose the name */
    HEADER_ALIVE_BY_PID = 8 /* the file system forgets the lock that shows a running program */
};

/* The start of the file: enough to list a profile. */
struct summary {
    char magic[8]; /* written last */
    uint32_t version;
    uint32_t flags;
    uint64_t size;
    uint64_t started_unix_ns;
    uint64_t started_ns;        /* CLOCK_MONOTONIC, as are all other times */
    _Atomic uint64_t exited_ns; /* the last exit(); 0 until the first process's own */
    uint64_t pid_namespace;     /* its inode, or 0 if unknown */
    int32_t pid;
    uint32_t cpus; /* how many the program may use */
    char name[NAME_MAX_BYTES];
    char program[NAME_MAX_BYTES];
    char group[NAME_MAX_BYTES];         /* SPINSHIM_GROUP: marks all that one command started */
    _Atomic uint32_t used[TABLE_COUNT]; /* entries handed out */
    _Atomic uint32_t contended;         /* not 0 once there is more to see than idle waits */
};

struct header {
    struct summary summary;
    struct note hooks[NOTES_MAX];
    struct note counters[COUNTERS_MAX]; /* [0] is task-clock, in nanoseconds */
    uint32_t delay_counter;             /* the counter that `delay_histogram` is in */
    _Atomic uint32_t stacks_used;       /* not 0 once stacks and blame have been on */
    alignas(CACHE_LINE) struct control control;
    alignas(CACHE_LINE) _Atomic uint64_t dropped; /* waits that found no record */
    _Atomic uint64_t dropped_ns;
    _Atomic uint64_t dropped_acquisitions;
    _Atomic uint64_t dropped_stacks;
    /* By hash of a site: how many of its locks have a record of their own. */
    alignas(CACHE_LINE) _Atomic uint8_t site_locks[SITE_QUOTAS];
};

enum waiter_state {
    WAITER_WAITING = 1,
    /*
     * A spin_delay wait has no end that the library sees. Between two delays its figures are
     * parked here, until the thread's next wait adds them to the record. The reader adds those
     * that are left.
     */
    WAITER_PARKED
};

/* A wait that is still going on. */
struct waiter_entry {
    alignas(CACHE_LINE) _Atomic uint32_t thread; /* its id; 0 when the entry is free */
    _Atomic uint32_t state;                      /* 0 while the entry is being filled in */
    _Atomic uint32_t record;                     /* numbered from 1 */
    _Atomic uint32_t sleeps;
    _Atomic uint64_t lock;
    _Atomic uint64_t started_ns;
    _Atomic uint64_t parked_ns;
    _Atomic uint64_t spins;
};

struct module_entry {
    _Atomic uint64_t key;
    uint32_t build_id_size; /* 0 if it has none */
    uint8_t build_id[BUILD_ID_MAX];
    char path[980]; /* absolute where that could be known */
};

enum stack_role {
    STACK_WAITER,
    STACK_HOLDER /* taken just after the unlock */
};

/* The sampled waits (or blame) of one record under one stack. */
struct stack_entry {
    _Atomic uint64_t key;
    uint32_t record;
    uint16_t role;
    uint16_t depth;
    _Atomic uint64_t samples;
    _Atomic uint64_t sampled_ns;
    place_t frames[FRAMES_MAX]; /* innermost first, without the library's own */
};

/* Who waits for what. */
struct site {
    place_t caller;
    uint64_t lock;      /* its address; 0 if there is none to tell, or `other_locks` is set */
    place_t lock_place; /* module 0 unless the lock is a global variable */
    uint16_t kind;
    uint16_t other_locks; /* all of the site's locks that have no record of their own */
    int32_t line;         /* these three are PostgreSQL's own arguments, else 0 and empty */
    char file[56];
    char function[96];
    char lock_name[56]; /* an LWLock's tranche or a wait event */
};

/*
 * One call site and lock. A busy record gets shards, one to a CPU, so that recording does not
 * pass a cache line around. A shard is a record with a `parent` and no site of its own.
 */
struct record {
    _Atomic uint64_t key;
    uint32_t parent;
    _Atomic uint32_t stack_samples; /* counted only for the first few */
    struct site site;
    _Atomic uint16_t shards[SHARDS_MAX];
    alignas(CACHE_LINE) _Atomic uint64_t uses; /* by CPUs that have no shard */
    _Atomic uint64_t lap_ns;                   /* when `uses` last passed a round number */
    _Atomic uint64_t figures[FIGURE_COUNT];
    _Atomic uint64_t histograms[HISTOGRAM_COUNT][HISTOGRAM_BUCKETS];
};

struct table_geometry {
    size_t index_offset;
    size_t offset;
    size_t entry_size;
    uint32_t index_slots; /* a power of two */
    uint32_t capacity;
};

/* Where everything is. It follows from the size alone, so nothing in the file can bend it. */
struct geometry {
    size_t size;
    size_t waiters_offset;
    size_t fixed_size; /* what is allocated at once */
    struct table_geometry tables[TABLE_COUNT];
};

/* False if no segment has that size. */
bool geometry_for(uint64_t size, struct geometry *geometry);

#endif
