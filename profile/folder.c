#include "profile/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "profile/server.h"

enum {
    FILE_NAME_MAX = 48,
    SUFFIX_DIGITS = 8,
    /* A file without a header is being made, unless it is older than this. */
    UNFINISHED_SECONDS = 60,
    BLOCK_BYTES = 512,
    /* About 40 names. A folder with more is crowded. */
    UNCROWDED_BYTES = 2048,
    /* A folder's size grows by this much for each file, on tmpfs; on a disk by a little more. */
    BYTES_PER_FILE = 20,
    /* In a crowded folder a start looks at this many files on average. */
    FILES_PER_START = 16
};

bool segment_read_summary(int file, struct summary *summary)
{
    if (pread(file, summary, sizeof *summary, 0) != (ssize_t)sizeof *summary)
        return false;
    summary->name[NAME_MAX_BYTES - 1] = '\0';
    summary->program[NAME_MAX_BYTES - 1] = '\0';
    summary->group[NAME_MAX_BYTES - 1] = '\0';
    return memcmp(summary->magic, SEGMENT_MAGIC, sizeof summary->magic) == 0;
}

/* What follows a dot and the digits of a suffix or a tag; NULL if they are not there. */
static const char *skip_suffix(const char *text)
{
    const bool found = text[0] == '.' && strspn(text + 1, "0123456789abcdef") == SUFFIX_DIGITS;
    return found ? text + 1 + SUFFIX_DIGITS : NULL;
}

bool is_segment_name(const char *name)
{
    if (strncmp(name, SEGMENT_PREFIX, strlen(SEGMENT_PREFIX)) != 0)
        return false;
    const char *pid = name + strlen(SEGMENT_PREFIX);
    const size_t digits = strspn(pid, "0123456789");
    const char *rest = digits > 0 ? skip_suffix(pid + digits) : NULL;
    rest = rest && *rest ? skip_suffix(rest) : rest;
    return rest && !*rest;
}

bool folder_is_in_memory(const struct statfs *status)
{
    return status->f_type == TMPFS_MAGIC || (uint32_t)status->f_type == RAMFS_MAGIC;
}

struct home folder_home(const char *path)
{
    struct home home = {.path = path};
    struct statfs system;
    struct stat status;
    const int folder =
        strcmp(path, FOLDER_DEFAULT) == 0 ? -1 : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return home;
    if (fstatfs(folder, &system) == 0 && !folder_is_in_memory(&system) &&
        fstat(folder, &status) == 0) {
        const uint64_t spread = UINT64_C(0x9e3779b97f4a7c15);
        home.path = FOLDER_DEFAULT;
        (void)snprintf(home.tag, sizeof home.tag, ".%08" PRIx32,
                       (uint32_t)((status.st_dev * spread + status.st_ino) * spread >> 32));
    }
    (void)close(folder);
    return home;
}

static bool process_exists(long pid)
{
    return pid > 0 && pid <= INT32_MAX && (kill((pid_t)pid, 0) == 0 || errno == EPERM);
}

bool segment_is_running(int file, const struct summary *summary)
{
    if (summary && (summary->flags & HEADER_JOINED) && server_is_alive(file, summary))
        return true;
    if (summary && (summary->flags & HEADER_ALIVE_BY_PID))
        return process_exists(summary->pid);
    if (flock(file, LOCK_EX | LOCK_NB) == 0) {
        (void)flock(file, LOCK_UN);
        return false;
    }
    /* An exclusive holder is only someone else asking the same question. */
    if (flock(file, LOCK_SH | LOCK_NB) != 0)
        return errno != EWOULDBLOCK;
    bool running = flock(file, LOCK_EX | LOCK_NB) != 0;
    (void)flock(file, LOCK_UN);
    return running;
}

struct walk {
    struct home home;
    uint64_t since_unix_ns;
    void (*visit)(const struct folder_entry *, void *);
    void *context;
};

