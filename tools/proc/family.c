#include "tools/proc/family.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "profile/folder.h"
#include "tools/cli/memory.h"
#include "tools/proc/files.h"
#include "tools/proc/processes.h"

static bool run_same_file(int32_t one, int32_t other)
{
    struct stat a;
    struct stat b;
    return stat(proc_path(one, "exe").text, &a) == 0 &&
           stat(proc_path(other, "exe").text, &b) == 0 && a.st_ino == b.st_ino &&
           a.st_dev == b.st_dev;
}

static bool is_in_group(int32_t pid, const char *group)
{
    char *wanted = format_text("SPINSHIM_GROUP=%s", group);
    FILE *environment = fopen(proc_path(pid, "environ").text, "re");
    char *setting = NULL;
    size_t room = 0;
    bool found = false;
    while (environment && !found && getdelim(&setting, &room, '\0', environment) > 0)
        found = strcmp(setting, wanted) == 0;
    if (environment)
        (void)fclose(environment);
    free(setting);
    free(wanted);
    return found;
}

static bool descends(const struct family *family, int32_t pid)
{
    /* A pid that is used again meanwhile could make a circle of parents. */
    enum {
        GENERATIONS_MAX = 64
    };
    struct task_status status;
    for (unsigned i = 0; i < GENERATIONS_MAX && !sorted_ids_have(&family->unrelated, pid); i++) {
        if (pid == family->root || sorted_ids_have(&family->members, pid))
            return true;
        if (!task_read_status(pid, &status))
            return false;
        pid = status.parent;
    }
    return false;
}

static bool belongs(const struct family *family, int32_t pid)
{
    if (pid == family->root)
        return true;
    if (family->kinship == KIN_SEGMENT)
        return process_has_segment(pid, &family->segment);
    if (family->kinship == KIN_FORKS)
        return run_same_file(pid, family->root) && descends(family, pid);
    /* Whatever ran before the first look is no daemon of the command's. */
    return descends(family, pid) ||
           (family->group && family->unrelated.count > 0 && is_in_group(pid, family->group));
}

static bool hides_its_mappings(int32_t pid)
{
    FILE *maps = process_open_maps(pid);
    if (maps)
        (void)fclose(maps);
    return !maps && errno == EACCES;
}

struct family family_of(int segment, int32_t pid)
{
    struct family family = {.kinship = KIN_SEGMENT, .root = pid};
    struct summary summary;
    if (segment < 0 || fstat(segment, &family.segment) != 0)
        return (struct family){.kinship = KIN_FORKS, .root = pid};
    /* Root in a container may read another user's profile, but cannot see who has it mapped. */
    if (segment_read_summary(segment, &summary) && is_our_pid_namespace(summary.pid_namespace) &&
        hides_its_mappings(summary.pid) && !process_with_segment(&family.segment))
        return (struct family){.kinship = KIN_DESCENDANTS, .root = summary.pid};
    return family;
}

void family_refresh(struct family *family)
{
    struct ids all = all_processes();
    struct ids members = {0};
    size_t unrelated = 0;
    for (size_t i = 0; i < all.count; i++) {
        int32_t pid = all.items[i];
        if (sorted_ids_have(&family->members, pid) ||
            (!sorted_ids_have(&family->unrelated, pid) && belongs(family, pid)))
            ids_append(&members, pid);
        else
            all.items[unrelated++] = pid;
    }
    family_free(family);
    family->members = members;
    family->unrelated = (struct ids){all.items, unrelated};
}

void family_free(struct family *family)
{
    free(family->members.items);
    free(family->unrelated.items);
    family->members = family->unrelated = (struct ids){0};
}
