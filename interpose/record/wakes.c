#include "interpose/record/wakes.h"

#include "interpose/platform/glibc.h"
#include "interpose/platform/per_thread.h"

enum {
    /* Words that share an entry blur each other's evidence, so there are many more than threads. */
    WORD_BITS = 12,
    MEMORY_SLOTS = 16,
    /* So many callers reach from a runtime's sleeping function to the lock or queue that uses it.
     */
    PLACE_CALLERS = 2,
    /* A thread that is back asleep this soon found nothing to do: it only looked at a condition. */
    AT_ONCE_NS = 20000,
    /* One that is late after so many such returns has probably only lost its CPU on the way. */
    RETURNS_PER_EXCUSE = 24,
    /* A thread that has not slept for this long has left the circle. It is a few time slices. */
    IN_CIRCLE_NS = 50000000,
    PLACES = 256
};

/* Relaxed, like all here: these are hints, and a lost update only weakens the evidence. */
static struct word {
    _Atomic uint16_t place;   /* where its latest sleeper waits */
    _Atomic uint16_t sleeper; /* these two are the low bits of threads' ids */
    _Atomic uint16_t waker;
    _Atomic uint16_t outsiders;  /* how often a thread that does not wait on it has woken it */
    _Atomic uint16_t broadcasts; /* how many of those wakes were for everybody */
    _Atomic bool watched;        /* somebody has gone to sleep since the last of them */
    _Atomic bool woken_by_peer;  /* its latest waker waits at `place` too */
} words[1 << WORD_BITS];

/* How often a wake has broken the circle of a place's waiters. */
static _Atomic uint16_t breaks[PLACES];

/* A thread's sleeps on one word, each begun at once after the last: one wait, to the program. */
struct run {
    const volatile void *word;
    ref_t record;
    uint64_t ns;
    uint64_t ended_ns;
    uint16_t returns;   /* those made at once, less what has excused the late ones */
    uint16_t outsiders; /* the word's count when it began */
    bool undisturbed;   /* no outsider has woken the word since, or it looked held throughout */
    bool looks_held;
    bool after_broadcast;
};

/* One for each kind, since taking one lock may involve a sleep of another kind, as in CPython. */
static PER_THREAD struct run runs[3];

/* Hashes of the words that the thread has lately waited on, and of the places where. */
static PER_THREAD uint16_t own_words[MEMORY_SLOTS];
static PER_THREAD uint16_t own_places[MEMORY_SLOTS];

/* Hashes of those words that it then woke in its turn. */
static PER_THREAD uint16_t relayed_words[MEMORY_SLOTS];

/* The latest wake that the thread got. It is forgotten if a wait at that place then times out. */
static PER_THREAD uint64_t woken_ns;
static PER_THREAD uint16_t woken_by;
static PER_THREAD uint16_t woken_at;

/* The semaphore that the thread last posted as an outsider. */
static PER_THREAD const volatile void *woke_as_outsider;

static uint16_t hash_of(uintptr_t value)
{
    const uint16_t hash = (uint16_t)(value * UINT64_C(0x9e3779b97f4a7c15) >> 48);
    return hash ? hash : 1;
}

static struct word *word_at(const volatile void *address)
{
    return &words[(uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - WORD_BITS)];
}

static struct run *run_of(enum lock_kind kind)
{
    _Static_assert(KIND_COND == KIND_SEM + 1 && KIND_FUTEX == KIND_SEM + 2, "they index the runs");
    return &OWN(runs)[kind - KIND_SEM];
}

static bool remembers(const uint16_t memory[MEMORY_SLOTS], uint16_t hash)
{
    return memory[hash % MEMORY_SLOTS] == hash;
}

void wakes_note_taker(const volatile void *word)
{
    const uint16_t hash = hash_of((uintptr_t)word);
    if (per_thread_ready())
        OWN(own_words)[hash % MEMORY_SLOTS] = hash;
}

bool wakes_is_fellow(const volatile void *word)
{
    return remembers(OWN(own_words), hash_of((uintptr_t)word));
}