static void visit_file(int folder, const char *name, const struct walk *walk)
{
    struct folder_entry entry = {
        .folder_path = walk->home.path, .file_name = name, .folder = folder};
    entry.file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (entry.file < 0)
        return;
    const struct timespec *changed = &entry.status.st_ctim;
    if (fstat(entry.file, &entry.status) == 0 && S_ISREG(entry.status.st_mode) &&
        (uint64_t)changed->tv_sec * 1000000000 + (uint64_t)changed->tv_nsec >=
            walk->since_unix_ns) {
        entry.readable = segment_read_summary(entry.file, &entry.summary);
        if (!entry.readable && time(NULL) - entry.status.st_mtime < UNFINISHED_SECONDS &&
            entry.status.st_size == 0)
            entry.running = true; /* its maker may not have locked it yet */
        else
            entry.running = segment_is_running(entry.file, entry.readable ? &entry.summary : NULL);
        walk->visit(&entry, walk->context);
    }
    (void)close(entry.file);
}

static int walk_home(const struct walk *walk)
{
    int folder = open(walk->home.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno;
    alignas(struct dirent64) char buffer[4096];
    ssize_t size;
    while ((size = getdents64(folder, buffer, sizeof buffer)) > 0) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *item = (const void *)(buffer + at);
            at += item->d_reclen;
            if ((item->d_type == DT_REG || item->d_type == DT_UNKNOWN) &&
                is_segment_name(item->d_name) && strstr(item->d_name, walk->home.tag))
                visit_file(folder, item->d_name, walk);
        }
    }
    (void)close(folder);
    return 0;
}

int folder_walk(const char *path, void (*visit)(const struct folder_entry *, void *), void *context)
{
    struct walk walk = {.home = {.path = path}, .visit = visit, .context = context};
    struct statx status;
    const int error = walk_home(&walk);
    walk.home = folder_home(path);
    if (error != 0 || !walk.home.tag[0])
        return error;
    /* A new folder often gets the inode of one that was removed, but must not get its profiles. */
    if (syscall(SYS_statx, AT_FDCWD, path, 0, STATX_BTIME, &status) == 0 &&
        (status.stx_mask & STATX_BTIME))
        walk.since_unix_ns =
            (uint64_t)status.stx_btime.tv_sec * 1000000000 + status.stx_btime.tv_nsec;
    (void)walk_home(&walk);
    return 0;
}

void group_format(char group[NAME_MAX_BYTES], uint64_t serial)
{
    (void)snprintf(group, NAME_MAX_BYTES, "%ld.%" PRIu64, (long)getpid(), serial);
}

bool segment_is_awaited(const struct summary *summary)
{
    return (summary->contended || strstr(summary->group, GROUP_COLLECTED)) &&
           process_exists(strtol(summary->group, NULL, 10));
}

struct candidate {
    uint64_t started_unix_ns;
    uint64_t bytes;
    uint64_t name_hash; /* 0 unless the user chose the name */
    bool contended;
    char file_name[FILE_NAME_MAX];
};

/* The finished profiles that may stay so far, newest first. */
struct pruning {
    struct candidate kept[KEEP_FINISHED + 1];
    unsigned count;
    unsigned left_to_groups;
    uid_t user;
    uint64_t most_bytes;
};

static uint64_t hash_name(const char *name)
{
    uint64_t hash = 1;
    for (; *name; name++)
        hash = hash * UINT64_C(0x100000001b3) + (unsigned char)*name;
    return hash;
}

/* A script that inherits a name must not fill the folder with empty profiles of that name. */
static bool is_uneventful(const struct pruning *pruning, unsigned at)
{
    const struct candidate *candidate = &pruning->kept[at];
    if (candidate->contended)
        return false;
    for (unsigned newer = 0; newer < at; newer++) {
        if (pruning->kept[newer].name_hash == candidate->name_hash)
            return true;
    }
    return candidate->name_hash == 0;
}

static void enforce_limits(struct pruning *pruning, int folder)
{
    unsigned uneventful = 0;
    uint64_t bytes = 0;
    for (unsigned at = 0; at < pruning->count;) {
        struct candidate *candidate = &pruning->kept[at];
        if (at < KEEP_FINISHED && (at == 0 || bytes + candidate->bytes <= pruning->most_bytes) &&
            (!is_uneventful(pruning, at) || ++uneventful <= KEEP_UNEVENTFUL)) {
            bytes += candidate->bytes;
            at++;
            continue;
        }
        (void)unlinkat(folder, candidate->file_name, 0);
        pruning->count--;
        memmove(candidate, candidate + 1, (pruning->count - at) * sizeof *candidate);
    }
}

