/*
 * One wait for one lock, as a backend sees it.
 *
 * A backend decides only when to look, when to try and when to sleep. The lock word is read and
 * written by the protocol alone, which is the host's. So exclusion never depends on a backend,
 * and waiters on different backends can share a lock.
 */
#ifndef SPINSHIM_BACKENDS_WAITER_H
#define SPINSHIM_BACKENDS_WAITER_H

#include "backends/catalogue.h"
#include "backends/system.h"

enum {
    /* So many spins take 10 us at most, even where a pause is slowest. */
    BRIEF_SPINS = 128
};

struct waiter;
struct reservation;

/* The hooks add 1 for each lock that this thread takes. */
extern HIDDEN THREAD_LOCAL uint32_t thread_acquisitions;

/* How a backend that has a choice went about a wait. */
enum policy {
    POLICY_FIXED, /* it has none */
    POLICY_SPIN,
    POLICY_BACK_OFF,
    POLICY_SLEEP
};

/* The functions that return bool say whether the wait is over. */
struct protocol {
    /* A relaxed read: a stale answer costs one more spin or one failed attempt. */
    bool (*looks_free)(const struct waiter *);
    bool (*try_acquire)(struct waiter *);
    /*
     * Sleeps the host's way until a release wakes it or the deadline passes; it may acquire.
     * If no release would wake it in vain, it returns after `sleep_limit_ns`, unless that is 0.
     * NULL for a lock whose release wakes nobody. Waiters for those take naps.
     */
    bool (*sleep)(struct waiter *);
    /* The whole wait, by the host's own code. */
    void (*native)(struct waiter *);
    /* How often the lock has been taken, counted from the first call. NULL if that is unknown. */
    uint32_t (*acquisitions)(const struct waiter *);
    /* A nap is the time waited so far, shifted right by `nap_shift`, within these bounds. */
    uint32_t shortest_nap_ns;
    uint32_t longest_nap_ns;
    uint32_t nap_shift;
    /* After this long the backend gives up, so that the host can tell a stuck lock. 0: never. */
    uint32_t patience_ns;
    /* The host inlines its fast path, so `thread_acquisitions` misses most acquisitions. */
    bool hides_acquisitions;
    /* A release gives the lock to a sleeper, so once waiters sleep, all spins fail: a convoy. */
    bool hands_to_sleepers;
};

struct waiter {
    const struct protocol *protocol;
    void *lock;
    uintptr_t identity;              /* the same for all who wait for this lock; picks its bucket */
    const struct deadline *deadline; /* NULL if none; only with a protocol that can sleep */
    void (*before_lingering)(uint64_t started_ns); /* if set; see waiter_lingers() */
    void (*after_sleep)(const struct waiter *); /* if set; for a sleep that did not get the lock */
    struct reservation *reservation; /* what the hook's fast path reads; NULL if there is none */
    struct backend_spec spec;
    uint64_t started_ns;
    uint64_t sleep_limit_ns;
    uint64_t defers_to; /* a reservation, by its `since_ns` */
    uint64_t defers_until_ns;
    uint64_t spins;
    uint64_t sleeps;
    uint64_t spins_at_sleep; /* the budget of `spec.spins` starts anew after each sleep */
    uint32_t backoff_ns;     /* the bound on the next back-off; 0 before the first */
    uint32_t backed_off_ns;  /* since the last sleep */
    uint32_t random;
    uint32_t numa_node;
    uint32_t thread;
    int status;  /* 0 when acquired, ETIMEDOUT, or the host's own error */
    bool shared; /* between processes */
    bool gave_up;
    uint8_t policy;
    bool has_reserved;
    bool has_queued;   /* it has slept the host's way, and so need not defer to a reservation */
    bool woken;        /* for the protocol: this waiter took a wake-up that others may need */
    bool spins_unseen; /* the host's code did some, and does not tell how many */
    bool sleeps_unseen;
};

struct backend {
    /* Returns once the wait is over. */
    void (*wait)(struct waiter *);
    /* Passes the time between two attempts that the host makes itself. NULL: as the host does. */
    void (*delay)(struct waiter *);
    /*
     * A short cut, or NULL. Where the first says that the wait will be brief, the second may stand
     * in for `wait`. It polls for a few microseconds at most; if it fails, `wait` has to follow.
     */
    bool (*expects_brief_wait)(const struct waiter *);
    bool (*wait_briefly)(struct waiter *);
    bool hands_off; /* it follows backends/handoff.h */
};

#define BACKEND_DECLARATION(name, spins, summary) extern const struct backend name##_backend;
BACKEND_TABLE(BACKEND_DECLARATION)
#undef BACKEND_DECLARATION

extern const struct backend *const backends[BACKEND_COUNT];

/* What is left of the spin budget; 0 too once the deadline has passed. */
uint32_t waiter_spins_left(const struct waiter *waiter);

/* Runs the delay instruction `count` times. */
void waiter_spin(struct waiter *waiter, uint32_t count);

/* Spins without touching the lock, for that long or until the budget is spent. Returns the time. */
uint64_t waiter_spin_for(struct waiter *waiter, uint64_t duration_ns);

/* Reads, and tries only if the lock looks free. */
static inline bool waiter_poll(struct waiter *waiter)
{
    return waiter->protocol->looks_free(waiter) && waiter->protocol->try_acquire(waiter);
}

/* Polls once a spin for the rest of the budget. */
bool waiter_poll_while_spinning(struct waiter *waiter);

/* Gives up the CPU, by the host's sleep or by a nap. True if the wait is over. */
bool waiter_sleep(struct waiter *waiter);

/* Counts a sleep that the caller makes itself, and renews the spin budget. */
void waiter_count_sleep(struct waiter *waiter);

/* Tells the recorder, once, that the wait is not a brief one: it has spun often or will sleep. */
static inline void waiter_lingers(struct waiter *waiter)
{
    if (waiter->before_lingering)
        waiter->before_lingering(waiter->started_ns);
    waiter->before_lingering = NULL;
}

static inline void waiter_woke(const struct waiter *waiter)
{
    if (waiter->after_sleep)
        waiter->after_sleep(waiter);
}

/* A nap that is counted, whatever the protocol. */
void waiter_nap(struct waiter *waiter, uint64_t duration_ns);

/* How long to nap now; 0, with `gave_up` set, when the protocol's patience is at an end. */
uint64_t waiter_nap_ns(struct waiter *waiter);

/* One spin, or a sleep when the budget is spent: the plainest `delay`. */
void waiter_delay(struct waiter *waiter);

/* Between half of `bound` and `bound`, and at least 1 unless `bound` is 0. */
uint32_t waiter_jitter(struct waiter *waiter, uint32_t bound);

#endif
