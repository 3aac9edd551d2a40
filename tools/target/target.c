#include "tools/target/target.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/input.h"
#include "tools/cli/units.h"
#include "tools/proc/processes.h"
#include "tools/store/saved.h"

static int32_t pid_in(const char *name)
{
    uint64_t pid;
    return parse_count(name, &pid) && pid <= INT32_MAX ? (int32_t)pid : 0;
}

static bool adopt(struct target *target, int file, const char *path, char error[ERROR_MAX])
{
    if (file < 0)
        return set_error(error, "cannot read '%s': %s", path,
                         errno == EINVAL ? "not a regular file" : strerror(errno));
    target->file = file;
    target->saved = saved_recognise(file);
    (void)snprintf(target->path, sizeof target->path, "%s", path);
    return true;
}

static bool open_listed(struct target *target, const struct listing *listing,
                        const struct listed_segment *segment, const char *name,
                        char error[ERROR_MAX])
{
    choice_describe(listing, segment, name, target->choice);
    return adopt(target, listed_open(segment), segment->path, error);
}

/* Under an exported LD_PRELOAD, the newest profile is often that of a command that has finished. */
static bool open_newest(struct target *target, const struct listing *listing, bool running,
                        char error[ERROR_MAX])
{
    size_t at = 0;
    while (at < listing->count &&
           !(listing->segments[at].readable && listing->segments[at].running >= running))
        at++;
    if (running && at == listing->count)
        return set_error(
            error, "no program with a profile is running; give the pid of the process to look at");
    if (listing->count == 0)
        return set_error(error,
                         "no profile in %s; make one with 'spinshim run -- COMMAND' or "
                         "LD_PRELOAD=libspinshim.so (other users' profiles need root)",
                         segment_folder());
    /* If all are damaged, reading the newest names the damage. */
    return open_listed(target, listing, &listing->segments[at % listing->count], NULL, error);
}

static bool open_pid(struct target *target, const struct listing *listing, const char *name,
                     char error[ERROR_MAX])
{
    char *path = NULL;
    int file = process_open_segment(pid_in(name), &path);
    int problem = errno;
    const struct listed_segment *segment = listing_find(listing, name, MATCH_PID);
    if (file >= 0)
        (void)adopt(target, file, path, error);
    free(path);
    if (file >= 0 || segment)
        return file >= 0 || open_listed(target, listing, segment, name, error);
    if (problem == ENOENT)
        return set_error(error, "no profile of pid %s in %s, and no such process", name,
                         segment_folder());
    if (problem == ENODATA)
        return set_error(error,
                         "process %s has no profile: it was started without libspinshim.so, "
                         "with SPINSHIM_PROFILE=off, or with no room for one",
                         name);
    return set_error(error, "cannot open the profile of process %s: %s", name,
                     problem == ESTALE ? "its file has been removed"
                                       : "it is another user's; be that user, or root");
}

static bool looks_like_profile(const char *path)
{
    struct stat status;
    struct summary summary;
    int file = open_regular(path, &status);
    if (file < 0)
        return false;
    bool alike = saved_recognise(file) || segment_read_summary(file, &summary);
    (void)close(file);
    return alike;
}

/* `error` already says why the folder is unreadable, if it is. */
static bool open_named(struct target *target, const struct listing *listing, bool listed,
                       const char *name, char error[ERROR_MAX])
{
    struct stat status;
    const struct listed_segment *segment = listing_find(listing, name, MATCH_NAME);
    /* A file may well be named like a pid, and a program's own binary is named like it. */
    if (!segment && !looks_like_profile(name)) {
        if (pid_in(name) > 0)
            return open_pid(target, listing, name, error);
        segment = listing_find(listing, name, MATCH_PROGRAM);
    }
    if (segment)
        return open_listed(target, listing, segment, name, error);
    if (stat(name, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR) &&
        !looks_like_profile(name))
        return set_error(error,
                         "'%s' is a program's file, and not a profile; give the pid of a process "
                         "that runs it, or a name from 'spinshim list'",
                         name);
    if (strchr(name, '/') || access(name, F_OK) == 0)
        return adopt(target, open_regular(name, &status), name, error);
    size_t damaged = 0;
    for (size_t i = 0; i < listing->count; i++)
        damaged += !listing->segments[i].readable;
    return listed && set_error(error,
                               "no profile named '%s' in %s, and no such file; 'spinshim list' "
                               "shows what there is%s",
                               name, segment_folder(),
                               damaged ? ", including damaged files that may be it" : "");
}

bool target_open_for(struct target *target, const char *name, enum target_use use,
                     char error[ERROR_MAX])
{
    struct listing listing;
    *target = (struct target){.file = -1};
    if (name && !*name)
        return set_error(error, "the target is empty; give a profile's name, a pid or a file");
    bool listed = listing_read(&listing, error);
    bool opened = name ? open_named(target, &listing, listed, name, error)
                       : listed && open_newest(target, &listing, use == TARGET_RUNNING, error);
    listing_free(&listing);
    if (opened && target->choice[0] && use == TARGET_TO_CHANGE) {
        target_close(target);
        return set_error(error, "%s", target->choice);
    }
    if (opened && target->choice[0])
        complain("%s This takes the first.", target->choice);
    return opened;
}

void target_close(struct target *target)
{
    if (target->file >= 0)
        (void)close(target->file);
    target->file = -1;
}

struct profile *target_profile(const struct target *target, unsigned flags, char error[ERROR_MAX])
{
    char cause[ERROR_MAX];
    struct profile *profile = target->saved ? saved_read(target->file, cause)
                                            : profile_of_segment(target->file, flags, cause);
    if (!profile)
        set_error(error, "%s: %s", target->path, cause);
    return profile;
}

struct profile *profile_load(const char *name, unsigned flags, char error[ERROR_MAX])
{
    struct target target;
    if (!target_open(&target, name, error))
        return NULL;
    struct profile *profile = target_profile(&target, flags, error);
    target_close(&target);
    return profile;
}