bool wakes_has_relayed(const volatile void *word)
{
    return remembers(OWN(relayed_words), hash_of((uintptr_t)word));
}

static void count(_Atomic uint16_t *counter, int change)
{
    RELAXED_STORE(counter, (uint16_t)(RELAXED_LOAD(counter) + change));
}

void wakes_note_attempt(const volatile void *word)
{
    if (word != OWN(woke_as_outsider))
        return;
    OWN(woke_as_outsider) = NULL;
    count(&word_at(word)->outsiders, -1);
    wakes_note_taker(word);
}

static uint16_t place_hash(const struct site *site)
{
    place_t sum = site->caller;
    for (unsigned i = 0; i < PLACE_CALLERS; i++)
        sum = sum * 31 + site->callers[i];
    return hash_of(sum);
}

/*
 * Whether a sleep that begins now belongs to the run. A worker that comes back late from a job must
 * not be excused, so only returns to a word that looks held count.
 */
static bool goes_on(struct run *run, uint64_t now)
{
    /* An outsider's broadcast that left it nothing to do is how a pool is woken. */
    run->looks_held &= !run->after_broadcast;
    if (now - run->ended_ns <= AT_ONCE_NS) {
        if (run->looks_held && run->returns < UINT16_MAX)
            run->returns++;
        return true;
    }
    if (run->returns < RETURNS_PER_EXCUSE)
        return false;
    run->returns = (uint16_t)(run->returns - RETURNS_PER_EXCUSE);
    return true;
}

void sleep_begin(struct sleep *sleep, const struct origin *origin, bool looks_held)
{
    struct wait *wait = &sleep->wait;
    wait_begin(wait, origin);
    sleep->ended_ns = 0;
    sleep->is_followed = wait->thread != 0 && wait->record &&
                         kind_has(origin->kind, ABILITY_IDLE) && per_thread_ready();
    if (!sleep->is_followed)
        return;
    struct word *word = word_at(origin->lock);
    const uint16_t place = place_hash(&wait->record->site);
    OWN(own_places)[place % MEMORY_SLOTS] = place;
    RELAXED_STORE(&word->place, place);
    RELAXED_STORE(&word->sleeper, (uint16_t)thread_id());
    RELAXED_STORE(&word->watched, true);
    sleep->place = place;
    sleep->breaks = RELAXED_LOAD(&breaks[place % PLACES]);
    sleep->broadcasts = RELAXED_LOAD(&word->broadcasts);
    sleep->looks_held = looks_held;
    struct run *run = run_of(origin->kind);
    if (run->word != origin->lock || run->record != wait->record_ref ||
        !goes_on(run, wait->started_ns - wait->own_work_ns))
        *run = (struct run){.word = origin->lock,
                            .record = wait->record_ref,
                            .outsiders = RELAXED_LOAD(&word->outsiders),
                            .looks_held = true};
    record_add(wait->record, FIGURE_FUTILE_WAKES, run->after_broadcast);
}

void sleep_stop(struct sleep *sleep, uint64_t sleeps, enum sleep_ending ending)
{
    if (sleep->wait.thread == 0 || sleep->ended_ns != 0)
        return;
    sleep->wait.cut_short = ending == SLEEP_CUT_SHORT;
    sleep->ended_ns = wait_end(&sleep->wait, UNSEEN, sleeps, ending == SLEEP_TIMED_OUT);
}

