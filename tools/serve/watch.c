#include "tools/serve/watch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/metrics/label.h"
#include "tools/target/listing.h"
#include "tools/target/target.h"
#include "tools/why/hang.h"

/* PostgreSQL has its profile a moment before it says what its port is. */
#define START_UP_NS NS_PER_SECOND

struct watched {
    char *path;
    uint64_t started_unix_ns;
    char *name;               /* its label; NULL until it has been read */
    struct snapshot *entered; /* what the ledger has had of it; NULL if that is nothing */
    bool settled;             /* its label will not change */
    bool running;
    bool finished; /* and entered in full, so it is not read again */
    bool added;    /* in this round */
};

static void forget(struct watched *segment)
{
    snapshot_free(segment->entered);
    free(segment->path);
    free(segment->name);
}

static struct watched *watched_for(struct watch *watch, const struct listed_segment *entry)
{
    size_t i = 0;
    while (i < watch->segment_count && strcmp(watch->segments[i].path, entry->path) != 0)
        i++;
    if (i == watch->segment_count)
        watch->segments = grow(watch->segments, watch->segment_count++, sizeof *watch->segments);
    else if (watch->segments[i].started_unix_ns == entry->summary.started_unix_ns)
        return &watch->segments[i];
    else
        forget(&watch->segments[i]); /* another program has taken the file's name */
    struct watched *fresh = memset(&watch->segments[i], 0, sizeof *fresh);
    fresh->path = copy_text(entry->path);
    fresh->started_unix_ns = entry->summary.started_unix_ns;
    return fresh;
}

static bool is_taken(const struct watch *watch, const char *label)
{
    for (const struct watched *other = watch->segments;
         other < watch->segments + watch->segment_count; other++)
        if (other->running && order_texts(other->name, label) == 0)
            return true;
    return false;
}

/* Programs that run at once get "redis-server", "redis-server#2" and so on: the first that is free.
 */
static void choose_label(struct watch *watch, struct watched *segment,
                         const struct profile *profile)
{
    const char *name = lasting_name(profile);
    const bool numbered = profile->running && has_default_name(profile);
    segment->settled = profile->waits > 0 || profile->duration_ns > START_UP_NS;
    if (segment->name && strncmp(segment->name, name, strlen(name)) == 0)
        return;
    char *label = copy_text(name);
    for (size_t i = 2; numbered && i <= watch->ledger.profiles_max + 1 && is_taken(watch, label);
         i++) {
        free(label);
        label = format_text("%s#%zu", name, i);
    }
    free(segment->name);
    segment->name = label;
}

static void visit(struct watch *watch, const struct listed_segment *entry)
{
    if (!entry->readable) {
        watch->ledger.unreadable++;
        return;
    }
    struct watched *segment = watched_for(watch, entry);
    const int file = segment->finished ? -1 : listed_open(entry);
    if (file < 0)
        return;
    char error[ERROR_MAX];
    struct snapshot *snapshot = snapshot_take(file, error);
    if (!snapshot) {
        watch->ledger.unreadable++;
        (void)close(file);
        return;
    }
    struct profile *increase = profile_between(segment->entered, snapshot, PROFILE_NO_STACKS);
    increase->started_unix_ns = segment->started_unix_ns;
    if (!segment->name || (!segment->settled && increase->running))
        choose_label(watch, segment, increase);
    increase->name = segment->name;
    ledger_add(&watch->ledger, increase);
    if (increase->running)
        ledger_add_deadlocks(&watch->ledger, increase->name, deadlock_count(file, snapshot));
    (void)close(file);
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
    struct listing listing;
    if (!listing_read(&listing, error))
        return false;
    /* Those that have ended give up their labels first, and the oldest then choose first. */
    for (size_t i = 0; i < watch->segment_count; i++)
        watch->segments[i].running = false;
    for (size_t i = 0; i < listing.count; i++)
        if (listing.segments[i].readable && listing.segments[i].running)
            watched_for(watch, &listing.segments[i])->running = true;
    for (size_t i = listing.count; i-- > 0;)
        visit(watch, &listing.segments[i]);
    listing_free(&listing);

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
