#include "postgres.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/guc.h"

#include "backends/words.h"
#include "extension/baseline.h"
#include "extension/reading.h"
#include "profile/folder.h"
#include "profile/server.h"

static bool find_in(const char *setting, char path[PATH_MAX])
{
    char folder[PATH_MAX];
    return word_copy(word_of(setting), folder, sizeof folder) && folder[0] &&
           server_find_profile(folder, PostmasterPid ? PostmasterPid : MyProcPid, path);
}

int profile_open(int flags, const char **path)
{
    char *found = palloc(PATH_MAX);
    if (!find_in(GetConfigOption("spinshim.dir", true, false), found) &&
        !find_in(getenv("SPINSHIM_DIR"), found) && !find_in(FOLDER_DEFAULT, found))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("spinshim has no profile of this server"),
                errhint("Add spinshim to session_preload_libraries, reload and connect again, or "
                        "add it to shared_preload_libraries and restart. If it is there already, "
                        "see spinshim.profile and the server's log."));
    const int file = OpenTransientFile(found, flags | O_NOFOLLOW);
    if (file < 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not open \"%s\": %m", found));
    *path = found;
    return file;
}

static void free_copy(void *copy)
{
    interval_free(copy);
}

/* A server's processes have one thread each, and none of them calls `exec`. */
static bool is_alive(void *unused, const struct segment_copy *copy, struct wait_copy *wait)
{
    (void)unused;
    wait->pid = copy->threads[wait->owner].pid;
    return wait->pid > 0 && kill(wait->pid, 0) == 0;
}

struct reading *reading_take(void)
{
    char error[READER_ERROR_MAX];
    struct reading *reading = palloc0(sizeof *reading);
    MemoryContextCallback *callback = palloc0(sizeof *callback);
    callback->func = free_copy;
    MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
    const int file = profile_open(O_RDONLY, &reading->path);
    callback->arg = reading->copy = segment_read(file, (struct lookout){is_alive, NULL}, error);
    (void)CloseTransientFile(file);
    if (!reading->copy)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("could not read the profile \"%s\": %s", reading->path, error));
    return reading;
}

struct reading *reading_for_view(void)
{
    struct reading *reading = reading_take();
    const struct header_copy *header = &reading->copy->header;
    const struct segment_copy *baseline = baseline_load(header->summary.started_unix_ns);
    if (baseline)
        interval_subtract(reading->copy, baseline);
    if (header->summary.flags & HEADER_JOINED)
        ereport(NOTICE, errmsg(SESSIONS_ONLY_WARNING));
    for (const struct note *note = header->hooks; note < header->hooks + NOTES_MAX; note++) {
        if (note->state == NOTE_FAILED)
            ereport(WARNING,
                    errmsg("spinshim may miss waits, because the hook for %s is not attached: %s",
                           note->name, note->reason));
    }
    if (header->overflow[0].waits > 0 || header->dropped_details > 0)
        ereport(
            WARNING,
            errmsg("spinshim's profile had no room, so some waits are missing or have no query"),
            errhint("Make more space in the folder of \"%s\".", reading->path));
    return reading;
}

struct part *reading_parts(const struct reading *reading, size_t *count)
{
    const struct segment_copy *copy = reading->copy;
    struct part *parts = palloc0((copy->tally_count + copy->detail_count) * sizeof *parts);
    for (size_t i = 0; i < copy->tally_count; i++) {
        const struct site *site = &copy->tallies[i].site;
        parts[i] = (struct part){.kind = (enum lock_kind)site->kind, .role = STACK_WAITER};
        if (!is_contention(&copy->tallies[i]))
            continue;
        parts[i].lock = site_lock(site);
        parts[i].function = site_function(copy, site);
        parts[i].file = site->file[0] ? basename(site->file) : NULL;
        parts[i].count = copy->tallies[i].waits;
        parts[i].ns = narrow_figure(copy->tallies[i].figures[FIGURE_WAIT_NS]);
    }
    *count = copy->tally_count;
    for (size_t i = 0; i < copy->detail_count; i++) {
        const struct detail_copy *detail = &copy->details[i];
        if (is_contention(&copy->tallies[detail->tally]))
            parts[(*count)++] = part_split(&parts[detail->tally], detail->role, detail->context,
                                           detail->count, narrow_figure(detail->ns));
    }
    return parts;
}
