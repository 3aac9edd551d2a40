#include "interpose/record/counters/lease.h"

#include <sys/mman.h>

#include "backends/arch/arch.h"
#include "interpose/platform/apart.h"
#include "interpose/platform/glibc.h"
#include "interpose/platform/sandbox.h"
#include "profile/writer.h"

enum {
    LEASES_MAX = 16
};

/* In `owner`, beside the thread's id: the lease is being read or changed. */
#define LEASE_BUSY UINT32_C(0x80000000)
#define LEASE_IDLE_NS SECOND

struct lease {
    alignas(CACHE_LINE) _Atomic uint32_t owner;
    _Atomic uint64_t used_ns;
    struct counter counters[COUNTERS_MAX];
};

static const struct event_choice *wanted;
/* Wiped by every kind of fork, as the counters' own pages are. NULL when counters are off. */
static struct lease *leases;
static _Atomic bool refused; /* relaxed: it only ever turns true */
static _Atomic uint64_t opening_since_ns;

static PER_THREAD struct lease *own_lease;

static void note_all(enum note_state state, const char *reason)
{
    for (unsigned i = 0; i < wanted->event_count; i++) {
        if (!counter_is_on(i))
            note_counter(i, wanted->events[i]->name, state, reason);
    }
}

static enum note_state state_when_unavailable(void)
{
    return wanted->events_named ? NOTE_FAILED : NOTE_NOT_DUE;
}

static void leases_confine(void)
{
    if (wanted)
        note_all(state_when_unavailable(),
                 sandbox_was_probed() ? "a seccomp filter forbids perf_event_open; Docker allows "
                                        "it with --cap-add PERFMON"
                                      : "a seccomp filter may be in force, and perf_event_open "
                                        "could end the program; see SPINSHIM_SECCOMP");
}

/*
 * The first lease decides which counters the profile has, and later ones must have the same, or
 * the totals would cover different waits.
 */
static bool open_counters(struct lease *lease, long thread)
{
    const bool first = !counter_is_on(0);
    for (unsigned i = 0; i < wanted->event_count; i++) {
        const struct event *event = wanted->events[i];
        if (!first && i > 0 && !counter_is_on(i))
            continue;
        const char *reason = counter_open(&lease->counters[i], event, segment.page_size, thread);
        if (reason && first && i == 0) {
            note_all(state_when_unavailable(), reason);
            RELAXED_STORE(&refused, true);
        }
        if (reason && (!first || i == 0))
            return false;
        if (first && i > 0)
            note_counter(i, event->name, reason ? state_when_unavailable() : NOTE_ON, reason);
        if (!reason && event == &event_catalogue[EVENT_CYCLES])
            segment.header->delay_counter = i;
    }
    if (first)
        note_counter(0, wanted->events[0]->name, NOTE_ON, NULL);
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

static void let_go(struct lease *lease, uint32_t owner, uint64_t now)
{
    RELAXED_STORE(&lease->used_ns, now);
    atomic_store_explicit(&lease->owner, owner, memory_order_release);
}

bool leases_are_possible(void)
{
    return leases && !RELAXED_LOAD(&refused) && system_allows(SYS_perf_event_open);
}

static struct lease *seize_any(uint64_t now)
{
    for (struct lease *lease = leases; lease < leases + LEASES_MAX; lease++) {
        const uint32_t owner = RELAXED_LOAD(&lease->owner);
        if ((owner == 0 || RELAXED_LOAD(&lease->used_ns) + LEASE_IDLE_NS <= now) &&
            seize(lease, owner))
            return lease;
    }
    return NULL;
}

static void reopen(void *lease, long thread)
{
    close_counters(lease);
    if (open_counters(lease, thread))
        OWN(own_lease) = lease;
    else
        close_counters(lease);
}

/*
 * Opening counters changes the address space, which holds up every page fault of the program. So
 * a thread that finds another at it goes without, or a crowd would wait for minutes.
 */
static const char *take_alone(uint64_t now)
{
    /* Relaxed: the leases have their own ordering, and this only spaces the attempts. */
    uint64_t since = RELAXED_LOAD(&opening_since_ns);
    if (since + LEASE_IDLE_NS > now ||
        !atomic_compare_exchange_strong_explicit(&opening_since_ns, &since, now,
                                                 memory_order_relaxed, memory_order_relaxed))
        return NULL;
    struct lease *lease = seize_any(now);
    const bool ran = !lease || apart_run(reopen, lease);
    if (lease)
        let_go(lease, OWN(own_lease) ? thread_id() : 0, now);
    RELAXED_STORE(&opening_since_ns, 0);
    return ran ? NULL : APART_NEEDS;
}

bool lease_take(uint64_t now)
{
    if (!leases_are_possible() || !sandbox_enter())
        return false;
    const char *obstacle =
        wanted->events_named || apart_is_alone()
            ? take_alone(now)
            : "a program with threads gets counters only if SPINSHIM_PERF names them";
    if (obstacle && !counter_is_on(0))
        note_all(state_when_unavailable(), obstacle);
    sandbox_leave();
    return OWN(own_lease);
}

/* Under a filter even munmap may be forbidden, so the counters stay open, unread. */
void lease_return(void)
{
    struct lease *lease = OWN(own_lease);
    OWN(own_lease) = NULL;
    if (!lease || !sandbox_enter())
        return;
    if (seize(lease, thread_id())) {
        close_counters(lease);
        let_go(lease, 0, 0);
    }
    sandbox_leave();
}

bool lease_is_held(void)
{
    if (OWN(own_lease) && (RELAXED_LOAD(&OWN(own_lease)->owner) & ~LEASE_BUSY) != thread_id())
        OWN(own_lease) = NULL;
    return OWN(own_lease);
}

uint64_t lease_switches(void)
{
    struct lease *lease = OWN(own_lease);
    if (!lease || !seize(lease, thread_id()))
        return 0;
    uint64_t switches = counter_switches(&lease->counters[0]);
    let_go(lease, thread_id(), RELAXED_LOAD(&lease->used_ns));
    return switches;
}

/* The lease is busy only while it is read, since a wait may never return. */
bool lease_read(struct counter_reading *readings, uint64_t now)
{
    struct lease *lease = OWN(own_lease);
    bool valid = true;
    if (!lease || !seize(lease, thread_id()))
        return false;
    for (unsigned i = 0; valid && i < wanted->event_count; i++) {
        readings[i] = (struct counter_reading){0};
        valid = !lease->counters[i].page ||
                counter_read(&lease->counters[i], now, arch_read_counter, &readings[i]);
    }
    let_go(lease, thread_id(), now);
    return valid;
}

bool leases_start(const struct event_choice *choice)
{
    const size_t size = LEASES_MAX * sizeof *leases;
    if (choice->event_count == 0) {
        note_counter(0, event_catalogue[0].name, NOTE_NOT_DUE, "SPINSHIM_PERF is off");
        return false;
    }
    wanted = choice;
    sandbox_on_losing_counters(leases_confine);
    if (!system_allows(SYS_perf_event_open) || !system_allows(SYS_madvise)) {
        leases_confine();
        return false;
    }
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || madvise(memory, size, MADV_WIPEONFORK) != 0) {
        note_all(state_when_unavailable(), "the kernel has no MADV_WIPEONFORK");
        return false;
    }
    leases = memory;
    for (unsigned i = 0; i < wanted->event_count; i++)
        note_counter_untried(i, wanted->events[i]->name);
    return true;
}
