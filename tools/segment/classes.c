/*
 * Judges whether the waits at a site are contention or idleness, where runtimes.c does not know the
 * code. interpose/record/wakes.h describes the evidence.
 */
#include <stdlib.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/segment/build.h"
#include "tools/segment/runtimes.h"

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

static bool is_lock(const struct profile_site *site)
{
    const total_t *figures = site->figures;
    const total_t waited = figures[FIGURE_WAIT_NS];
    /*
     * Where holders are greedy, the first never waits and the last waiter has nobody to wake. Among
     * three threads, that leaves a third of the waiting to show that peers end it.
     */
    const bool starved = figures[FIGURE_QUEUED_NS] > 0 &&
                         reaches(figures[FIGURE_LOOKED_HELD_NS], waited, LOCK_PERCENT) &&
                         reaches(figures[FIGURE_PEER_WOKEN_NS], waited, DOUBT_PERCENT);
    return starved || reaches(figures[FIGURE_QUEUED_NS], waited, LOCK_PERCENT) ||
           (lock_parks_waiters(site->lock_name) &&
            reaches(figures[FIGURE_CIRCLED_NS], waited, LOCK_PERCENT));
}

/* `line` is the sum of all sites on the same line of code, whatever their locks and callers. */
static enum wait_class judge(const struct profile_site *site, const struct profile_site *line)
{
    const total_t *figures = site->figures;
    const total_t waited = figures[FIGURE_WAIT_NS];
    if (site->kind == KIND_OTHER || (site->unrecorded >> FIGURE_QUEUED_NS & 1))
        return kind_class(site->kind);
    /* No wait has ended here yet, so there is only what the line's other sites show. */
    if (site->waits == 0)
        return is_lock(line) ? CLASS_UNKNOWN : kind_class(site->kind);
    const bool has_signs =
        figures[FIGURE_QUEUED_NS] > 0 || reaches(figures[FIGURE_CIRCLED_NS], waited, DOUBT_PERCENT);
    if (is_lock(site) || (has_signs && is_lock(line)))
        return CLASS_CONTENTION;
    const bool in_doubt = reaches(figures[FIGURE_RELAYED_NS], waited, DOUBT_PERCENT) ||
                          reaches(figures[FIGURE_PEER_WOKEN_NS], waited, DOUBT_PERCENT) ||
                          reaches(figures[FIGURE_LOOKED_HELD_NS], waited, DOUBT_PERCENT);
    return in_doubt ? CLASS_UNKNOWN : CLASS_IDLE;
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

static int by_line(const void *left, const void *right)
{
    return sites_compare(*(const struct profile_site *const *)left,
                         *(const struct profile_site *const *)right, GROUP_BY_CALL_SITE);
}

void sites_classify(struct profile *profile, struct profile_site *sites, size_t count)
{
    struct profile_site **order = allocate(count, sizeof(struct profile_site *));
    size_t judged = 0;
    for (size_t i = 0; i < count; i++) {
        if (kind_has(sites[i].kind, ABILITY_IDLE))
            order[judged++] = &sites[i];
    }
    sort(order, judged, sizeof(struct profile_site *), by_line);
    for (size_t first = 0, end = 0; first < judged; first = end) {
        struct profile_site line = {.frame = order[first]->frame,
                                    .lock_name = order[first]->lock_name};
        for (; end < judged && by_line(&order[first], &order[end]) == 0; end++)
            site_add_figures(&line, order[end]);
        remark_on_herd(profile, &line);
        for (size_t i = first; i < end; i++) {
            if (order[i]->class == CLASS_UNKNOWN)
                order[i]->class = judge(order[i], &line);
        }
    }
    doubt_locks_held_idly(order, judged);
    free(order);
}
