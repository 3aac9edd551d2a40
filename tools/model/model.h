/*
 * A profile with names in place of addresses: what every output format is made from.
 *
 * A profile owns all that it points to. Its strings are valid UTF-8, but they come from the
 * profiled program and may hold any character: pass them through tools/cli/text.h.
 */
#ifndef SPINSHIM_TOOLS_MODEL_MODEL_H
#define SPINSHIM_TOOLS_MODEL_MODEL_H

#include "profile/entries.h"
#include "tools/model/blockers.h"
#include "tools/model/timeline.h"

/* What the functions below return for a figure that was not measured. */
#define UNMEASURED UINT64_MAX

/* What a wait means. Only contention is in a profile's totals. */
enum wait_class {
    CLASS_CONTENTION,
    CLASS_UNKNOWN, /* it may be either of the others */
    CLASS_IDLE,    /* the thread had nothing to do */
    CLASS_COUNT
};

extern const char *const class_names[CLASS_COUNT];

enum {
    WARNINGS_MAX = 32
};

struct frame {
    const char *label;    /* never NULL: the function, or else "module+0x1234 under caller" */
    const char *function; /* demangled, without parameters; NULL if unknown */
    const char *under;    /* for a site without a function: its nearest named caller, or NULL */
    const char *file;     /* its base name; NULL if unknown */
    const char *module;   /* the binary's path; NULL if unknown */
    uint64_t address;     /* the return address, as the module's ELF file numbers it */
    uint32_t line;        /* 0 if unknown */
    bool inlined;         /* into the next frame of the stack */
    bool wrapper;         /* the function only passes a lock call on */
};

struct profile_stack {
    enum stack_role role;
    uint64_t samples;
    /*
     * The site's waits and waiting (for a holder, its blames and blamed time), shared out by the
     * samples. Over a site's stacks of one role they add up to the site's exact totals. A site
     * may have no stacks at all.
     */
    uint64_t count;
    total_t ns;
    size_t depth;
    const struct frame *frames; /* innermost first, with inlined calls and lock wrappers */
};

/*
 * The part of a site's waits (for a holder, of its blame) that had one context. A site's details
 * add up to less than its totals if some found no room, and a sampled site may have none.
 */
struct profile_detail {
    enum stack_role role;
    const char *thread_name; /* may be NULL; its words in `context` are 0 */
    uint64_t context[CONTEXT_COUNT];
    uint64_t count;
    total_t ns;
};

/* One call site and lock. */
struct profile_site {
    enum lock_kind kind;
    const char *other_kind; /* the name of a KIND_OTHER, if it is known */
    enum wait_class class;
    struct frame frame;    /* the caller, beyond any lock wrappers */
    const char *via;       /* the outermost wrapper that was looked through, or NULL */
    const char *lock;      /* "WALInsert", "table+0x40" or "0x7f12..."; NULL if not just one */
    const char *lock_name; /* "WALInsert", "table"; NULL if the lock has only an address */
    uint64_t lock_count;   /* how many distinct locks are known to be in this row */
    bool other_locks;      /* it holds locks that had no record of their own */
    bool estimated;        /* it is a share of a wrapper's figures, by sampled stacks */
    bool sampled;          /* it was found from outside, and its time is an estimate */
    uint64_t waits;
    uint64_t unrecorded; /* a bit for each figure that the profile's release did not have */
    total_t figures[FIGURE_COUNT]; /* raw: site_figure() knows which were measured */
    uint64_t histograms[HISTOGRAM_COUNT][HISTOGRAM_BUCKETS];
    struct profile_stack *stacks; /* waiters, then holders; each heaviest first */
    size_t stack_count;
    struct profile_detail *details; /* in the same order */
    size_t detail_count;
};

/* A lock that can be blamed, or several that have one name or are used by the same code. */
struct profile_lock {
    enum lock_kind kind;
    const char *other_kind;
    enum wait_class class; /* never CLASS_IDLE */
    struct frame frame;    /* of its worst waiters */
    const char *lock;      /* these four are as in a site */
    const char *name;
    uint64_t count;
    bool other_locks;
    uint64_t waiting; /* waits that had not ended */
    total_t wait_ns;  /* the sum of the next three */
    total_t blamed_ns;
    total_t unheld_ns; /* it had been released, and a woken waiter was on its way */
    total_t unexplained_ns;
    size_t found_at; /* its index before the locks were sorted */
};

