#include "tools/proc/processes.h"

#include <dirent.h>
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

#define DELETED " (deleted)"

enum {
    PROC_PATH_MAX = 64,
    /* In /proc/PID/stat, counted from the state, which follows the command's name. */
    START_TIME_FIELD = 19
};

struct thread_alias {
    int32_t inside;
    int32_t outside;
};

static FILE *open_proc(int32_t pid, const char *name)
{
    char path[PROC_PATH_MAX];
    /* For the files directly under /proc/PID, the kernel walks all the process's threads. */
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, pid, name);
    return fopen(path, "re");
}

static char *skip_field(char *text)
{
    text += strspn(text, " ");
    return text + strcspn(text, " ");
}

FILE *process_open_maps(int32_t pid)
{
    return open_proc(pid, "maps");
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
    FILE *maps = open_proc(pid, "maps");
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

char *process_mapped_file(int32_t pid, const char *path)
{
    struct mapping mapping;
    return find_mapping(pid, path, &mapping) ? mapping_file(pid, &mapping) : NULL;
}

int process_open_segment(int32_t pid, char **path)
{
    struct mapping mapping;
    if (!find_mapping(pid, NULL, &mapping))
        return -1;
    char *candidates[] = {copy_text(mapping.path),
                          format_text("/proc/%d/root%s", pid, mapping.path),
                          mapping_file(pid, &mapping)};
    int file = -1;
    int error = ESTALE;
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        struct stat status;
        if (file < 0 && stat(candidates[i], &status) == 0 && status.st_ino == mapping.inode) {
            file = open_regular(candidates[i], &status);
            error = errno;
        }
        free(candidates[i]);
    }
    *path = file >= 0 ? copy_text(mapping.path) : NULL;
    errno = error;
    return file;
}

/* The next entry of a folder of /proc that is a pid; 0, with the folder closed, at the end. */
static int32_t next_pid(DIR *folder)
{
    for (const struct dirent *item; folder && (item = readdir(folder));) {
        uint64_t pid;
        if (parse_count(item->d_name, &pid) && pid > 0 && pid <= INT32_MAX)
            return (int32_t)pid;
    }
    if (folder)
        (void)closedir(folder);
    return 0;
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
    DIR *processes = opendir("/proc");
    int32_t found = 0;
    for (int32_t pid; (pid = next_pid(processes));) {
        if (!found && process_has_segment(pid, segment))
            found = pid;
    }
    return found;
}

/* The last number on a line of /proc/PID/status, or 0. */
static int32_t status_number(int32_t thread, const char *key)
{
    FILE *status = open_proc(thread, "status");
    char line[LINE_MAX];
    long number = 0;
    if (!status)
        return 0;
    while (number == 0 && fgets(line, sizeof line, status)) {
        if (strncmp(line, key, strlen(key)) == 0 && strrchr(line, '\t'))
            number = strtol(strrchr(line, '\t'), NULL, 10);
    }
    (void)fclose(status);
    return (int32_t)number;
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
    DIR *processes = finder.foreign ? opendir("/proc") : NULL;
    for (int32_t pid; (pid = next_pid(processes));) {
        char path[PROC_PATH_MAX];
        (void)snprintf(path, sizeof path, "/proc/%d/ns/pid", pid);
        if (namespace_of(path) != pid_namespace)
            continue;
        (void)snprintf(path, sizeof path, "/proc/%d/task", pid);
        DIR *threads = opendir(path);
        for (int32_t thread; (thread = next_pid(threads));) {
            finder.aliases = grow(finder.aliases, finder.alias_count, sizeof *finder.aliases);
            finder.aliases[finder.alias_count++] =
                (struct thread_alias){status_number(thread, "NSpid:"), thread};
        }
    }
    return finder;
}

struct thread_finder thread_finder_beside(int32_t thread)
{
    char path[PROC_PATH_MAX];
    (void)snprintf(path, sizeof path, "/proc/%d/ns/pid", thread);
    return thread_finder_open(namespace_of(path));
}

void thread_finder_close(struct thread_finder *finder)
{
    free(finder->aliases);
}

static bool has_lived(FILE *stat_file, uint64_t age_ns)
{
    char line[LINE_MAX];
    struct timespec now;
    /* The thread's name comes first, and may hold brackets and newlines. */
    line[fread(line, 1, sizeof line - 1, stat_file)] = '\0';
    char *at = strrchr(line, ')');
    if (!at || at[1] != ' ' || at[2] == 'Z' || at[2] == 'X')
        return false;
    at++;
    for (unsigned field = 0; field < START_TIME_FIELD; field++)
        at = skip_field(at);
    double started = (double)strtoull(at, NULL, 10) / (double)sysconf(_SC_CLK_TCK);
    (void)clock_gettime(CLOCK_BOOTTIME, &now);
    /* Whole seconds, rounded up, which also covers the coarse ticks of the start time. */
    return (double)(now.tv_sec + 1) - started >= (double)age_ns / NS_PER_SECOND;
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
    FILE *stat_file = open_proc(identity->thread, "stat");
    if (!stat_file) /* /proc may hide it, or be missing */
        return kill(identity->thread, 0) == 0 || errno == EPERM;
    bool alive = has_lived(stat_file, age_ns);
    (void)fclose(stat_file);
    identity->pid = status_number(identity->thread, "Tgid:");
    return alive;
}
