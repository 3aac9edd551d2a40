/* Turns a snapshot's recent long waits into the profile's timeline. */
#include <stdlib.h>

#include "profile/folder.h"
#include "profile/stalls.h"
#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/proc/tasks.h"
#include "tools/segment/blocking.h"
#include "tools/segment/holds.h"
#include "tools/segment/steps.h"

/* A holder that has never waited has no slot, but the kernel knows its name while it lives. */
static const char *name_in_proc(struct pool *pool, const struct snapshot *snapshot, int32_t pid,
                                int32_t thread)
{
    struct task_stat stat;
    if (!snapshot->copy->running || snapshot->pid != snapshot->copy->header.summary.pid || !thread)
        return NULL;
    return pool_text(pool, task_read_stat(pid, thread, &stat) ? stat.name : "");
}

static void name_holder(struct profile *profile, const struct snapshot *snapshot, size_t first,
                        struct profile_stall *stall)
{
    const struct segment_copy *copy = snapshot->copy;
    for (const struct profile_stall *other = stall; other-- > profile->stalls + first;) {
        if (other->holder == stall->holder) {
            stall->holder_pid = other->holder_pid;
            stall->holder_name = other->holder_name;
            return;
        }
    }
    for (size_t i = 0; i < copy->thread_count; i++) {
        if (copy->threads[i].thread == stall->holder) {
            stall->holder_pid = copy->threads[i].pid;
            stall->holder_name = pool_text(profile->pool, copy->threads[i].name);
            return;
        }
    }
    /* A PostgreSQL backend is a process with one thread. */
    enum lock_kind kind = stall->wait.kind;
    bool process = kind == KIND_LWLOCK || kind == KIND_PG_LOCK || kind == KIND_S_LOCK;
    stall->holder_pid = process ? stall->holder : stall->wait.pid;
    stall->holder_name = name_in_proc(profile->pool, snapshot, stall->holder_pid, stall->holder);
}

static uint64_t unix_us(const struct summary *summary, uint64_t monotonic_ns)
{
    return (summary->started_unix_ns + (monotonic_ns - summary->started_ns)) / NS_PER_US;
}

static uint64_t own_clock_offset(void)
{
    static int64_t offset_ns = INT64_MIN;
    if (offset_ns == INT64_MIN)
        offset_ns = clock_offset_ns();
    return (uint64_t)offset_ns;
}

/* Without a long hold to go by, a stall keeps the last holder that was charged during it. */
static void find_holder(struct profile *profile, const struct profile_site *sites,
                        const struct segment_copy *copy, const struct timeline *timeline,
                        const struct stall_copy *source, struct profile_stall *stall)
{
    const struct stall_copy *hold = timeline_chief_hold(timeline, source);
    const struct tally *last =
        source->holder_record ? interval_tally(copy, source->holder_record) : NULL;
    stall->holder = hold ? hold->thread : source->holder;
    if (hold || last)
        stall->holder_frame = sites[hold ? hold->tally : (size_t)(last - copy->tallies)].frame;
    if (!hold)
        return;
    const uint64_t from_us = unix_us(&copy->header.summary, hold->started_ns);
    const uint64_t until_us = unix_us(&copy->header.summary, hold->started_ns + hold->ns);
    stall->held_from_us = from_us > stall->started_unix_us ? from_us : stall->started_unix_us;
    stall->held_until_us = until_us < stall_end_us(stall) ? until_us : stall_end_us(stall);
    stall->holder_pid = hold->pid;
    if (hold->detail != NO_DETAIL)
        stall->holder_name = detail_from(profile->pool, &copy->details[hold->detail]).thread_name;
}

static struct profile_stall *add_stall(struct profile *profile, const struct profile_site *site,
                                       const struct segment_copy *copy,
                                       const struct stall_copy *source)
{
    const struct summary *summary = &copy->header.summary;
    if (site->class == CLASS_IDLE || source->blamed_ns > 0 ||
        source->started_ns < summary->started_ns)
        return NULL;
    struct profile_stall *stall = profile_add_stall(profile);
    stall->wait = wait_at(profile->pool, site, source->lock);
    stall->wait.pid = source->pid ? source->pid : summary->pid;
    stall->wait.thread = source->thread;
    stall->wait.age_ns = source->ns;
    stall->started_unix_us = unix_us(summary, source->started_ns);
    stall->started_ns =
        source->started_ns - (uint64_t)copy->header.clock_offset_ns + own_clock_offset();
    if (source->detail != NO_DETAIL) {
        struct profile_detail detail = detail_from(profile->pool, &copy->details[source->detail]);
        stall->wait.thread_name = detail.thread_name;
        stall->query = detail.context[CONTEXT_QUERY];
        stall_describe_lock(profile->pool, stall, detail.context, source->lock);
    }
    if (source->oldest_kept && stall_end_us(stall) > profile->stalls_lost_until_us)
        profile->stalls_lost_until_us = stall_end_us(stall);
    return stall;
}

void profile_add_stalls(struct profile *profile, const struct profile_site *sites,
                        const struct snapshot *snapshot)
{
    const struct segment_copy *copy = snapshot->copy;
    size_t first = profile->stall_count;
    const struct timeline timeline = timeline_of(copy);
    for (size_t at = 0; at < copy->stall_count; at++) {
        const struct stall_copy *source = &copy->stalls[at];
        struct profile_stall *stall = add_stall(profile, &sites[source->tally], copy, source);
        if (stall)
            find_holder(profile, sites, copy, &timeline, source, stall);
    }
    for (size_t i = 0; i < copy->wait_count; i++) {
        const struct wait_copy *wait = &copy->waits[i];
        const struct stall_copy source = stall_of_wait(copy, wait);
        struct profile_stall *stall = source.ns >= STALL_NS_MIN
                                          ? add_stall(profile, &sites[wait->tally], copy, &source)
                                          : NULL;
        if (stall) {
            stall->unfinished = true;
            stall->holder = timeline_present_holder(&timeline, &source);
        }
    }
    free(timeline.items);
    for (size_t i = first; i < profile->stall_count; i++) {
        if (profile->stalls[i].holder && !profile->stalls[i].holder_name)
            name_holder(profile, snapshot, first, &profile->stalls[i]);
    }
}
