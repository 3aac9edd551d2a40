#include "interpose/counters/counters.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "backends/arch/arch.h"
#include "interpose/glibc.h"
#include "interpose/sandbox.h"

enum {
    LEASES_MAX = 16,
    /* Reading hardware registers can trap to a hypervisor: after so many waits, read one in 16. */
    HARDWARE_READS_IN_FULL = 256,
    HARDWARE_SAMPLING = 16
};

/* In `owner`, beside the thread's id: the owner is reading the lease, or somebody is opening it. */
#define LEASE_BUSY UINT32_C(0x80000000)

/*
 * The first perf event on a machine stalls its opener for about 10 ms. So under `auto` a thread
 * must have waited for longer than that before it opens one after an unlock, and for far longer
 * before it does so at the start of a wait, which is the only chance where unlocks are not seen.
 */
#define EARNED_AFTER_UNLOCK_NS (20 * MILLISECOND)
#define EARNED_BEFORE_WAIT_NS SECOND
#define LEASE_IDLE_NS SECOND

struct lease {
    alignas(CACHE_LINE) _Atomic uint32_t owner;
    _Atomic uint64_t used_ns;
    bool hardware;
    struct counter counters[COUNTERS_MAX];
};

static const struct settings *wanted;
/* Wiped by every kind of fork, as the counters' own pages are. NULL when counters are off. */
static struct lease *leases;
static _Atomic bool hopeless; /* the first attempt failed */

static THREAD_LOCAL struct lease *own_lease;
static THREAD_LOCAL uint64_t uncounted_ns; /* waited since the last attempt to get a lease */
static THREAD_LOCAL uint32_t counted_waits;
static THREAD_LOCAL bool attempted;

static void note_all(enum note_state state, const char *reason)
{
    for (unsigned i = 0; i < wanted->event_count; i++) {
        if (segment.header->counters[i].state != NOTE_ON)
            note_set(&segment.header->counters[i], wanted->events[i]->name, state, reason);
    }
}

static enum note_state state_when_unavailable(void)
{
    return wanted->events_named ? NOTE_FAILED : NOTE_NOT_DUE;
}

void counters_confine(void)
{
    if (wanted)
        note_all(state_when_unavailable(),
                 "a seccomp filter may be in force, and perf_event_open could end the program");
}

/*
 * The first lease decides which counters the profile has, and later ones must have the same, or
 * the totals would cover different waits.
 */
static bool open_counters(struct lease *lease)
{
    struct note *notes = segment.header->counters;
    const bool first = notes[0].state != NOTE_ON;
    lease->hardware = false;
    for (unsigned i = 0; i < wanted->event_count; i++) {
        const struct event *event = wanted->events[i];
        if (!first && notes[i].state != NOTE_ON)
            continue;
        const char *reason = counter_open(&lease->counters[i], event, segment.page_size);
        if (reason && first && i == 0) {
            note_all(state_when_unavailable(), reason);
            RELAXED_STORE(&hopeless, true);
        }
        if (reason && (!first || i == 0))
            return false;
        lease->hardware |= !reason && event->source == SOURCE_HARDWARE;
        if (first && i > 0)
            note_set(&notes[i], event->name, reason ? state_when_unavailable() : NOTE_ON, reason);
        if (!reason && event == &event_catalogue[EVENT_CYCLES])
            segment.header->delay_counter = i;
    }
    if (first)
        note_set(&notes[0], wanted->events[0]->name, NOTE_ON, NULL);
    return true;
}

static void close_counters(struct lease *lease)
{
    for (unsigned i = 0; i < COUNTERS_MAX; i++)
        counter_close(&lease->counters[i]);
}

/* Acquire and release on `owner` hand the lease's plain fields from one user to the next. */
static bool seize(struct lease *lease, uint32_t from)
{
    return !(from & LEASE_BUSY) &&
           atomic_compare_exchange_strong_explicit(&lease->owner, &from, thread_id() | LEASE_BUSY,
                                                   memory_order_acquire, memory_order_relaxed);
}

