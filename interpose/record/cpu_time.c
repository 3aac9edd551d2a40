#include "interpose/record/cpu_time.h"

#include <sys/syscall.h>

#include "interpose/platform/glibc.h"

enum {
    /* Going to sleep and being woken takes longer than this, or is itself nearly all CPU time. */
    TOO_SHORT_TO_SLEEP_NS = 2000,
    /* The CPU time that a backend can have used before its wait began to linger. */
    BRIEF_NS = 10000,
    /* A wait that only sleeps, and lasts this long, costs little beside the work around it. */
    LONG_SLEEP_NS = 200000,
    /* One reading for this much of a thread's CPU time costs it about a quarter of a per cent. */
    CPU_PER_READING_NS = 250000,
    /* But a thread that waits less often than this measures every wait. */
    SELDOM_NS = 10000000,
    /* An earlier reading serves a wait that is this many times longer than the reading is old. */
    STALENESS_FACTOR = 8,
    /* Bounds that differ by this fraction of the wait leave their middle within ten points. */
    SPREAD_DIVISOR = 5,
    /* Each measured wait moves its class's share this fraction of the way. */
    SMOOTHING = 4,
    FIRST_CLASS_BITS = 12,
    /* Another thread may be the one to unlock it. */
    UNLOCKS_AT_MOST = 64
};

struct reading {
    uint64_t time_ns; /* 0 if there is none */
    uint64_t cpu_ns;
};

struct interval {
    uint64_t started_ns;
    uint64_t ended_ns;
    bool only_sleeps;
};

static bool enabled;

static PER_THREAD struct {
    struct reading before;
    struct reading after_sleep;
    uint64_t waiting_since_ns; /* 0 outside a wait */
    uint32_t thread;           /* a fork has a CPU clock of its own */
    uint32_t waits;            /* since `before` */
    uint32_t skips;
    uint32_t unlocks;
    /* The last wait, if it needs its second reading. */
    ref_t record;
    const volatile void *lock;
    struct interval interval;
    uint64_t wait_ns;
} mine;

void cpu_time_start(void)
{
    enabled = true;
}

