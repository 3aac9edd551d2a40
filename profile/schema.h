/*
 * What a profile can hold: the kinds of lock, the figures and histograms of a record, and the
 * fields of a context. Each is one row here. The library writes these tables into the segment, so
 * a reader of another release finds what it knows by name and passes over the rest.
 */
#ifndef SPINSHIM_PROFILE_SCHEMA_H
#define SPINSHIM_PROFILE_SCHEMA_H

#include <stdbool.h>
#include <stdint.h>

/* A sum of figures. 2,000 threads that wait at one site fill 64 bits of nanoseconds in 107 days. */
__extension__ typedef unsigned __int128 total_t;

enum kind_ability {
    ABILITY_SWITCH = 1, /* a backend can replace its waiting */
    ABILITY_OPT_IN = 2, /* but only under a rule that names the kind */
    ABILITY_BLAME = 4,  /* the hooks see it taken and released, so its holds can be timed */
    ABILITY_IDLE = 8, /* threads with nothing to do wait on it too, so the tools judge each site */
    ABILITY_LOCKED = 16, /* its wait begins with a mutex held, so nothing slow may precede it */
    ABILITY_WOKEN = 32,  /* the host's own wait ends in a wake-up, before the lock is taken */
    ABILITY_METER = 64   /* a release that has waiters is seen, so its holders are always blamed */
};

/* Rules in running programs hold these numbers as bits, so a new row goes last. */
#define KIND_TABLE(ROW)                                                                    \
    ROW(MUTEX, "mutex", ABILITY_SWITCH | ABILITY_BLAME | ABILITY_METER)                    \
    ROW(SPIN, "spin", ABILITY_SWITCH | ABILITY_BLAME)                                      \
    ROW(RWLOCK, "rwlock", ABILITY_SWITCH | ABILITY_BLAME | ABILITY_METER)                  \
    ROW(S_LOCK, "s_lock", ABILITY_SWITCH)                                                  \
    ROW(SPIN_DELAY, "spin_delay", ABILITY_SWITCH)                                          \
    ROW(LWLOCK, "lwlock", ABILITY_SWITCH | ABILITY_OPT_IN | ABILITY_WOKEN | ABILITY_METER) \
    ROW(SEM, "sem", ABILITY_IDLE | ABILITY_METER)                                          \
    ROW(COND, "cond", ABILITY_IDLE | ABILITY_LOCKED | ABILITY_METER)                       \
    ROW(FUTEX, "futex", ABILITY_SWITCH | ABILITY_OPT_IN | ABILITY_IDLE | ABILITY_METER)    \
    ROW(LIBC, "libc", ABILITY_SWITCH | ABILITY_METER)                                      \
    ROW(PG_LOCK, "pg_lock", ABILITY_WOKEN)                                                 \
    ROW(YIELD, "yield", ABILITY_IDLE | ABILITY_LOCKED)                                     \
    ROW(KERNEL, "kernel", 0)                                                               \
    ROW(PG_WAIT, "pg_wait", ABILITY_WOKEN)                                                 \
    ROW(OTHER, "other", ABILITY_IDLE) /* stands for any kind that only a newer release knows */

enum figure_trait {
    TRAIT_TIME = 1,    /* in nanoseconds; otherwise a count */
    TRAIT_MAXIMUM = 2, /* the larger of two values stands for both; otherwise they add up */
    TRAIT_FULL = 4,    /* measured only under SPINSHIM_PROFILE=full */
    TRAIT_BLAME = 8,   /* belongs to the holder's site */
    TRAIT_RAW = 16,    /* only a step towards other figures: JSON has it, CSV and metrics do not */
    TRAIT_GAUGE = 32   /* it can fall, so it is not exported as a counter */
};

