/*
 * Judges whether the waits at a site are contention or idleness, where runtimes.c does not know the
 * code. interpose/record/wakes.h describes the evidence.
 */
#include <stdlib.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/segment/runtimes.h"
#include "tools/segment/steps.h"

enum {
    /* Of the waiting. A lock scores less than all, since each thread begins as an outsider. */
    LOCK_PERCENT = 50,
    /* Less than this is a pool whose workers now and then hand each other a job. */
    DOUBT_PERCENT = 25,
    /* So few waits may all have been at the head of a queue, which an outsider wakes. */
    WAITS_FEW = 3,
    WAITS_MANY = 50,
    YIELDS_FEW = 16,
    /* Two futile wakes in three mean that a broadcast woke at least three threads for one job. */
    HERD_PERCENT = 66,
    HERD_WAKES_MIN = 50
};

static bool reaches(total_t part, total_t whole, unsigned percent)
{
    return part > 0 && part >= share_of(whole, percent, 100);
}

/* What a site, or all the sites on one line of code, have shown since the program began. */
struct evidence {
    uint64_t waits;
    total_t figures[FIGURE_COUNT];
    total_t unfinished_ns;
    total_t known_ns; /* the waiting that the frames alone show to be contention */
};

static void add_evidence(struct evidence *sum, const struct profile_site *site,
                         const struct tally *life, total_t unfinished_ns)
{
    sum->waits += life->waits;
    for (unsigned i = 0; i < FIGURE_COUNT; i++)
        sum->figures[i] += life->figures[i];
    sum->unfinished_ns += unfinished_ns;
    sum->known_ns += site->class == CLASS_CONTENTION ? life->figures[FIGURE_WAIT_NS] : 0;
}

static bool shows(const struct evidence *evidence, enum figure sign, unsigned percent)
{
    return reaches(evidence->figures[sign], evidence->figures[FIGURE_WAIT_NS], percent);
}

static bool is_lock(const struct evidence *evidence, const char *lock_name)
{
    /*
     * Where holders are greedy, the first never waits and the last waiter has nobody to wake. Among
     * three threads, that leaves a third of the waiting to show that peers end it.
     */
    const bool starved = evidence->figures[FIGURE_QUEUED_NS] > 0 &&
                         shows(evidence, FIGURE_LOOKED_HELD_NS, LOCK_PERCENT) &&
                         shows(evidence, FIGURE_PEER_WOKEN_NS, DOUBT_PERCENT);
    /* A wait shows nothing until it ends, so a hang must not dilute what many waits have shown. */
    const total_t waited = evidence->figures[FIGURE_WAIT_NS];
    const bool proven = evidence->waits >= WAITS_MANY && evidence->unfinished_ns < waited;
    return starved ||
           reaches(evidence->figures[FIGURE_QUEUED_NS],
                   proven ? waited - evidence->unfinished_ns : waited, LOCK_PERCENT) ||
           reaches(evidence->known_ns, evidence->figures[FIGURE_WAIT_NS], LOCK_PERCENT) ||
           (lock_parks_waiters(lock_name) && shows(evidence, FIGURE_CIRCLED_NS, LOCK_PERCENT));
}

static bool is_in_doubt(const struct evidence *evidence)
{
    return shows(evidence, FIGURE_RELAYED_NS, DOUBT_PERCENT) ||
           shows(evidence, FIGURE_PEER_WOKEN_NS, DOUBT_PERCENT) ||
           shows(evidence, FIGURE_LOOKED_HELD_NS, DOUBT_PERCENT);
}

/* `line` is the sum of all sites on the same line of code, whatever their locks and callers. */
static enum wait_class judge(const struct profile_site *site, const struct evidence *own,
                             const struct evidence *line)
{
    /* Nobody wakes a thread that yields, so all that can be told is a yield out of courtesy. */
    if (site->kind == KIND_YIELD)
        return own->figures[FIGURE_UNFINISHED] == 0 && line->figures[FIGURE_SPINS] <= YIELDS_FEW
                   ? CLASS_IDLE
                   : CLASS_UNKNOWN;
    if (site->kind == KIND_OTHER || (site->unrecorded >> FIGURE_QUEUED_NS & 1))
        return kind_class(site->kind);
    const bool line_is_lock = is_lock(line, site->lock_name);
    const bool has_signs = own->figures[FIGURE_QUEUED_NS] > 0 ||
                           shows(own, FIGURE_CIRCLED_NS, DOUBT_PERCENT) ||
                           (line->known_ns > 0 && is_in_doubt(own));
    if (is_lock(own, site->lock_name) || (has_signs && line_is_lock))
        return CLASS_CONTENTION;
    const bool follows_line = own->waits <= WAITS_FEW && own->figures[FIGURE_TIMEOUTS] == 0;
    if (is_in_doubt(own) || (follows_line && (line_is_lock || is_in_doubt(line))))
        return CLASS_UNKNOWN;
    return own->waits == 0 ? kind_class(site->kind) : CLASS_IDLE;
}

