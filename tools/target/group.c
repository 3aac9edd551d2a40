#include "tools/target/group.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/segment/blocking.h"
#include "tools/segment/build.h"
#include "tools/symbols/cache.h"
#include "tools/target/listing.h"

enum {
    /* Finished members that stay for `list` and `report`: fewer than pruning leaves of others. */
    LEAVE_CONTENDED = KEEP_FINISHED / 2,
    LEAVE_OTHERS = 2 * KEEP_UNEVENTFUL,
    /* Merging sorts every site, so it waits until they have doubled, and are at least this many. */
    MERGE_SITES_MIN = 1024
};

struct group {
    const char *name;
    unsigned flags;
    struct profile *sum;
    total_t longest_ns; /* the waiting of the member that names the sum */
    size_t merged_sites;
    size_t removed; /* since the last listing */
    bool overflowed;
    struct timespec folder_changed;
};

struct group *group_begin(const char *name, unsigned flags)
{
    struct group *group = allocate(1, sizeof *group);
    *group = (struct group){.name = name, .flags = flags, .sum = profile_new()};
    return group;
}

static total_t contended_ns(const struct segment_copy *copy)
{
    total_t total = 0;
    for (size_t i = 0; i < copy->tally_count; i++) {
        const struct tally *tally = &copy->tallies[i];
        if (kind_class(tally->site.kind) == CLASS_CONTENTION)
            total += tally->figures[FIGURE_WAIT_NS];
    }
    return total;
}

static void merge(struct group *group)
{
    free(group->sum->holders); /* those of the last merge */
    group->sum->holders = NULL;
    profile_finish(group->sum);
    group->merged_sites = group->sum->site_count;
}

static void add_member(struct group *group, const struct snapshot *snapshot)
{
    struct profile *sum = group->sum;
    total_t waited_ns = contended_ns(snapshot->copy);
    bool older = snapshot->copy->header.summary.started_unix_ns <= sum->started_unix_ns;
    /* Among equals the oldest wins, which is the command itself. */
    if (sum->merged == 0 || waited_ns > group->longest_ns ||
        (waited_ns == group->longest_ns && older)) {
        group->longest_ns = waited_ns;
        profile_describe(sum, snapshot);
    }
    cache_act_for(&snapshot->status);
    profile_add_snapshot(sum, snapshot, group->flags);
    profile_add_blocking(sum, snapshot->copy);
    if (sum->site_count > 2 * group->merged_sites + MERGE_SITES_MIN)
        merge(group);
}

static bool is_member(const struct listed_segment *segment, const char *name)
{
    return segment->readable && strcmp(segment->summary.group, name) == 0;
}

/*
 * Empty if the folder cannot be read. Pruning takes awaited profiles only beyond KEEP_FOR_GROUPS,
 * so none is lost if those here and those removed since the last listing are fewer.
 */
static void list_folder(struct group *group, struct listing *listing)
{
    char ignored[ERROR_MAX];
    size_t awaited = group->removed;
    (void)listing_read(listing, ignored);
    for (size_t i = 0; i < listing->count; i++) {
        const struct listed_segment *segment = &listing->segments[i];
        awaited += !segment->running && segment_is_awaited(&segment->summary);
    }
    group->overflowed |= awaited >= KEEP_FOR_GROUPS;
    group->removed = 0;
}

static void collect(struct group *group)
{
    struct listing listing;
    size_t contended = 0;
    size_t others = 0;
    list_folder(group, &listing);
    for (size_t i = 0; i < listing.count; i++) {
        const struct listed_segment *segment = &listing.segments[i];
        if (!is_member(segment, group->name) || segment->running ||
            (segment->summary.contended ? ++contended <= LEAVE_CONTENDED
                                        : ++others <= LEAVE_OTHERS))
            continue;
        struct snapshot *snapshot = listed_snapshot(segment);
        /* One that cannot be removed is added at the end, and must not count twice. */
        if (snapshot && unlink(segment->path) == 0) {
            group->removed++;
            add_member(group, snapshot);
        }
        snapshot_free(snapshot);
    }
    listing_free(&listing);
}

void group_collect(struct group *group)
{
    struct stat status;
    if (stat(folder_home(segment_folder()).path, &status) != 0 ||
        (status.st_mtim.tv_sec == group->folder_changed.tv_sec &&
         status.st_mtim.tv_nsec == group->folder_changed.tv_nsec))
        return;
    group->folder_changed = status.st_mtim;
    collect(group);
}

static void add_remaining(struct group *group)
{
    struct listing listing;
    list_folder(group, &listing);
    for (size_t i = 0; i < listing.count; i++) {
        const struct listed_segment *segment = &listing.segments[i];
        struct snapshot *snapshot =
            is_member(segment, group->name) ? listed_snapshot(segment) : NULL;
        if (snapshot)
            add_member(group, snapshot);
        snapshot_free(snapshot);
    }
    listing_free(&listing);
}

static struct profile *take_sum(struct group *group)
{
    struct profile *sum = group->sum;
    merge(group);
    free(group);
    if (sum->merged > 0)
        return sum;
    profile_free(sum);
    return NULL;
}

struct profile *group_finish(struct group *group)
{
    collect(group);
    add_remaining(group);
    if (group->overflowed)
        profile_add_hook(group->sum,
                         (struct profile_note){NOTE_FAILED, "part of the command",
                                               "programs finished faster than their profiles "
                                               "were read, so the totals may be too low"});
    return take_sum(group);
}

void group_remove(const char *name)
{
    char ignored[ERROR_MAX];
    struct listing listing;
    if (!listing_read(&listing, ignored))
        return;
    for (size_t i = 0; i < listing.count; i++) {
        if (is_member(&listing.segments[i], name) && !listing.segments[i].running)
            (void)unlink(listing.segments[i].path);
    }
    listing_free(&listing);
}