#define FIGURE_TABLE(ROW)                                                                          \
    ROW(WAIT_NS, "wait_ns", TRAIT_TIME, "time spent waiting")                                      \
    ROW(SPINS, "spins", 0, "spins made while waiting")                                             \
    ROW(SLEEPS, "sleeps", 0, "times that a waiter went to sleep")                                  \
    ROW(SLEEPS_UNSEEN, "sleeps_unseen", TRAIT_RAW, "waits that slept in the host's own code")      \
    ROW(CPU_NS, "cpu_ns", TRAIT_TIME | TRAIT_RAW, "CPU time of the waits whose CPU is known")      \
    ROW(CPU_KNOWN_NS, "cpu_known_ns", TRAIT_TIME | TRAIT_RAW, "the length of those waits")         \
    ROW(TIMEOUTS, "timeouts", 0, "waits that ended without the lock")                              \
    ROW(SPINS_UNSEEN, "spins_unseen", TRAIT_RAW, "waits that spun in the host's own code")         \
    ROW(ABANDONED, "abandoned", 0, "waits that their thread was killed in, or jumped out of")      \
    ROW(UNFINISHED, "unfinished", TRAIT_GAUGE,                                                     \
        "waits that had not ended; their time so far is counted")                                  \
    ROW(ACQUISITIONS, "acquisitions", TRAIT_FULL, "acquisitions, contended or not")                \
    ROW(HOLDS_TIMED, "holds_timed", TRAIT_FULL, "the sample of holds that were timed")             \
    ROW(HOLD_NS, "hold_ns", TRAIT_TIME | TRAIT_FULL, "time held, scaled up from that sample")      \
    ROW(BLAMES, "blames", TRAIT_BLAME, "holds that made others wait")                              \
    ROW(BLAMED_NS, "blamed_ns", TRAIT_TIME | TRAIT_BLAME, "how long others waited for them")       \
    ROW(COUNTED_WAITS, "counted_waits", TRAIT_RAW, "the sample of waits under perf counters")      \
    ROW(COUNTED_NS, "counted_ns", TRAIT_TIME | TRAIT_RAW, "the length of those waits")             \
    ROW(COUNTER, "counter_0", TRAIT_RAW, "the first perf counter's total over those waits")        \
    ROW(COUNTER_1, "counter_1", TRAIT_RAW, "the second's")                                         \
    ROW(COUNTER_2, "counter_2", TRAIT_RAW, "the third's")                                          \
    ROW(COUNTER_3, "counter_3", TRAIT_RAW, "the fourth's")                                         \
    ROW(COUNTER_4, "counter_4", TRAIT_RAW, "the fifth's")                                          \
    ROW(COUNTER_5, "counter_5", TRAIT_RAW, "the sixth's")                                          \
    ROW(RELAYED_NS, "relayed_ns", TRAIT_TIME | TRAIT_RAW,                                          \
        "sleep after which the waiter woke the same word")                                         \
    ROW(QUEUED_NS, "queued_ns", TRAIT_TIME | TRAIT_RAW,                                            \
        "the part of it in which only the word's waiters woke it")                                 \
    ROW(PEER_WOKEN_NS, "peer_woken_ns", TRAIT_TIME | TRAIT_RAW,                                    \
        "sleep that was ended by a thread that waits there too")                                   \
    ROW(CIRCLED_NS, "circled_ns", TRAIT_TIME | TRAIT_RAW,                                          \
        "the part of it in which such threads only woke one another in turn")                      \
    ROW(LOOKED_HELD_NS, "looked_held_ns", TRAIT_TIME | TRAIT_RAW,                                  \
        "sleep on a futex whose value was that of a taken lock")                                   \
    ROW(BROADCAST_WAKES, "broadcast_wakes", TRAIT_RAW, "waits that an outsider's broadcast ended") \
    ROW(FUTILE_WAKES, "futile_wakes", TRAIT_RAW,                                                   \
        "those after which the thread slept again at once")                                        \
    ROW(SPIN_POLICY_NS, "spin_policy_ns", TRAIT_TIME | TRAIT_RAW,                                  \
        "waits that adaptive began by spinning")                                                   \
    ROW(BACK_OFF_POLICY_NS, "back_off_policy_ns", TRAIT_TIME | TRAIT_RAW, "by backing off")        \
    ROW(SLEEP_POLICY_NS, "sleep_policy_ns", TRAIT_TIME | TRAIT_RAW, "by sleeping")                 \
    ROW(UNHELD_NS, "unheld_ns", TRAIT_TIME | TRAIT_BLAME | TRAIT_RAW,                              \
        "waiting between a release and the waking of the next holder")                             \
    ROW(BLAMED_EARLIER_NS, "blamed_earlier_ns",                                                    \
        TRAIT_TIME | TRAIT_BLAME | TRAIT_RAW | TRAIT_GAUGE,                                        \
        "the part of blamed_ns that was waited before the interval began")                         \
    ROW(MAX_NS, "max_ns", TRAIT_TIME | TRAIT_MAXIMUM, "the longest wait")                          \
    ROW(HOLD_MAX_NS, "hold_max_ns", TRAIT_TIME | TRAIT_MAXIMUM | TRAIT_FULL, "the longest hold")

