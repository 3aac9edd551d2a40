#include "tools/serve/watch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "profile/folder.h"
#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/target/target.h"
#include "tools/why/hang.h"

struct watched {
    char *path;
    uint64_t started_unix_ns;
    char *name;               /* its profile's; NULL until it has been read */
    struct snapshot *entered; /* what the ledger has had of it; NULL if that is nothing */
    bool finished;            /* and entered in full, so it is not read again */
    bool added;               /* in this round */
};

static void forget(struct watched *segment)
{
    snapshot_free(segment->entered);
    free(segment->path);
    free(segment->name);
}

static struct watched *watched_for(struct watch *watch, const struct folder_entry *entry)
{
    struct watched fresh = {.path = format_text("%s/%s", entry->folder_path, entry->file_name),
                            .started_unix_ns = entry->summary.started_unix_ns};
    size_t i = 0;
    while (i < watch->segment_count && strcmp(watch->segments[i].path, fresh.path) != 0)
        i++;
    if (i == watch->segment_count) {
        watch->segments = grow(watch->segments, watch->segment_count++, sizeof fresh);
    } else if (watch->segments[i].started_unix_ns != fresh.started_unix_ns) {
        forget(&watch->segments[i]); /* another program has taken the file's name */
    } else {
        free(fresh.path);
        return &watch->segments[i];
    }
    watch->segments[i] = fresh;
    return &watch->segments[i];
}

static void visit(const struct folder_entry *entry, void *context)
{
    struct watch *watch = context;
    if (!entry->readable) {
        /* A running program writes its header last. */
        watch->ledger.unreadable += !entry->running || entry->summary.magic[0];
        return;
    }
    struct watched *segment = watched_for(watch, entry);
    if (segment->finished)
        return;
    char error[ERROR_MAX];
    struct snapshot *snapshot = snapshot_take(entry->file, error);
    if (!snapshot) {
        watch->ledger.unreadable++;
        return;
    }
    struct profile *increase = profile_between(segment->entered, snapshot, PROFILE_NO_STACKS);
    increase->started_unix_ns = segment->started_unix_ns;
    ledger_add(&watch->ledger, increase);
    if (increase->running)
        ledger_add_deadlocks(&watch->ledger, increase->name, deadlock_count(entry->file, snapshot));
    if (!segment->name)
        segment->name = copy_text(increase->name);
    segment->added = true;
    /* Asked before the figures were read, so that the last of them cannot be missed. */
    segment->finished = !entry->running;

    /* Most programs never wait, and their snapshots would only take up memory. */
    bool blank = !segment->entered && increase->site_count == 0 && increase->dropped == 0;
    snapshot_free(segment->entered);
    segment->entered = snapshot;
    if (segment->finished || blank) {
        snapshot_free(snapshot);
        segment->entered = NULL;
    }
    profile_free(increase);
}

bool watch_refresh(struct watch *watch, char error[ERROR_MAX])
{
    uint64_t now = monotonic_ns();
    ledger_begin(&watch->ledger, now - watch->refreshed_ns);
    watch->refreshed_ns = now;
    int cause = folder_walk(segment_folder(), visit, watch);
    if (cause != 0)
        return set_error(error, "cannot read %s: %s", segment_folder(), strerror(cause));

    /* A segment that merely could not be opened is remembered, or it would later count twice. */
    size_t count = 0;
    for (size_t i = 0; i < watch->segment_count; i++) {
        struct watched *segment = &watch->segments[i];
        if (!segment->added && access(segment->path, F_OK) != 0 && errno == ENOENT) {
            forget(segment);
            continue;
        }
        if (!segment->added && segment->name)
            ledger_keep(&watch->ledger, segment->name);
        segment->added = false;
        watch->segments[count++] = *segment;
    }
    watch->segment_count = count;
    return true;
}

void watch_free(struct watch *watch)
{
    for (size_t i = 0; i < watch->segment_count; i++)
        forget(&watch->segments[i]);
    free(watch->segments);
    ledger_free(&watch->ledger);
}