static struct reading read_clock(uint64_t now)
{
    struct timespec time;
    if (!segment.may_call(SYS_clock_gettime) ||
        system_call(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, (long)&time, 0, 0, 0, 0) != 0)
        return (struct reading){0};
    return (struct reading){now ? now : system_now(),
                            (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec};
}

static uint64_t less(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* From `mine.before` and a later reading; CPU_SHARE_UNSEEN if they leave too much doubt. */
static uint16_t measure(const struct interval *wait, struct reading after)
{
    const uint64_t length = wait->ended_ns - wait->started_ns;
    if (after.time_ns <= wait->started_ns || OWN(mine).before.time_ns == 0 || length == 0)
        return CPU_SHARE_UNSEEN;
    const uint64_t used = less(after.cpu_ns, OWN(mine).before.cpu_ns) +
                          least(less(OWN(mine).before.time_ns, wait->started_ns), BRIEF_NS);
    const uint64_t outside =
        less(wait->started_ns, OWN(mine).before.time_ns) + less(after.time_ns, wait->ended_ns);
    const uint64_t uncovered = less(wait->ended_ns, after.time_ns);
    const bool ran_outside =
        outside <= UNBROKEN_NS || (wait->only_sleeps && length >= LONG_SLEEP_NS);
    const uint64_t low =
        least(less(used, outside) + (uncovered <= UNBROKEN_NS ? uncovered : 0), length);
    const uint64_t high = least((ran_outside ? less(used, outside) : used) + uncovered, length);
    if (high - low > length / SPREAD_DIVISOR)
        return CPU_SHARE_UNSEEN;
    return (uint16_t)((total_t)(low + high) * CPU_SHARE_ALL / 2 / length);
}

/* It holds 1 + the share, or 0. Relaxed: a lost update only leaves out one sample. */
static _Atomic uint16_t *class_of(struct record *record, uint64_t wait_ns)
{
    const unsigned bits = 64 - (unsigned)__builtin_clzll(wait_ns | 1);
    return &record->cpu_shares[least(less(bits + 1, FIRST_CLASS_BITS) / 2, CPU_CLASSES - 1)];
}

/* Learns from a share that was measured, and stands in for one that was not. */
static uint16_t with_class(struct record *record, uint64_t wait_ns, uint16_t share)
{
    _Atomic uint16_t *class = class_of(record, wait_ns);
    const uint32_t known = RELAXED_LOAD(class) - 1U;
    if (share == CPU_SHARE_UNSEEN)
        return known <= CPU_SHARE_ALL ? (uint16_t)known : CPU_SHARE_UNSEEN;
    RELAXED_STORE(class, (uint16_t)(1 + (known <= CPU_SHARE_ALL
                                             ? (known * (SMOOTHING - 1) + share) / SMOOTHING
                                             : share)));
    return share;
}

void cpu_time_settle(void)
{
    struct record *record = record_at(OWN(mine).record);
    thread_modes &= ~(uint32_t)MODE_CPU_TIME;
    OWN(mine).record = 0;
    if (!record || OWN(mine).thread != thread_id())
        return;
    const uint16_t share =
        with_class(record, OWN(mine).wait_ns, measure(&OWN(mine).interval, read_clock(0)));
    if (share == CPU_SHARE_UNSEEN)
        return;
    record_add(record, FIGURE_CPU_NS, cpu_share_of(OWN(mine).wait_ns, share));
    record_add(record, FIGURE_CPU_KNOWN_NS, OWN(mine).wait_ns);
}

void cpu_time_after_unlock(const volatile void *lock)
{
    if (lock == OWN(mine).lock)
        cpu_time_settle();
    else if (++OWN(mine).unlocks == UNLOCKS_AT_MOST)
        thread_modes &= ~(uint32_t)MODE_CPU_TIME;
}

static SLOW_PATH void start_afresh(uint64_t now)
{
    const struct reading last = OWN(mine).before;
    cpu_time_settle();
    OWN(mine).before = read_clock(now);
    const uint64_t used =
        OWN(mine).thread == thread_id() ? less(OWN(mine).before.cpu_ns, last.cpu_ns) : 0;
    /* At random, so that no pattern in the program's waits can keep in step with the samples. */
    const uint64_t gap = used ? (uint64_t)CPU_PER_READING_NS * OWN(mine).waits / used : 0;
    OWN(mine).skips = thread_random() % (2 * (uint32_t)least(gap, UINT16_MAX) + 1);
    OWN(mine).thread = thread_id();
    OWN(mine).waits = 0;
}

bool cpu_time_before_wait(uint64_t now)
{
    if (!enabled)
        return false;
    const bool seldom =
        now - OWN(mine).before.time_ns >= SELDOM_NS && OWN(mine).before.time_ns != 0;
    const bool due =
        ++OWN(mine).waits > OWN(mine).skips || seldom || OWN(mine).thread != thread_id();
    const bool unsettled = OWN(mine).record != 0;
    if (due)
        start_afresh(now);
    else if (unsettled)
        cpu_time_settle();
    OWN(mine).waiting_since_ns = now;
    return due || unsettled;
}

void cpu_time_before_lingering(uint64_t started_ns)
{
    (void)cpu_time_before_wait(system_now());
    OWN(mine).waiting_since_ns = started_ns;
}

static bool has_first_reading(uint64_t started_ns, uint64_t now)
{
    return OWN(mine).before.time_ns != 0 &&
           less(started_ns, OWN(mine).before.time_ns) <= (now - started_ns) / STALENESS_FACTOR;
}

void cpu_time_after_sleep(void)
{
    if (OWN(mine).waiting_since_ns != 0 &&
        has_first_reading(OWN(mine).waiting_since_ns, system_now()))
        OWN(mine).after_sleep = read_clock(0);
}

static struct interval interval_of(const struct finished_wait *wait, const struct wait_span *span)
{
    return (struct interval){span->started_ns, span->ended_ns,
                             wait->spins == UNSEEN && wait->sleeps == UNSEEN_32};
}

static bool is_all_cpu(const struct finished_wait *wait)
{
    return wait->ns < (wait->sleeps == 0 ? UNBROKEN_NS : TOO_SHORT_TO_SLEEP_NS);
}

uint16_t cpu_time_of_brief_wait(void)
{
    return enabled ? CPU_SHARE_ALL : CPU_SHARE_UNSEEN;
}

uint16_t cpu_time_so_far(struct record *record, const struct finished_wait *wait,
                         const struct wait_span *span)
{
    const struct interval interval = interval_of(wait, span);
    if (!enabled || is_all_cpu(wait))
        return cpu_time_of_brief_wait();
    const uint16_t share = measure(&interval, OWN(mine).after_sleep);
    return share != CPU_SHARE_UNSEEN ? share : with_class(record, wait->ns, share);
}

void cpu_time_after_wait(struct record *record, struct finished_wait *wait,
                         const struct wait_span *span)
{
    const uint64_t since_ns = OWN(mine).waiting_since_ns;
    OWN(mine).waiting_since_ns = 0;
    if (!enabled || is_all_cpu(wait)) {
        wait->cpu_share = cpu_time_of_brief_wait();
        return;
    }
    if (span->was_brief) {
        wait->cpu_share = (uint16_t)((uint64_t)CPU_SHARE_ALL * BRIEF_NS / 2 / wait->ns);
        return;
    }
    const struct interval interval = interval_of(wait, span);
    uint16_t share = CPU_SHARE_UNSEEN;
    if (since_ns != 0 && has_first_reading(since_ns, span->ended_ns)) {
        share = measure(&interval, span->may_call ? read_clock(0) : OWN(mine).after_sleep);
        if (share == CPU_SHARE_UNSEEN && !span->may_call) {
            OWN(mine).interval = interval;
            OWN(mine).wait_ns = wait->ns;
            OWN(mine).lock = span->held;
            OWN(mine).unlocks = 0;
            OWN(mine).record = entry_ref(record);
            thread_modes |= span->held ? MODE_CPU_TIME : 0U;
            wait->cpu_share = CPU_SHARE_UNSEEN;
            return;
        }
    }
    wait->cpu_share = with_class(record, wait->ns, share);
}