#define HISTOGRAM_TABLE(ROW)                                 \
    ROW(WAIT, "wait")   /* its sum is the number of waits */ \
    ROW(SPIN, "spin")   /* spins in a wait */                \
    ROW(DELAY, "delay") /* of counted waits, in the unit of the header's delay_counter */

/* On whose behalf a thread waits or holds. Each field is one word, and 0 if it does not apply. */
#define CONTEXT_TABLE(ROW)                                                       \
    ROW(THREAD_NAME, "thread_name") /* its 16 bytes fill two words */            \
    ROW(THREAD_NAME_END, "thread_name_end")                                      \
    ROW(QUERY, "query_id")                                                       \
    ROW(DATABASE, "database")                                                    \
    ROW(USER, "user")                                                            \
    ROW(BACKEND_TYPE, "backend_type")                                            \
    ROW(MODE, "mode")                                                            \
    ROW(INSTANCE, "instance")   /* 1 + the partition's number */                 \
    ROW(RELATION, "relation")   /* its database, above its file's number */      \
    ROW(BLOCK, "block")         /* 1 + the fork, above 1 + the block's number */ \
    ROW(STATEMENT, "statement") /* a hash that keeps apart waits with no query id yet, or: */

enum {
    STATEMENT_ADVISORY = 1 /* it takes advisory locks, and waits for the lock table */
};

#define KIND_ID(id, ...) KIND_##id,
enum lock_kind {
    KIND_TABLE(KIND_ID) KIND_COUNT
};

#define FIGURE_ID(id, ...) FIGURE_##id,
enum figure {
    FIGURE_TABLE(FIGURE_ID) FIGURE_COUNT
};

#define HISTOGRAM_ID(id, name) HISTOGRAM_##id,
enum histogram_id {
    HISTOGRAM_TABLE(HISTOGRAM_ID) HISTOGRAM_COUNT
};

#define CONTEXT_ID(id, name) CONTEXT_##id,
enum context_field {
    CONTEXT_TABLE(CONTEXT_ID) CONTEXT_COUNT
};

enum {
    COUNTERS_MAX = FIGURE_COUNTER_5 - FIGURE_COUNTER + 1,
    POLICY_FIGURES = FIGURE_SLEEP_POLICY_NS - FIGURE_SPIN_POLICY_NS + 1
};

struct figure_info {
    const char *name;
    uint32_t traits;
    const char *meaning;
};

extern const char *const kind_names[KIND_COUNT];
extern const struct figure_info figure_table[FIGURE_COUNT];
extern const char *const histogram_names[HISTOGRAM_COUNT];
extern const char *const context_names[CONTEXT_COUNT];

static inline uint32_t kind_abilities(enum lock_kind kind)
{
#define KIND_ABILITIES(id, name, abilities) abilities,
    static const uint8_t table[KIND_COUNT] = {KIND_TABLE(KIND_ABILITIES)};
    return table[kind];
}

static inline bool kind_has(enum lock_kind kind, enum kind_ability ability)
{
    return kind_abilities(kind) & ability;
}

/* A bit for each kind that has the ability. */
static inline uint32_t kinds_with(enum kind_ability ability)
{
    uint32_t kinds = 0;
    for (unsigned kind = 0; kind < KIND_COUNT; kind++)
        kinds |= (uint32_t)kind_has((enum lock_kind)kind, ability) << kind;
    return kinds;
}

/* The kinds that a rule may name, and those that it applies to if it names none. */
#define KINDS_SWITCHABLE kinds_with(ABILITY_SWITCH)
#define KINDS_BY_DEFAULT (KINDS_SWITCHABLE & ~kinds_with(ABILITY_OPT_IN))

static inline bool figure_has(unsigned figure, enum figure_trait trait)
{
    return figure_table[figure].traits & trait;
}

#endif
