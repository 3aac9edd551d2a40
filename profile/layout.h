/*
 * The shared-memory segment: one sparse file, mapped by a program and all its forks.
 *
 *     header | schema | directory | arena
 *
 * A program that never waits touches only the header's first page. The schema and the directory
 * are written at the first wait, and the arena grows by one entry (profile/entries.h) at a time.
 *
 * The segment describes itself, so that releases can differ. The header says where the other parts
 * are, the schema names each kind, figure, histogram, context field and member of a slot, and each
 * entry states its type and size. New rows, new types of entry and new fields at the end of an
 * entry therefore need no new SEGMENT_VERSION. Any other change does.
 *
 * Ordering: figures are relaxed atomics, because no other memory depends on them. Neither side
 * trusts what it reads here: the host may scribble on it, and the reader may be root.
 */
#ifndef SPINSHIM_PROFILE_LAYOUT_H
#define SPINSHIM_PROFILE_LAYOUT_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stddef.h>

#include "profile/schema.h"

#define SEGMENT_MAGIC "SPINSHIM"

enum {
    SEGMENT_VERSION = 3,
    SEGMENT_MIB_DEFAULT = 16,
    SEGMENT_MIB_MIN = 1,
    SEGMENT_MIB_MAX = 256,
    CACHE_LINE = 64,
    SMALLEST_PAGE = 4096,
    NAME_MAX_BYTES = 128,
    NOTES_MAX = 24,
    NOTE_BYTES = 2688,
    RULES_MAX = 16,
    RULE_PATTERN_MAX = 112,
    RULE_PLACES_MAX = 48,
    SWITCHES_KEPT = 4,
    SETTINGS_FOLLOWED = 3,
    SCHEMA_ROWS_MAX = 1024,
    ENTRY_TYPES_MAX = 16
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

/* A note as the header keeps it. A later one replaces an earlier one with the same name. */
struct packed_note {
    _Atomic uint8_t size;  /* claimed first, so that the next note goes behind this one */
    _Atomic uint8_t state; /* stored last, with release */
    uint8_t counter;       /* 1 + the perf counter that it is about, or 0 */
    char text[];           /* the name and the reason, each terminated */
};

/* Chooses a backend for some waits. The last rule that matches wins; rule 0 matches all. */
struct rule {
    _Atomic uint64_t spec;           /* spec_pack() */
    _Atomic uint32_t kinds;          /* bit mask of lock kinds */
    _Atomic uint32_t place_count;    /* of `places` */
    char pattern[RULE_PATTERN_MAX];  /* a glob on function, file or module; empty matches all */
    place_t places[RULE_PLACES_MAX]; /* sites that the command found to match, from debug info */
};

/* The command writes this part. profile/control.h has the protocol. */
struct control {
    _Atomic uint32_t generation; /* odd while the rules are being changed */
    _Atomic uint32_t rule_count;
    _Atomic uint32_t stacks; /* STACKS_ON, or anything else for off */
    struct rule rules[RULES_MAX];
};

/* Not 1, so that a stray write is unlikely to start the unwinder. */
#define STACKS_ON UINT32_C(0x57ac4501)

/* The latest changes of the rules. The command writes it, so that a report can tell of them. */
struct switch_log {
    uint64_t count;
    struct {
        uint64_t unix_ns;
        uint64_t spec_before; /* of rule 0 */
    } latest[SWITCHES_KEPT];  /* change number N, from 0, is at N % SWITCHES_KEPT */
};

enum header_flag {
    HEADER_FULL = 1,         /* SPINSHIM_PROFILE=full */
    HEADER_SWITCHABLE = 2,   /* the library obeys `control` */
    HEADER_NAMED = 4,        /* the user chose the name */
    HEADER_ALIVE_BY_PID = 8, /* the file system forgets the lock that shows a running program */
    HEADER_JOINED = 16       /* only the processes of a server that loaded the library are in it */
};

/* The start of the file: enough to list a profile. It is the same in every version. */
struct summary {
    char magic[8]; /* written last */
    uint32_t version;
    uint32_t flags;
    uint64_t size;
    uint64_t started_unix_ns;
    uint64_t started_ns;        /* the program's CLOCK_MONOTONIC, as are all other times */
    _Atomic uint64_t exited_ns; /* the last exit(); 0 until the first process's own */
    uint64_t pid_namespace;     /* its inode, or 0 if unknown */
    int32_t pid;
    uint32_t cpus; /* how many the program may use */
    char name[NAME_MAX_BYTES];
    char program[NAME_MAX_BYTES];
    char group[NAME_MAX_BYTES]; /* SPINSHIM_GROUP: marks all that one command started */
    uint32_t unused[3];
    _Atomic uint32_t contended; /* not 0 once there is more to see than idle waits */
};

/* Where the parts are, in bytes. The library keeps a private copy, which nothing can bend. */
struct geometry {
    uint32_t control;
    uint32_t schema;
    uint32_t schema_rows;
    uint32_t directory;
    uint32_t arena;
};

enum schema_table {
    SCHEMA_KIND = 1,   /* `place` is the kind's number, and `traits` are its abilities */
    SCHEMA_FIGURE,     /* `place` is an offset in a record */
    SCHEMA_HISTOGRAM,  /* likewise, of the histogram's reference */
    SCHEMA_CONTEXT,    /* `place` is an offset in a detail */
    SCHEMA_MEMBER = 16 /* plus a shape: `place` is an offset in that, and `traits` is a count */
};

struct schema_row {
    char name[24];
    uint16_t table;
    uint16_t traits;
    uint32_t place;
    uint32_t size; /* of a member */
};

/* A sum that does not wrap: 2,000 idle threads wait for 2^64 ns in 107 days. */
struct sum {
    _Atomic uint64_t low;
    _Atomic uint64_t carries;
};

/* What found no room in the segment. */
struct overflow {
    struct sum waits;
    struct sum ns;
    _Atomic uint64_t waiting; /* threads that are in a wait now, and have no slot to show it in */
};

struct header {
    struct summary summary;
    struct geometry geometry;
    uint32_t switchable_kinds;
    int64_t clock_offset_ns;      /* of the program's time namespace */
    _Atomic int32_t exited_pid;   /* the process that wrote `summary.exited_ns` */
    _Atomic uint32_t described;   /* not 0 once the schema and the directory exist */
    _Atomic uint32_t stacks_used; /* not 0 once stacks and blame have been on */
    uint32_t delay_counter;       /* the counter that the delay histogram is in */
    _Atomic uint32_t counters_on; /* a bit for each; counter 0 is task-clock, in nanoseconds */
    _Atomic uint32_t modules;     /* how many numbers have been handed out */
    struct switch_log switches;
    _Atomic uint32_t arena_used; /* in cache lines */
    _Atomic uint32_t tick;       /* see profile/eviction.h */
    struct overflow overflow[2]; /* [1] is for the kinds with ABILITY_IDLE */
    struct sum dropped_acquisitions;
    struct sum dropped_stacks;
    struct sum dropped_details;
    _Atomic uint64_t deadlocks; /* that PostgreSQL has found */
    uint64_t server_birth; /* with HEADER_JOINED; 0 once a newer profile takes the new processes */
    uint32_t writer_key;   /* the release and settings that a process must have to join */
    _Atomic uint32_t settings_followed[SETTINGS_FOLLOWED]; /* hashes of a server's parameters */
    char notes[NOTE_BYTES];
    alignas(CACHE_LINE) struct control control;
};

_Static_assert(offsetof(struct header, control.rules[1]) <= SMALLEST_PAGE,
               "a program that never waits must cost the folder one page");

static inline bool segment_size_is_valid(uint64_t size)
{
    return size % (1 << 20) == 0 && size >> 20 >= SEGMENT_MIB_MIN && size >> 20 <= SEGMENT_MIB_MAX;
}

#endif