static bool is_abandoned(const struct folder_entry *entry)
{
    static const char blank[sizeof entry->summary.magic];
    return memcmp(entry->summary.magic, blank, sizeof blank) == 0 &&
           time(NULL) - entry->status.st_mtime >= UNFINISHED_SECONDS;
}

static void consider(const struct folder_entry *entry, void *context)
{
    struct pruning *pruning = context;
    const struct summary *summary = &entry->summary;
    size_t name_size = strlen(entry->file_name) + 1;
    if (entry->running || entry->status.st_uid != pruning->user || name_size > FILE_NAME_MAX)
        return;
    if (!entry->readable) {
        if (is_abandoned(entry))
            (void)unlinkat(entry->folder, entry->file_name, 0);
        return;
    }
    if (segment_is_awaited(summary) && ++pruning->left_to_groups <= KEEP_FOR_GROUPS)
        return;

    unsigned at = pruning->count++;
    for (; at > 0 && pruning->kept[at - 1].started_unix_ns < summary->started_unix_ns; at--)
        pruning->kept[at] = pruning->kept[at - 1];
    pruning->kept[at] = (struct candidate){
        .started_unix_ns = summary->started_unix_ns,
        .bytes = (uint64_t)entry->status.st_blocks * BLOCK_BYTES,
        .name_hash = summary->flags & HEADER_NAMED ? hash_name(summary->name) : 0,
        .contended = summary->contended != 0,
    };
    memcpy(pruning->kept[at].file_name, entry->file_name, name_size);
    enforce_limits(pruning, entry->folder);
}

static bool is_due_for_pruning(int folder)
{
    alignas(struct dirent64) char names[UNCROWDED_BYTES];
    struct stat status;
    struct timespec now;
    if (getdents64(folder, names, sizeof names) <= 0 ||
        getdents64(folder, names, sizeof(struct dirent64)) <= 0 || fstat(folder, &status) != 0)
        return true;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    const uint64_t random = (uint64_t)now.tv_nsec * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    return random % ((uint64_t)status.st_size / BYTES_PER_FILE + 1) < FILES_PER_START;
}

void folder_prune(const char *path, bool may_call_fstatfs)
{
    struct pruning pruning = {.user = geteuid(), .most_bytes = (uint64_t)KEEP_FINISHED_MIB << 20};
    struct statfs status = {0};
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    const bool due = is_due_for_pruning(folder);
    if (may_call_fstatfs)
        (void)fstatfs(folder, &status);
    (void)close(folder);
    const uint64_t share = status.f_blocks * (uint64_t)status.f_bsize / 8 * KEEP_FOLDER_EIGHTHS;
    if (share != 0 && share < pruning.most_bytes)
        pruning.most_bytes = share;
    if (due)
        (void)walk_home(
            &(struct walk){.home = {.path = path}, .visit = consider, .context = &pruning});
}

int64_t clock_offset_ns(void)
{
    static const char clock_name[] = "monotonic";
    char text[128] = "";
    int file = open("/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    const ssize_t length = read(file, text, sizeof text - 1);
    (void)close(file);
    if (length < 0 || strncmp(text, clock_name, strlen(clock_name)) != 0)
        return 0;
    char *rest;
    const int64_t seconds = strtol(text + strlen(clock_name), &rest, 10);
    return seconds * 1000000000 + strtol(rest, NULL, 10);
}

struct search {
    pid_t pid;
    uint64_t started_ns; /* of the best so far */
    char *path;
};

static void keep_newest(const struct folder_entry *entry, void *context)
{
    struct search *search = context;
    const struct summary *summary = &entry->summary;
    if (entry->readable && entry->running && entry->status.st_uid == geteuid() &&
        summary->pid == search->pid && summary->started_ns > search->started_ns &&
        shares_our_pids(summary) &&
        snprintf(search->path, PATH_MAX, "%s/%s", entry->folder_path, entry->file_name) < PATH_MAX)
        search->started_ns = summary->started_ns;
}

bool server_find_profile(const char *folder, pid_t pid, char path[PATH_MAX])
{
    struct search search = {.pid = pid, .path = path};
    path[0] = '\0';
    (void)folder_walk(folder, keep_newest, &search);
    return search.started_ns != 0;
}
