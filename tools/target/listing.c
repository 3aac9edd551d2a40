#include "tools/target/listing.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/words.h"
#include "tools/cli/input.h"
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"

/* Spaces around the value do not count, as in the library. */
const char *segment_folder(void)
{
    static char folder[PATH_MAX];
    const struct word setting = word_of(getenv("SPINSHIM_DIR"));
    if (setting.length == 0)
        return FOLDER_DEFAULT;
    /* It is never emptied first, since other threads may be reading the same text there. */
    memcpy(folder, setting.start, setting.length < PATH_MAX ? setting.length : PATH_MAX - 1);
    return folder;
}

static void add_entry(const struct folder_entry *entry, void *context)
{
    struct listing *listing = context;
    if (!entry->readable && entry->running && entry->summary.magic[0] == '\0')
        return;
    listing->segments = grow(listing->segments, listing->count, sizeof *listing->segments);
    struct listed_segment *segment = &listing->segments[listing->count++];
    segment->path = format_text("%s/%s", entry->folder_path, entry->file_name);
    segment->status = entry->status;
    segment->running = entry->running;
    segment->readable = entry->readable;
    if (entry->readable) {
        memcpy(&segment->summary, &entry->summary, sizeof segment->summary);
    } else {
        segment->summary.started_unix_ns = (uint64_t)entry->status.st_mtime * NS_PER_SECOND;
        segment->summary.pid = (int32_t)strtol(entry->file_name + strlen(SEGMENT_PREFIX), NULL, 10);
    }
}

static int newest_first(const void *a, const void *b)
{
    return order_numbers(((const struct listed_segment *)b)->summary.started_unix_ns,
                         ((const struct listed_segment *)a)->summary.started_unix_ns);
}

bool listing_read(struct listing *listing, char error[ERROR_MAX])
{
    *listing = (struct listing){0};
    int problem = folder_walk(segment_folder(), add_entry, listing);
    if (problem)
        return set_error(error, "cannot read the folder of profiles, %s: %s (SPINSHIM_DIR sets it)",
                         segment_folder(), strerror(problem));
    sort(listing->segments, listing->count, sizeof *listing->segments, newest_first);
    return true;
}

void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->segments[i].path);
    free(listing->segments);
}

bool listed_matches(const struct listed_segment *segment, const char *name, enum match match)
{
    uint64_t pid;
    if (match == MATCH_ANY)
        return segment->readable;
    if (match == MATCH_PID)
        return parse_count(name, &pid) && pid == (uint64_t)segment->summary.pid;
    if (match == MATCH_PROGRAM)
        return strcmp(segment->summary.program, name) == 0;
    return strcmp(segment->summary.name, name) == 0 || strcmp(basename(segment->path), name) == 0;
}

/* Children inherit a name, and an exec keeps a pid; the server is the one that is meant. */
static int interest(const struct listed_segment *segment)
{
    return 2 * segment->running + (segment->summary.contended != 0);
}

const struct listed_segment *listing_find(const struct listing *listing, const char *name,
                                          enum match match)
{
    const struct listed_segment *best = NULL;
    for (size_t i = 0; i < listing->count; i++) {
        const struct listed_segment *segment = &listing->segments[i];
        if (listed_matches(segment, name, match) && (!best || interest(segment) > interest(best)))
            best = segment;
    }
    return best;
}

char *listed_owner(const struct listed_segment *segment)
{
    const struct passwd *account = getpwuid(segment->status.st_uid);
    return account ? copy_text(account->pw_name) : format_text("%u", segment->status.st_uid);
}

int listed_open(const struct listed_segment *segment)
{
    struct stat status;
    int file = open_regular(segment->path, &status);
    if (file < 0 ||
        (status.st_ino == segment->status.st_ino && status.st_dev == segment->status.st_dev))
        return file;
    (void)close(file);
    errno = ESTALE;
    return -1;
}

struct snapshot *listed_snapshot(const struct listed_segment *segment)
{
    char ignored[ERROR_MAX];
    int file = segment->readable ? listed_open(segment) : -1;
    if (file < 0)
        return NULL;
    struct snapshot *snapshot = snapshot_take(file, ignored);
    (void)close(file);
    return snapshot;
}

bool profiles_visit(unsigned flags,
                    void (*visit)(const struct profile *, const char *file_name, void *),
                    void *context, char error[ERROR_MAX])
{
    struct listing listing;
    if (!listing_read(&listing, error))
        return false;
    for (size_t i = 0; i < listing.count; i++) {
        struct snapshot *snapshot = listed_snapshot(&listing.segments[i]);
        if (!snapshot)
            continue;
        struct profile *profile = profile_between(NULL, snapshot, flags);
        snapshot_free(snapshot);
        visit(profile, basename(listing.segments[i].path), context);
        profile_free(profile);
    }
    listing_free(&listing);
    return true;
}