#define UNHELD_LABEL "(no holder)"
#define UNEXPLAINED_LABEL "(unexplained)"

struct holder_thread {
    const char *name;
    total_t blamed_ns;
};

/* The waiting that one function caused by holding one of those locks. */
struct profile_holder {
    struct frame frame; /* of its worst site */
    const char *lock;   /* NULL if it has no name and is not just one */
    size_t lock_index;  /* in the profile's `locks` */
    total_t blames;
    total_t blamed_ns; /* in a window, only for the waiting inside it */
    bool estimated;
    uint64_t query;                      /* in PostgreSQL, the one with most blame; else 0 */
    const struct profile_site *site;     /* the sum of its sites, with that blame */
    const struct holder_thread *threads; /* worst first */
    size_t thread_count;
};

/* A wait that is still going on in a live thread, or that was when its program ended. */
struct profile_wait {
    enum lock_kind kind;
    const char *other_kind; /* the name of a KIND_OTHER, if it is known */
    enum wait_class class;
    struct frame frame;
    const char *lock; /* may be NULL */
    int32_t pid;      /* as this command sees it; 0 if it cannot see the process */
    int32_t thread;
    const char *thread_name; /* may be NULL */
    uint64_t age_ns;         /* UNMEASURED if the program has ended */
};

/* A recent wait of 1 ms or more that was not idle. Its ids are as the program itself sees them. */
struct profile_stall {
    struct profile_wait wait; /* `age_ns` is its length */
    uint64_t started_unix_us;
    uint64_t started_ns; /* by this command's monotonic clock; 0 in a saved profile */
    bool unfinished;
    int32_t holder; /* the thread that was most to blame, or likely has the lock; or 0 */
    int32_t holder_pid;
    const char *holder_name;   /* may be NULL */
    struct frame holder_frame; /* its label is NULL if it is not known */
    uint64_t held_from_us;     /* the part of the wait in which that holder had the lock; or 0 */
    uint64_t held_until_us;
    uint64_t query;    /* PostgreSQL's id of the waiter's query, or 0 */
    uint32_t database; /* these three too are PostgreSQL's */
    uint32_t user;
    struct wanted_lock wanted;
};

static inline uint64_t stall_end_us(const struct profile_stall *stall)
{
    return stall->started_unix_us + stall->wait.age_ns / 1000;
}

/* For qsort(). */
int stalls_longest_first(const void *left, const void *right);

struct profile_note {
    enum note_state state; /* never NOTE_UNUSED, except in `counters` */
    const char *name;
    const char *reason; /* may be NULL */
};

/* A reason to distrust the figures. */
struct profile_warning {
    const char *id;   /* for scripts, such as "folder_full" */
    const char *text; /* whole sentences */
};

struct profile_rule {
    const char *backend;
    uint32_t kinds;      /* bit mask */
    const char *pattern; /* NULL for every site */
};

struct profile_module {
    const char *path;
    const char *build_id; /* in hexadecimal; NULL if it has none */
    const char *problem;  /* why it lends no names; NULL if it does */
};

enum name_kind {
    NAME_DATABASE,
    NAME_USER,
    NAME_RELATION, /* by its OID */
    NAME_RELFILENODE,
    NAME_QUERY,
    NAME_INDEX,   /* the method of an index, by its relfilenode */
    NAME_SESSION, /* the statement that a session has at the end of the profile, by its pid */
    NAME_KIND_COUNT
};

/* What a PostgreSQL server calls one of its numbers. tools/model/names.h looks these up. */
struct profile_name {
    enum name_kind kind;
    uint32_t database; /* of a relation, unless all databases share it; else 0 */
    uint64_t id;
    const char *text;
};

