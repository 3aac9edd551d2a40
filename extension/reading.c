#include "postgres.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/guc.h"

#include "backends/words.h"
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
    if (copy)
        segment_copy_free(copy);
}

static struct segment_copy *copy_profile(const char **path)
{
    char error[READER_ERROR_MAX];
    MemoryContextCallback *callback = palloc0(sizeof *callback);
    callback->func = free_copy;
    MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
    const int file = profile_open(O_RDONLY, path);
    callback->arg = segment_read(file, error);
    (void)CloseTransientFile(file);
    if (!callback->arg)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("could not read the profile \"%s\": %s", *path, error));
    return callback->arg;
}

bool wait_is_live(const struct segment_copy *copy, const struct wait_copy *wait)
{
    const pid_t pid = copy->threads[wait->owner].pid;
    return wait->age_ns != UNSEEN && pid > 0 && kill(pid, 0) == 0;
}

static void add_wait(struct amounts *amounts, const struct wait_copy *wait)
{
    amounts->count++;
    amounts->ns = add_figures(amounts->ns, wait->age_ns);
}

struct reading *reading_take(void)
{
    struct reading *reading = palloc0(sizeof *reading);
    const struct segment_copy *copy = reading->copy = copy_profile(&reading->path);
    reading->since_ns = copy->header.summary.started_ns;
    reading->sites = palloc0(copy->tally_count * sizeof *reading->sites);
    reading->details = palloc0(copy->detail_count * sizeof *reading->details);
    for (size_t i = 0; i < copy->tally_count; i++) {
        const struct tally *tally = &copy->tallies[i];
        reading->sites[i] =
            (struct amounts){.entry = tally->record,
                             .count = tally->waits,
                             .ns = narrow_figure(tally->figures[FIGURE_WAIT_NS]),
                             .blames = narrow_figure(tally->figures[FIGURE_BLAMES]),
                             .blamed_ns = narrow_figure(tally->figures[FIGURE_BLAMED_NS])};
    }
    for (size_t i = 0; i < copy->detail_count; i++) {
        const struct detail_copy *detail = &copy->details[i];
        reading->details[i] = (struct amounts){
            .entry = detail->entry, .count = detail->count, .ns = narrow_figure(detail->ns)};
    }
    for (size_t i = 0; i < copy->wait_count; i++) {
        const struct wait_copy *wait = &copy->waits[i];
        if (!wait_is_live(copy, wait))
            continue;
        add_wait(&reading->sites[wait->tally], wait);
        if (wait->detail != NO_DETAIL)
            add_wait(&reading->details[wait->detail], wait);
    }
    return reading;
}

struct reading *reading_for_view(void)
{
    struct reading *reading = reading_take();
    const struct header_copy *header = &reading->copy->header;
    baseline_subtract(reading);
    if (header->summary.flags & HEADER_JOINED)
        ereport(NOTICE, errmsg(SESSIONS_ONLY_WARNING));
    for (const struct note *note = header->hooks; note < header->hooks + NOTES_MAX; note++) {
        if (note->state == NOTE_FAILED)
            ereport(WARNING,
                    errmsg("spinshim may miss waits, because the hook for %s is not attached: %s",
                           note->name, note->reason));
    }
    if (header->overflow[0].waits > 0 || header->dropped_details > 0)
        ereport(WARNING,
                errmsg("spinshim's profile is full, so some waits are missing or have no query"),
                errhint("A larger spinshim.size makes room at the next restart."));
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
        parts[i].count = reading->sites[i].count;
        parts[i].ns = reading->sites[i].ns;
    }
    *count = copy->tally_count;
    for (size_t i = 0; i < copy->detail_count; i++) {
        const struct detail_copy *detail = &copy->details[i];
        if (is_contention(&copy->tallies[detail->tally]))
            parts[(*count)++] = part_split(&parts[detail->tally], detail->role, detail->context,
                                           reading->details[i].count, reading->details[i].ns);
    }
    return parts;
}
