/*
 * What happened in a program between two moments. Reading a segment gives the interval since the
 * program began, and every shorter one is the difference of two of those. Reports, `top`, the
 * metrics, the SQL views and the history all go through here, so they agree.
 *
 * A wait's time is shared among the intervals that it spans, while its count and its whole length
 * go to the one in which it ends.
 */
#ifndef SPINSHIM_PROFILE_INTERVAL_H
#define SPINSHIM_PROFILE_INTERVAL_H

#include "profile/blocking.h"

enum {
    READER_ERROR_MAX = 200
};

/*
 * A record, with what threads' slots still hold for it. Two tallies may have the same site. The
 * spin histogram and FIGURE_SPINS_UNSEEN add up to `waits`, and the delay histogram to
 * FIGURE_COUNTED_WAITS. Waits that are going on have their time so far in the figures.
 */
struct tally {
    ref_t record; /* the same in every copy, and tallies are in this order; or NO_RECORD */
    ref_t heir;   /* which gets its figures if it is evicted; else its kind's retired record does */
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

/* A wait that is going on at the end. A thread's outer wait comes before its inner ones. */
struct wait_copy {
    size_t tally;
    size_t detail; /* or NO_DETAIL */
    size_t owner;  /* its index in `threads` */
    int32_t pid;   /* these two as the reader sees them; `pid` is 0 if it cannot see the thread */
    int32_t thread;
    int32_t holder; /* when the wait began, in the program's pid namespace; 0 if unknown */
    bool timed;
    uint64_t lock;
    uint64_t started_ns;
    uint64_t age_ns;     /* until now, or until the program's exit; UNSEEN if it was killed */
    uint64_t earlier_ns; /* spent before `started_ns`, in slices that timed out */
    bool parked;         /* it was between two spins or sleeps, and is most likely over */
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
    ref_t holder_record; /* the rest is as in struct stall */
    uint64_t blamed_ns;
    uint64_t blamed_at_ns;
    bool shared;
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
    uint64_t deadlocks;
};

struct segment_copy {
    struct header_copy header;
    bool running;
    uint64_t unrecorded; /* a bit for each figure that the library does not have */
    uint64_t since_ns;   /* by the program's clock, as are all times here */
    uint64_t taken_ns;
    uint64_t active_ns; /* the latest time that a wait has left behind; 0 if none */
    struct module_entry modules[MODULES_MAX + 1]; /* by place_module(); an empty path if unknown */
    ref_t retired[KIND_COUNT];                    /* see interval_retired() */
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
    struct blocking_copy *blockings;
    size_t blocking_count;
};

/* Tells a reader about the program's threads. */
struct lookout {
    /* False if the thread is dead, or has left the program. It may correct the wait's two ids. */
    bool (*is_alive)(void *context, const struct segment_copy *interval, struct wait_copy *wait);
    void *context;
};

/* What an interval owns. */
/* clang-format off */
#define INTERVAL_LISTS(LIST) \
    LIST(tallies, tally_count) LIST(details, detail_count) LIST(stacks, stack_count) \
    LIST(threads, thread_count) LIST(waits, wait_count) LIST(stalls, stall_count) \
    LIST(blockings, blocking_count)
/* clang-format on */

static inline uint64_t interval_unix_us(const struct segment_copy *interval, uint64_t ns)
{
    const struct summary *summary = &interval->header.summary;
    return (summary->started_unix_ns + (ns - summary->started_ns)) / 1000;
}

/* NULL if memory has run out. */
struct segment_copy *interval_clone(const struct segment_copy *interval);
void interval_free(struct segment_copy *interval);

/*
 * Leaves what came after `earlier`, which began when `interval` did. A maximum that has not risen
 * tells nothing of that time, and becomes UNSEEN.
 */
void interval_subtract(struct segment_copy *interval, const struct segment_copy *earlier);

/*
 * Extends the interval back over `earlier`, which ended when it began. A reading can miss a figure
 * that is on its way between two entries. So for intervals that add up exactly, subtract from the
 * next reading the sum of those before it, and not the last reading.
 */
void interval_add(struct segment_copy *interval, const struct segment_copy *earlier);

/* Each gives NULL if there is none. */
struct tally *interval_tally(const struct segment_copy *interval, ref_t record);
struct tally *interval_retired(const struct segment_copy *interval, unsigned kind);
struct detail_copy *interval_detail(const struct segment_copy *interval, ref_t entry);

/* For qsort(): tallies, details and stacks all begin with the reference that orders them. */
int by_reference(const void *first, const void *second);

void tally_add_figure(struct tally *tally, unsigned figure, total_t value);

/* Makes the counts agree with the wait histogram. */
void tally_reconcile(struct tally *tally);

#endif
