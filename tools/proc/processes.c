#include "tools/proc/processes.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "profile/folder.h"
#include "tools/cli/input.h"
#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/proc/files.h"
#include "tools/proc/tasks.h"

#define DELETED " (deleted)"

struct thread_alias {
    int32_t inside;
    int32_t outside;
};

static char *skip_field(char *text)
{
    text += strspn(text, " ");
    return text + strcspn(text, " ");
}

FILE *process_open_maps(int32_t pid)
{
    return fopen(proc_path(pid, "maps").text, "re");
}

bool process_next_mapping(FILE *maps, struct mapping *mapping)
{
    char line[PATH_MAX];
    char *at;
    if (!maps || !fgets(line, sizeof line, maps))
        return false;
    line[strcspn(line, "\n")] = '\0';
    mapping->start = strtoull(line, &at, 16);
    mapping->end = strtoull(at + (*at == '-'), &at, 16);
    mapping->executable = memchr(at, 'x', (size_t)(skip_field(at) - at)) != NULL;
    mapping->offset = strtoull(skip_field(at), &at, 16);
    unsigned major = (unsigned)strtoul(at, &at, 16);
    mapping->device = makedev(major, (unsigned)strtoul(at + (*at == ':'), &at, 16));
    mapping->inode = strtoull(at, &at, 10);
    size_t length =
        (size_t)snprintf(mapping->path, sizeof mapping->path, "%s", at + strspn(at, " "));
    if (length > strlen(DELETED) && strcmp(mapping->path + length - strlen(DELETED), DELETED) == 0)
        mapping->path[length - strlen(DELETED)] = '\0';
    return true;
}

/* Finds the mapping of `path`, or of a segment if that is NULL. Fails with errno set. */
static bool find_mapping(int32_t pid, const char *path, struct mapping *mapping)
{
    FILE *maps = process_open_maps(pid);
    bool found = false;
    if (!maps)
        return false;
    while (!found && process_next_mapping(maps, mapping))
        found = path ? strcmp(mapping->path, path) == 0 : is_segment_name(basename(mapping->path));
    (void)fclose(maps);
    errno = ENODATA;
    return found;
}

static char *mapping_file(int32_t pid, const struct mapping *mapping)
{
    return format_text("/proc/%d/map_files/%llx-%llx", pid, mapping->start, mapping->end);
}

char *mapping_find_file(int32_t pid, const struct mapping *mapping)
{
    char *candidates[] = {copy_text(mapping->path),
                          format_text("/proc/%d/root%s", pid, mapping->path),
                          format_text("/proc/%d/exe", pid), mapping_file(pid, mapping)};
    char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        struct stat status;
        if (!found && stat(candidates[i], &status) == 0 && status.st_ino == mapping->inode)
            found = candidates[i];
        else
            free(candidates[i]);
    }
    return found;
}

char *process_mapped_file(int32_t pid, const char *path)
{
    struct mapping mapping;
    return find_mapping(pid, path, &mapping) ? mapping_file(pid, &mapping) : NULL;
}

int process_open_segment(int32_t pid, char **path)
{
    struct mapping mapping;
    struct stat status;
    if (!find_mapping(pid, NULL, &mapping))
        return -1;
    char *found = mapping_find_file(pid, &mapping);
    errno = ESTALE;
    int file = found ? open_regular(found, &status) : -1;
    int error = errno;
    free(found);
    *path = file >= 0 ? copy_text(mapping.path) : NULL;
    errno = error;
    return file;
}

bool process_has_segment(int32_t pid, const struct stat *segment)
{
    struct mapping mapping;
    /* Layered file systems show another device here; what is found is checked by build id. */
    return find_mapping(pid, NULL, &mapping) && mapping.inode == segment->st_ino &&
           (mapping.device == segment->st_dev || major(segment->st_dev) == 0);
}

int32_t process_with_segment(const struct stat *segment)
{
    struct ids all = all_processes();
    int32_t found = 0;
    for (size_t i = 0; i < all.count && !found; i++)
        found = process_has_segment(all.items[i], segment) ? all.items[i] : 0;
    free(all.items);
    return found;
}

static uint64_t namespace_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

bool is_our_pid_namespace(uint64_t pid_namespace)
{
    uint64_t ours = namespace_of("/proc/self/ns/pid");
    return !pid_namespace || !ours || pid_namespace == ours;
}

struct thread_finder thread_finder_open(uint64_t pid_namespace)
{
    struct thread_finder finder = {.foreign = !is_our_pid_namespace(pid_namespace)};
    struct ids all = finder.foreign ? all_processes() : (struct ids){0};
    for (size_t p = 0; p < all.count; p++) {
        if (namespace_of(proc_path(all.items[p], "ns/pid").text) != pid_namespace)
            continue;
        struct ids threads = process_threads(all.items[p]);
        for (size_t i = 0; i < threads.count; i++) {
            struct task_status status = {0};
            (void)task_read_status(threads.items[i], &status);
            finder.aliases = grow(finder.aliases, finder.alias_count, sizeof *finder.aliases);
            finder.aliases[finder.alias_count++] =
                (struct thread_alias){status.inner_id, threads.items[i]};
        }
        free(threads.items);
    }
    free(all.items);
    return finder;
}

struct thread_finder thread_finder_beside(int32_t thread)
{
    return thread_finder_open(namespace_of(proc_path(thread, "ns/pid").text));
}

void thread_finder_close(struct thread_finder *finder)
{
    free(finder->aliases);
}

bool thread_find(const struct thread_finder *finder, int32_t thread, uint64_t age_ns,
                 struct thread_identity *identity)
{
    *identity = (struct thread_identity){.thread = thread};
    if (finder->foreign) {
        size_t at = 0;
        while (at < finder->alias_count && finder->aliases[at].inside != thread)
            at++;
        if (at == finder->alias_count)
            return finder->alias_count == 0;
        identity->thread = finder->aliases[at].outside;
    }
    struct task_stat stat;
    struct task_status status;
    struct timespec now;
    /* /proc may hide it, or be missing. */
    if (!task_read_stat(identity->thread, identity->thread, &stat))
        return kill(identity->thread, 0) == 0 || errno == EPERM;
    identity->pid = task_read_status(identity->thread, &status) ? status.pid : 0;
    (void)clock_gettime(CLOCK_BOOTTIME, &now);
    /* Whole seconds, rounded up, which also covers the coarse ticks of the start time. */
    return stat.state != 'Z' && stat.state != 'X' &&
           (uint64_t)(now.tv_sec + 1) * NS_PER_SECOND - stat.started_ns >= age_ns;
}
