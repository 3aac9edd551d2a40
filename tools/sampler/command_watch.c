#include "tools/sampler/command_watch.h"

#include <stdlib.h>
#include <unistd.h>

#include "profile/absence.h"
#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/sampler/sampler.h"

enum {
    /* Anyone may write to the socket, and must not be able to keep us reading. */
    MESSAGES_PER_TURN = 1024
};

struct command_watch {
    const char *group;
    int listener;
    struct absence first_absence;
    uint64_t absences;
    struct family survivors; /* the processes from before the command are unrelated */
    struct sampler *sampler;
};

struct command_watch *command_watch_new(const char *group)
{
    struct command_watch *watch = allocate(1, sizeof *watch);
    struct sockaddr_un address;
    socklen_t length = absence_address(group, &address);
    watch->group = group;
    watch->listener = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    (void)bind(watch->listener, (const struct sockaddr *)&address, length);
    watch->survivors =
        (struct family){KIN_DESCENDANTS, .root = -1, .group = group, .unrelated = all_processes()};
    return watch;
}

void command_watch_free(struct command_watch *watch)
{
    if (watch->listener >= 0)
        (void)close(watch->listener);
    sampler_free(watch->sampler);
    family_free(&watch->survivors);
    free(watch);
}

void command_watch_begin(struct command_watch *watch, int32_t pid)
{
    const struct ids *before = &watch->survivors.unrelated;
    struct family family = {
        KIN_DESCENDANTS, .root = pid, .group = watch->group,
        .unrelated = {copy_array(before->items, before->count, sizeof pid), before->count}};
    ids_append(&family.members, pid);
    watch->sampler = sampler_start(family, true);
    sampler_set_pace(watch->sampler, PACE_HASTY);
}

void command_watch_listen(struct command_watch *watch)
{
    struct absence absence;
    for (unsigned i = 0; i < MESSAGES_PER_TURN &&
                         recv(watch->listener, &absence, sizeof absence, 0) == sizeof absence;
         i++) {
        absence.program[sizeof absence.program - 1] = '\0';
        if (watch->absences++ == 0)
            watch->first_absence = absence;
    }
}

void command_watch_end(struct command_watch *watch)
{
    sampler_mark(watch->sampler);
    family_refresh(&watch->survivors);
    command_watch_listen(watch);
}

int command_watch_absence(const struct command_watch *watch)
{
    return watch->first_absence.error;
}

static void warn_of_absences(const struct command_watch *watch, struct profile *profile)
{
    const struct absence *first = &watch->first_absence;
    char *others = watch->absences > 1 ? format_text(", and at least %s more,",
                                                     human_count(watch->absences - 1).text)
                                       : copy_text("");
    profile_warn(profile, "missing_profile",
                 "%s%s could make no profile (%s), so the figures lack %s waits. SPINSHIM_DIR must "
                 "have room, and be writable by every user that the command runs as.",
                 first->program, others, strerror(first->error),
                 watch->absences > 1 ? "their" : "its");
    free(others);
}

/* By pid, since a daemon's forks all have the profile of the process that has gone. */
static int32_t find_survivor(const struct command_watch *watch, struct task_status *status)
{
    const struct ids *survivors = &watch->survivors.members;
    for (size_t i = 0; i < survivors->count; i++) {
        if (task_read_status(survivors->items[i], status) && status->state != 'Z')
            return survivors->items[i];
    }
    return 0;
}

static void warn_of_survivors(const struct command_watch *watch, struct profile *profile)
{
    struct task_status status;
    int32_t pid = find_survivor(watch, &status);
    if (pid)
        profile_warn(
            profile, "still_running",
            "The command has ended, but %s goes on in the background, and this covers only "
            "the time until now. To look later, run 'spinshim report %d' or 'spinshim top %d'.",
            status.name, pid, pid);
    else if (profile->running) /* it has cleared its environment, or /proc hides it */
        profile_warn(profile, "still_running",
                     "The command has ended, but part of it goes on in the background, and this "
                     "covers only the time until now. 'spinshim list' shows it; to look later, run "
                     "'spinshim report NAME'.");
}

void command_watch_add_to(struct command_watch *watch, struct profile *profile)
{
    struct task_status stray;
    if (watch->absences > 0)
        warn_of_absences(watch, profile);
    else if (profile->hook_count > 0 && sampler_found_unprofiled(watch->sampler, &stray))
        profile_warn(profile, "missing_profile",
                     "%s (pid %d) ran without a profile, so the figures have at most samples of "
                     "its waits. It may be static or set-uid, have lost LD_PRELOAD, or be unable "
                     "to read the library or to write in SPINSHIM_DIR.",
                     stray.name, stray.pid);
    warn_of_survivors(watch, profile);
    sampler_add_to(watch->sampler, profile);
}