static void take_lease(void)
{
    uncounted_ns = 0;
    attempted = true;
    if (RELAXED_LOAD(&hopeless) || RELAXED_LOAD(&system_state.confined))
        return;
    uint64_t now = system_now();
    for (struct lease *lease = leases; lease < leases + LEASES_MAX; lease++) {
        uint32_t owner = RELAXED_LOAD(&lease->owner);
        if ((owner != 0 && RELAXED_LOAD(&lease->used_ns) + LEASE_IDLE_NS > now) ||
            !seize(lease, owner))
            continue;
        if (!sandbox_has_appeared()) {
            close_counters(lease);
            if (open_counters(lease))
                own_lease = lease;
            else
                close_counters(lease);
        }
        RELAXED_STORE(&lease->used_ns, now);
        atomic_store_explicit(&lease->owner, own_lease ? thread_id() : 0, memory_order_release);
        return;
    }
}

void counters_start(const struct settings *settings)
{
    const size_t size = LEASES_MAX * sizeof *leases;
    if (settings->event_count == 0) {
        note_set(&segment.header->counters[0], event_catalogue[0].name, NOTE_NOT_DUE,
                 "SPINSHIM_PERF is off");
        return;
    }
    wanted = settings;
    if (RELAXED_LOAD(&system_state.confined)) {
        counters_confine();
        return;
    }
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || madvise(memory, size, MADV_WIPEONFORK) != 0) {
        note_all(state_when_unavailable(), "the kernel has no MADV_WIPEONFORK");
        return;
    }
    leases = memory;
    note_all(NOTE_NOT_DUE, "no thread has waited long enough for counters to be opened");
    if (settings->events_named)
        take_lease(); /* now, so that the stall falls before main() */
}

bool counters_prepare(void)
{
    if (!leases)
        return false;
    if (own_lease && (RELAXED_LOAD(&own_lease->owner) & ~LEASE_BUSY) != thread_id()) {
        own_lease = NULL; /* taken over, or lost in a fork */
        attempted = false;
    }
    if (own_lease || (uncounted_ns < EARNED_BEFORE_WAIT_NS && (attempted || !wanted->events_named)))
        return false;
    take_lease();
    return true;
}

void counters_after_unlock(void)
{
    thread_detours &= ~(uint32_t)DETOUR_COUNTERS;
    if (!own_lease)
        take_lease();
}

static bool read_all(const struct lease *lease, struct counter_reading *readings, uint64_t now)
{
    for (unsigned i = 0; i < wanted->event_count; i++) {
        readings[i] = (struct counter_reading){0};
        if (lease->counters[i].page &&
            !counter_read(&lease->counters[i], now, arch_read_counter, &readings[i]))
            return false;
    }
    return true;
}

/* The lease is busy only while it is read, since a wait may never return. */
static bool read_own(struct lease *lease, struct counter_reading *readings, uint64_t now)
{
    if (!seize(lease, thread_id()))
        return false;
    bool valid = read_all(lease, readings, now);
    RELAXED_STORE(&lease->used_ns, now);
    atomic_store_explicit(&lease->owner, thread_id(), memory_order_release);
    return valid;
}

void counters_begin(struct counting *counting, uint64_t now)
{
    struct lease *lease = own_lease;
    counting->lease = NULL;
    if (!lease || (lease->hardware && ++counted_waits > HARDWARE_READS_IN_FULL &&
                   thread_random() % HARDWARE_SAMPLING != 0))
        return;
    counting->started_ns = now;
    if (read_own(lease, counting->readings, now))
        counting->lease = lease;
}

void counters_end(struct counting *counting, struct record *record, uint64_t now, uint64_t wait_ns)
{
    struct counter_reading readings[COUNTERS_MAX];
    if (leases && !own_lease && (uncounted_ns += wait_ns) >= EARNED_AFTER_UNLOCK_NS)
        thread_detours |= DETOUR_COUNTERS;
    if (!counting->lease || !record || !read_own(counting->lease, readings, now))
        return;
    const uint64_t counted_ns = now - counting->started_ns;
    for (unsigned i = 0; i < wanted->event_count; i++) {
        if (readings[i].missed_ns != counting->readings[i].missed_ns)
            return;
        readings[i].value -= counting->readings[i].value;
        /* The kernel's two clocks are read a moment apart at each context switch. */
        if ((int64_t)readings[i].value < 0)
            readings[i].value = 0;
        if (wanted->events[i]->source == SOURCE_CLOCK && readings[i].value > counted_ns)
            readings[i].value = counted_ns;
    }
    record_add(record, FIGURE_COUNTED_NS, counted_ns);
    for (unsigned i = 0; i < wanted->event_count; i++)
        record_add(record, (enum figure)(FIGURE_COUNTER + i), readings[i].value);
    record_sample(record, HISTOGRAM_DELAY,
                  readings[segment.header->delay_counter % wanted->event_count].value);
}