/* What a connection to a PostgreSQL server told. All is 0 if none was tried. */
struct profile_server {
    uint32_t major;
    bool query_ids_off;   /* it does not compute them */
    const char *problem;  /* a sentence on why names are missing; else NULL */
    const char *overflow; /* one on the session with too many subtransactions; else NULL */
};

struct profile {
    const char *name;
    const char *program;
    const char *backend;         /* of rule 0, at the end of the time covered */
    const char *backend_history; /* NULL unless the rules changed in that time */
    int32_t pid;
    uint32_t cpus;
    uint32_t merged; /* how many programs' profiles it adds up; 1 unless it is a group's */
    bool running;
    bool saved;  /* read from a saved file */
    bool window; /* the difference between two snapshots */
    bool full;   /* SPINSHIM_PROFILE=full */
    bool switchable;
    bool stacks_on;
    bool stacks_used;         /* in the time covered, so blame was measured */
    uint64_t started_unix_ns; /* of the program, or of the window */
    uint64_t duration_ns;     /* the time covered; UNMEASURED if the program was killed */
    uint64_t dropped;         /* waits that found no record */
    total_t dropped_ns;
    uint64_t dropped_acquisitions;
    uint64_t dropped_stacks;
    uint64_t dropped_details;
    /* Asleep on futexes that no hook recorded, sampled sites included; UNMEASURED if none looked.
     */
    total_t unseen_futex_ns;
    const char *sampling_note; /* a sentence on what limited that look; else NULL */

    struct profile_warning warnings[WARNINGS_MAX];
    size_t warning_count;
    struct profile_note hooks[NOTES_MAX]; /* failed ones first */
    size_t hook_count;
    struct profile_note counters[COUNTERS_MAX]; /* [i] describes FIGURE_COUNTER + i */
    uint32_t delay_counter;                     /* the unit of HISTOGRAM_DELAY */
    struct profile_rule rules[RULES_MAX];
    size_t rule_count;
    struct profile_module *modules;
    size_t module_count;
    struct profile_server server;
    struct profile_name *names; /* in the order of names_compare() */
    size_t name_count;

    /*
     * Contention, worst first; then sites that only acquired or held; then the unknown and the
     * idle waits, each longest first.
     */
    struct profile_site *sites;
    size_t site_count;
    size_t unknown_sites;   /* call sites with unknown waits, however the rows are grouped */
    size_t contended_count; /* the length of the first part of `sites` */
    uint64_t waits;         /* over that part; dropped waits are not in these two */
    total_t wait_ns;
    struct profile_lock
        *locks; /* contention, then unknown; each worst first. The pool owns them. */
    size_t lock_count;
    struct profile_holder *holders; /* in the same order */
    size_t holder_count;
    struct activity *activities; /* of the holders: see causes.h. */
    size_t activity_count;
    struct profile_wait *ongoing; /* by class; each oldest first */
    size_t ongoing_count;
    struct profile_stall *stalls; /* by their start */
    size_t stall_count;
    uint64_t stalls_lost_until_us; /* some that ended before this were overwritten; or 0 */
    struct blocking_log blocking;  /* PostgreSQL's blockers and deadlocks */
    struct profile_timeline timeline;

    struct pool *pool;
};

void profile_free(struct profile *profile);

/* What the figures were measured under: the backend, or the backends in their order. */
static inline const char *profile_backends(const struct profile *profile)
{
    return profile->backend_history ? profile->backend_history : profile->backend;
}

