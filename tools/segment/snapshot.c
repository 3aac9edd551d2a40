#include "tools/segment/snapshot.h"

#include <errno.h>
#include <stdlib.h>

#include "profile/folder.h"
#include "tools/cli/memory.h"
#include "tools/proc/processes.h"
#include "tools/segment/blocking.h"
#include "tools/segment/build.h"
#include "tools/symbols/cache.h"

enum {
    /* A younger wait is not worth the look at its process's mappings. */
    EXEC_CHECK_NS = 10000000
};

struct census {
    struct snapshot *snapshot;
    struct thread_finder finder;
};

/* After `exec`, a process's first thread lives on under the same id, but without the segment. */
static bool has_left(const struct census *census, const struct segment_copy *copy,
                     const struct wait_copy *wait)
{
    return wait->pid == wait->thread && wait->age_ns >= EXEC_CHECK_NS &&
           !(copy->header.summary.flags & HEADER_ALIVE_BY_PID) &&
           !process_has_segment(wait->pid, &census->snapshot->status) && errno == ENODATA;
}

static bool is_alive(void *context, const struct segment_copy *copy, struct wait_copy *wait)
{
    const struct census *census = context;
    struct thread_identity identity;
    const bool found = thread_find(&census->finder, wait->thread, wait->age_ns, &identity);
    wait->pid = identity.pid;
    wait->thread = identity.thread;
    return found && !has_left(census, copy, wait);
}

struct snapshot *snapshot_take(int file, char error[ERROR_MAX])
{
    struct summary summary;
    struct thread_identity first;
    if (!segment_check(file, &summary, error))
        return NULL;
    struct snapshot *snapshot = allocate(1, sizeof *snapshot);
    struct census census = {.snapshot = snapshot};
    snapshot->pid = summary.pid;
    (void)fstat(file, &snapshot->status);
    if (segment_is_running(file, &summary))
        census.finder = thread_finder_open(summary.pid_namespace);
    if (census.finder.foreign && thread_find(&census.finder, summary.pid, 0, &first) && first.pid)
        snapshot->pid = first.pid;
    snapshot->copy = segment_read(file, (struct lookout){is_alive, &census}, error);
    thread_finder_close(&census.finder);
    if (snapshot->copy)
        return snapshot;
    free(snapshot);
    return NULL;
}

void snapshot_free(struct snapshot *snapshot)
{
    if (snapshot)
        interval_free(snapshot->copy);
    free(snapshot);
}

bool program_is_running(int file)
{
    struct summary summary;
    return segment_is_running(file, segment_read_summary(file, &summary) ? &summary : NULL);
}

static uint64_t less(uint64_t later, uint64_t earlier)
{
    return later > earlier ? later - earlier : 0;
}

/* A program that is killed leaves no time, so whoever waits for a window watches for its end. */
static uint64_t window_end(const struct segment_copy *start, const struct segment_copy *end)
{
    uint64_t exited_ns = end->header.summary.exited_ns;
    bool exited = !end->running && exited_ns > start->taken_ns && exited_ns < end->taken_ns;
    return exited ? exited_ns : end->taken_ns;
}

struct profile *profile_between(const struct snapshot *earlier, const struct snapshot *later,
                                unsigned flags)
{
    struct profile *profile = profile_new();
    struct snapshot window = *later;
    if (earlier) {
        window.life = later->copy;
        window.copy = must(interval_clone(later->copy));
        interval_subtract(window.copy, earlier->copy);
    }
    profile_describe(profile, later);
    cache_act_for(&later->status);
    profile_add_snapshot(profile, &window, flags);
    profile_add_blocking(profile, window.copy);
    if (earlier) {
        const struct segment_copy *start = earlier->copy;
        profile->window = true;
        profile->started_unix_ns += less(start->taken_ns, start->header.summary.started_ns);
        profile->duration_ns = less(window_end(start, later->copy), start->taken_ns);
        profile_describe_switches(profile, &start->header, &later->copy->header);
        /* The next window starts from the sum of those so far. */
        const struct segment_copy reading = *later->copy;
        interval_add(window.copy, start);
        *later->copy = *window.copy;
        *window.copy = reading;
        interval_free(window.copy);
    }
    profile_finish(profile);
    return profile;
}

struct profile *profile_of_segment(int file, unsigned flags, char error[ERROR_MAX])
{
    struct snapshot *snapshot = snapshot_take(file, error);
    struct profile *profile = snapshot ? profile_between(NULL, snapshot, flags) : NULL;
    snapshot_free(snapshot);
    return profile;
}
