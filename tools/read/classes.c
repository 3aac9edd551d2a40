/*
 * Judges whether the waits at a site are contention or idleness, where runtimes.c does not know the
 * code. interpose/record/wakes.h describes the evidence.
 */
#include <stdlib.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/read/assembly.h"

enum {
    /* Of the waiting. A lock scores less than all, since each thread begins as an outsider. */
    LOCK_PERCENT = 50,
    /* Less than this is a pool whose workers now and then hand each other a job. */
    DOUBT_PERCENT = 25,
    /* Two futile wakes in three mean that a broadcast woke at least three threads for one job. */
    HERD_PERCENT = 66,
    HERD_WAKES_MIN = 50
};

static bool reaches(total_t part, total_t whole, unsigned percent)
{
    return part > 0 && part >= share_of(whole, percent, 100);
}

static enum wait_class judge(const struct profile_site *sum)
{
    const total_t *figures = sum->figures;
    const total_t waited = figures[FIGURE_WAIT_NS];
    if (sum->kind == KIND_OTHER || (sum->unrecorded >> FIGURE_QUEUED_NS & 1) || sum->waits == 0)
        return kind_class(sum->kind);
    if (reaches(figures[FIGURE_QUEUED_NS], waited, LOCK_PERCENT))
        return CLASS_CONTENTION;
    /* A waiter that a greedy holder starves has not had its turn to wake anybody. */
    if (figures[FIGURE_QUEUED_NS] > 0 &&
        reaches(figures[FIGURE_LOOKED_HELD_NS], waited, LOCK_PERCENT) &&
        reaches(figures[FIGURE_PEER_WOKEN_NS], waited, LOCK_PERCENT))
        return CLASS_CONTENTION;
    const bool in_doubt = reaches(figures[FIGURE_RELAYED_NS], waited, DOUBT_PERCENT) ||
                          reaches(figures[FIGURE_PEER_WOKEN_NS], waited, DOUBT_PERCENT) ||
                          reaches(figures[FIGURE_LOOKED_HELD_NS], waited, DOUBT_PERCENT);
    return in_doubt ? CLASS_UNKNOWN : CLASS_IDLE;
}

static void remark_on_herd(struct profile *profile, const struct profile_site *site,
                           const total_t *figures)
{
    const total_t wakes = figures[FIGURE_BROADCAST_WAKES];
    if (wakes >= HERD_WAKES_MIN && reaches(figures[FIGURE_FUTILE_WAKES], wakes, HERD_PERCENT))
        profile_warn(profile, "thundering_herd",
                     "broadcasts wake many threads for one job at %s (%s): most go straight back "
                     "to sleep, so waking one thread for each job would do",
                     site->frame.label, frame_location(&site->frame).text);
}

/* Threads reach one wait by different paths, and each path has a site. Their evidence is pooled. */
static int by_wait(const void *left, const void *right)
{
    const struct profile_site *a = *(const struct profile_site *const *)left;
    const struct profile_site *b = *(const struct profile_site *const *)right;
    return FIRST_DIFFERENCE(order_numbers(a->class, b->class), sites_compare(a, b, GROUP_BY_LOCK));
}

void sites_classify(struct profile *profile, struct profile_site *sites, size_t count)
{
    struct profile_site **order = allocate(count, sizeof(struct profile_site *));
    size_t judged = 0;
    for (size_t i = 0; i < count; i++) {
        if (kind_has(sites[i].kind, ABILITY_IDLE))
            order[judged++] = &sites[i];
    }
    sort(order, judged, sizeof(struct profile_site *), by_wait);
    for (size_t first = 0, end = 0; first < judged; first = end) {
        struct profile_site sum = {.kind = order[first]->kind};
        for (; end < judged && by_wait(&order[first], &order[end]) == 0; end++)
            site_add_figures(&sum, order[end]);
        sum.unrecorded = order[first]->unrecorded;
        remark_on_herd(profile, order[first], sum.figures);
        for (size_t i = first; i < end; i++) {
            if (order[i]->class == CLASS_UNKNOWN)
                order[i]->class = judge(&sum);
        }
    }
    free(order);
}