/* Adds a warning, unless the profile has that very one already. */
void profile_warn(struct profile *profile, const char *id, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* How many of the locks deserve rows: one that may be none must outweigh the contention. */
size_t blamed_lock_count(const struct profile *profile);

/* The sites of one class that waited, and their sums. */
struct class_total {
    const struct profile_site *sites;
    size_t count;
    uint64_t waits;
    total_t wait_ns;
    total_t abandoned;
};
struct class_total profile_class(const struct profile *profile, enum wait_class class);

/* The ongoing waits of one class, oldest first. */
const struct profile_wait *profile_ongoing(const struct profile *profile, enum wait_class class,
                                           size_t *count);

/* How many of `ongoing`, from the first, are contention. */
size_t profile_contending(const struct profile *profile);

/* The class of a wait about which only the kind is known. */
enum wait_class kind_class(enum lock_kind kind);

/* The name of the kind, even of one that only a newer release knows. */
const char *site_kind(const struct profile_site *site);
const char *wait_kind(const struct profile_wait *wait);

/* Whether any thread waited here, if only in a wait that has not ended. */
bool site_waited(const struct profile_site *site);

/* Whether the site's waiting is an estimate, which reports mark with "~". */
static inline bool site_is_estimate(const struct profile_site *site)
{
    return site->estimated || site->sampled;
}

/* UNMEASURED where sampling found time but could not count the waits. */
static inline uint64_t site_waits(const struct profile_site *site)
{
    return site->sampled && site->waits == 0 ? UNMEASURED : site->waits;
}

static inline total_t site_wait_ns(const struct profile_site *site)
{
    return site->figures[FIGURE_WAIT_NS];
}

/* The query whose holds at the site caused most waiting; 0 if there is none. */
uint64_t site_holding_query(const struct profile_site *site);

/* What the site's stacks of one role add up to: its waits, or the holds that it is blamed for. */
static inline uint64_t site_role_count(const struct profile_site *site, enum stack_role role)
{
    return role == STACK_HOLDER ? (uint64_t)site->figures[FIGURE_BLAMES] : site->waits;
}

static inline total_t site_role_ns(const struct profile_site *site, enum stack_role role)
{
    return site->figures[role == STACK_HOLDER ? FIGURE_BLAMED_NS : FIGURE_WAIT_NS];
}

/* The perf counter that a figure holds; NULL for any other figure. */
const struct profile_note *figure_counter(const struct profile *profile, enum figure figure);

enum grouping {
    /* A row for each call site and lock name: locks that have only addresses are added up. */
    GROUP_BY_CALL_SITE,
    /* The same, but a function's lines are added up too. This stays comparable across builds. */
    GROUP_BY_FUNCTION,
    /* A row for each kind and lock name, with the frame of its worst site. */
    GROUP_BY_LOCK_NAME,
    /* A row for each call site and lock, which is how a profile starts. */
    GROUP_BY_LOCK
};

/* A new profile with fewer, larger sites. */
struct profile *profile_regroup(const struct profile *profile, enum grouping grouping);

/* Adds a site's waits, figures and histograms to `sum`. */
void site_add_figures(struct profile_site *sum, const struct profile_site *site);

/* Orders sites so that those which a grouping adds up are equal. */
int sites_compare(const struct profile_site *a, const struct profile_site *b,
                  enum grouping grouping);

/*
 * A figure, or UNMEASURED: spins and sleeps that were all out of sight, acquisitions and holds
 * without `full`, blame without stacks, a counter that is unavailable or covered no wait, and a
 * maximum that cannot be known (in a window, or in an estimated site).
 */
total_t site_figure(const struct profile *profile, const struct profile_site *site,
                    enum figure figure);

static inline total_t site_longest_ns(const struct profile *profile,
                                      const struct profile_site *site)
{
    return site_figure(profile, site, FIGURE_MAX_NS);
}

/*
 * The wait that `fraction` of the site's waits stayed within, to 15%. UNMEASURED without waits,
 * and in an estimated site.
 */
uint64_t site_percentile(const struct profile_site *site, double fraction);

/* Whether the time held was measured, but only by scaling up a sample of the holds. */
bool site_hold_is_estimated(const struct profile *profile, const struct profile_site *site);

/* The waiting for which a backend chose a policy. */
total_t site_policy_ns(const struct profile_site *site);

/* The part of the waiting that burnt CPU, from 0 to 1; -1 unless nearly all of it is known. */
double site_cpu_share(const struct profile *profile, const struct profile_site *site);

/* "xlog.c:3490", or "postgres+0x1234" without line information. */
struct frame_text {
    char text[320];
};
struct frame_text frame_location(const struct frame *frame);

/* In the words of `spinshim set`: "backoff --kind s_lock --site 'flush_*'". */
struct frame_text rule_text(const struct profile_rule *rule);

#endif