void sleep_end(struct sleep *sleep, uint64_t sleeps, enum sleep_ending ending)
{
    struct wait *wait = &sleep->wait;
    if (wait->thread == 0)
        return;
    const bool was_stopped = sleep->ended_ns != 0;
    sleep_stop(sleep, sleeps, ending);
    if (!sleep->is_followed || !record_at(wait->record_ref))
        return;
    const uint64_t now = was_stopped ? system_now() : sleep->ended_ns;
    const uint64_t ns = sleep->ended_ns - wait->started_ns;
    const struct word *word = word_at(wait->lock);
    const bool woken = ending == SLEEP_WOKEN;
    const bool by_broadcast = woken && RELAXED_LOAD(&word->broadcasts) != sleep->broadcasts;
    record_add(wait->record, FIGURE_BROADCAST_WAKES, by_broadcast);
    if (woken && RELAXED_LOAD(&word->woken_by_peer)) {
        record_add(wait->record, FIGURE_PEER_WOKEN_NS, ns);
        if (RELAXED_LOAD(&breaks[sleep->place % PLACES]) == sleep->breaks)
            record_add(wait->record, FIGURE_CIRCLED_NS, ns);
    }
    if (woken || sleep->place == OWN(woken_at)) {
        OWN(woken_ns) = woken ? now : 0;
        OWN(woken_by) = RELAXED_LOAD(&word->waker);
        OWN(woken_at) = sleep->place;
    }
    if (woken && sleep->looks_held)
        record_add(wait->record, FIGURE_LOOKED_HELD_NS, ns);

    /* A thread that a timer sends to work brings that work from outside. */
    if (ending == SLEEP_TIMED_OUT)
        OWN(own_words)[hash_of((uintptr_t)wait->lock) % MEMORY_SLOTS] = 0;
    else
        wakes_note_taker(wait->lock);
    struct run *run = run_of(wait->kind);
    if (run->word != wait->lock)
        return;
    run->ns += ns;
    run->ended_ns = now;
    run->after_broadcast = by_broadcast;
    run->looks_held &= sleep->looks_held;
    run->undisturbed = ending != SLEEP_TIMED_OUT &&
                       (run->looks_held || RELAXED_LOAD(&word->outsiders) == run->outsiders);
}

static void end_run(struct run *run)
{
    struct record *record = record_at(run->record);
    const uint16_t hash = hash_of((uintptr_t)run->word);
    OWN(relayed_words)[hash % MEMORY_SLOTS] = run->undisturbed ? hash : 0;
    run->word = NULL;
    if (!record) /* it was evicted, or a signal handler has come in the middle of the start */
        return;
    record_add(record, FIGURE_RELAYED_NS, run->ns);
    if (run->undisturbed) {
        record_add(record, FIGURE_QUEUED_NS, run->ns);
        /* Pruning keeps the profiles that show contention for longer. */
        if (!RELAXED_LOAD(&segment.header->summary.contended))
            RELAXED_STORE(&segment.header->summary.contended, 1);
    }
}

static SLOW_PATH void note_wake(struct run *run, const volatile void *address, bool wakes_all)
{
    if (run->word == address && address)
        end_run(run);
    struct word *word = word_at(address);
    if (!RELAXED_LOAD(&word->watched) || (modes() & MODE_OFF))
        return;
    const bool is_fellow = wakes_is_fellow(address);
    const uint16_t place = RELAXED_LOAD(&word->place);
    const bool is_peer = is_fellow || remembers(OWN(own_places), place);
    if (RELAXED_LOAD(&word->woken_by_peer) != is_peer)
        RELAXED_STORE(&word->woken_by_peer, is_peer);
    if (is_fellow)
        return;
    RELAXED_STORE(&word->waker, (uint16_t)thread_id());
    if (place != OWN(woken_at) || RELAXED_LOAD(&word->sleeper) == OWN(woken_by) ||
        system_now() - OWN(woken_ns) > IN_CIRCLE_NS)
        count(&breaks[place % PLACES], 1);
    count(&word->outsiders, 1);
    if (run == run_of(KIND_SEM) && per_thread_ready())
        OWN(woke_as_outsider) = address;
    if (wakes_all)
        count(&word->broadcasts, 1);
    RELAXED_STORE(&word->watched, false);
}

void wakes_note(enum lock_kind kind, const volatile void *word, bool wakes_all)
{
    struct run *run = run_of(kind);
    if (run->word == word || RELAXED_LOAD(&word_at(word)->watched))
        note_wake(run, word, wakes_all);
}
