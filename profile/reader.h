/*
 * Takes a checked private copy of a segment, of any release. The file may be hostile, or be
 * changing meanwhile: it is read with pread, never mapped, and after segment_read() every string is
 * terminated and every number that names something is in range. Kinds, figures and context fields
 * have this release's numbers, whatever the library called them.
 */
#ifndef SPINSHIM_PROFILE_READER_H
#define SPINSHIM_PROFILE_READER_H

#include "profile/entries.h"

enum {
    READER_ERROR_MAX = 200
};

/*
 * A record, with what threads' slots still hold for it. Two tallies may have the same site. The
 * spin histogram and FIGURE_SPINS_UNSEEN add up to `waits`, and the delay histogram to
 * FIGURE_COUNTED_WAITS. The figures leave out the waits that are still going on.
 */
struct tally {
    ref_t record; /* the same in every copy, and tallies are in this order; or NO_RECORD */
    struct site site;
    char kind_name[sizeof((struct schema_row *)NULL)->name]; /* only for KIND_OTHER */
    uint64_t waits;
    total_t figures[FIGURE_COUNT];
    uint64_t histograms[HISTOGRAM_COUNT][HISTOGRAM_BUCKETS];
};

/* For a tally that only says where a wait is going on, as there was no room for its record. */
#define NO_RECORD UINT64_MAX

struct detail_copy {
    ref_t entry; /* likewise the same in every copy, and in order */
    size_t tally;
    enum stack_role role;
    uint64_t count;
    total_t ns;
    uint64_t context[CONTEXT_COUNT];
};

struct stack_copy {
    ref_t entry; /* likewise */
    size_t tally;
    enum stack_role role;
    unsigned depth;
    uint64_t samples;
    uint64_t sampled_ns;
    place_t frames[FRAMES_MAX];
};

/* A thread that has a slot. It may have been killed since: look it up before showing it. */
struct thread_copy {
    int32_t pid; /* both in the program's pid namespace */
    int32_t thread;
    char name[THREAD_NAME_MAX];
    struct slot_hold holds[SLOT_HOLDS];
};

/* What a reader must say of a profile that has HEADER_JOINED. */
#define SESSIONS_ONLY_WARNING                                                                 \
    "Only sessions that loaded spinshim are seen, not older ones or the server's background " \
    "processes."

#define NO_DETAIL SIZE_MAX

/* A wait that had begun and not ended. A thread's outer wait comes before its inner ones. */
struct wait_copy {
    size_t tally;
    size_t detail;  /* or NO_DETAIL */
    size_t owner;   /* its index in `threads` */
    int32_t thread; /* in the program's pid namespace, as is `holder` */
    int32_t holder; /* when the wait began; 0 if unknown */
    bool timed;
    uint64_t lock;
    uint64_t started_ns;
    uint64_t age_ns; /* until now, or until the program's exit; UNSEEN if it was killed */
    bool parked;     /* it was between two spins or sleeps, and is most likely over */
};

/* A recent long wait, in no particular order. One may be there twice. */
struct stall_copy {
    size_t tally;
    size_t detail; /* or NO_DETAIL */
    int32_t pid;   /* these three are in the program's pid namespace */
    int32_t thread;
    int32_t holder;   /* 0 if unknown */
    bool oldest_kept; /* older ones of its ring have been overwritten */
    uint64_t lock;
    uint64_t started_ns;
    uint64_t ns;
    ref_t holder_record; /* these three are as in struct stall */
    uint64_t blamed_ns;
    uint64_t blamed_at_ns;
};

struct overflow_copy {
    uint64_t waits; /* they found no record */
    total_t ns;
    uint64_t waiting; /* threads that are in a wait, and have no slot */
};

struct header_copy {
    struct summary summary;
    struct note hooks[NOTES_MAX];
    struct note counters[COUNTERS_MAX];
    struct control control;
    struct switch_log switches;
    int64_t clock_offset_ns;
    int32_t exited_pid;
    uint32_t delay_counter;
    bool stacks_used;
    struct overflow_copy overflow[2]; /* [1] is for the kinds with ABILITY_IDLE */
    uint64_t dropped_acquisitions;
    uint64_t dropped_stacks;
    uint64_t dropped_details;
};

struct segment_copy {
    struct header_copy header;
    bool running;
    uint64_t unrecorded; /* a bit for each figure that the library does not have */
    uint64_t taken_ns;   /* by the program's clock, as are all times here */
    uint64_t active_ns;  /* the latest time that a wait has left behind; 0 if none */
    struct module_entry modules[MODULES_MAX + 1]; /* by place_module(); an empty path if unknown */
    struct tally *tallies;
    size_t tally_count;
    struct detail_copy *details;
    size_t detail_count;
    struct stack_copy *stacks;
    size_t stack_count;
    struct thread_copy *threads;
    size_t thread_count;
    struct wait_copy *waits;
    size_t wait_count;
    struct stall_copy *stalls;
    size_t stall_count;
};

/* Whether this release can read the file. If not, `error` has the cause. */
bool segment_check(int file, struct summary *summary, char error[READER_ERROR_MAX]);

/* NULL on failure, with the cause in `error`. */
struct segment_copy *segment_read(int file, char error[READER_ERROR_MAX]);
void segment_copy_free(struct segment_copy *copy);

#endif