static void remark_on_herd(struct profile *profile, const struct profile_site *site)
{
    const total_t *figures = site->figures;
    const total_t wakes = figures[FIGURE_BROADCAST_WAKES];
    if (wakes >= HERD_WAKES_MIN && reaches(figures[FIGURE_FUTILE_WAKES], wakes, HERD_PERCENT))
        profile_warn(profile, "thundering_herd",
                     "broadcasts wake many threads for one job at %s (%s): most go straight back "
                     "to sleep, so waking one thread for each job would do",
                     site->frame.label, frame_location(&site->frame).text);
}

static int by_frame(const void *left, const void *right)
{
    return frames_compare(&(*(const struct profile_site *const *)left)->frame,
                          &(*(const struct profile_site *const *)right)->frame, true);
}

/* Where a worker idles with a lock held, the others on its line may be idle or busy. */
static void doubt_locks_held_idly(struct profile_site **sites, size_t count)
{
    sort(sites, count, sizeof(struct profile_site *), by_frame);
    for (size_t first = 0, end = 0; first < count; first = end) {
        bool held_idly = false;
        for (; end < count && by_frame(&sites[first], &sites[end]) == 0; end++)
            held_idly |= site_idles_with_lock(sites[end]);
        for (size_t i = first; held_idly && i < end; i++) {
            if (sites[i]->class == CLASS_CONTENTION)
                sites[i]->class = CLASS_UNKNOWN;
        }
    }
}

/* The sites at one nameless address have labels and lock names that come from their callers. */
static int by_line(const void *left, const void *right)
{
    const struct profile_site *a = *(const struct profile_site *const *)left;
    const struct profile_site *b = *(const struct profile_site *const *)right;
    const int order = FIRST_DIFFERENCE(order_numbers(a->kind, b->kind),
                                       order_texts(a->frame.function, b->frame.function));
    if (order != 0)
        return order;
    if (a->frame.function)
        return sites_compare(a, b, GROUP_BY_CALL_SITE);
    return FIRST_DIFFERENCE(order_texts(a->frame.module, b->frame.module),
                            order_numbers(a->frame.address, b->frame.address));
}

void sites_classify(struct profile *profile, struct profile_site *sites,
                    const struct snapshot *snapshot)
{
    const size_t count = snapshot->copy->tally_count;
    const struct segment_copy *life = snapshot->life ? snapshot->life : snapshot->copy;
    total_t *unfinished_ns = allocate(count, sizeof *unfinished_ns);
    for (size_t i = 0; i < life->wait_count; i++)
        unfinished_ns[life->waits[i].tally] +=
            life->waits[i].age_ns == UNSEEN ? 0 : life->waits[i].age_ns;
    struct profile_site **order = allocate(count, sizeof(struct profile_site *));
    size_t judged = 0;
    for (size_t i = 0; i < count; i++) {
        if (kind_has(sites[i].kind, ABILITY_IDLE))
            order[judged++] = &sites[i];
    }
    sort(order, judged, sizeof(struct profile_site *), by_line);
    for (size_t first = 0, end = 0; first < judged; first = end) {
        struct profile_site lately = {.frame = order[first]->frame};
        struct evidence line = {0};
        for (; end < judged && by_line(&order[first], &order[end]) == 0; end++) {
            site_add_figures(&lately, order[end]);
            const size_t at = (size_t)(order[end] - sites);
            add_evidence(&line, order[end], &life->tallies[at], unfinished_ns[at]);
        }
        remark_on_herd(profile, &lately);
        for (size_t i = first; i < end; i++) {
            struct evidence own = {0};
            const size_t at = (size_t)(order[i] - sites);
            add_evidence(&own, order[i], &life->tallies[at], unfinished_ns[at]);
            if (order[i]->class == CLASS_UNKNOWN)
                order[i]->class = judge(order[i], &own, &line);
        }
    }
    doubt_locks_held_idly(order, judged);
    free(order);
    free(unfinished_ns);
}
