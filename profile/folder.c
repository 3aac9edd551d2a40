#include "profile/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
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

bool is_segment_name(const char *name)
{
    if (strncmp(name, SEGMENT_PREFIX, strlen(SEGMENT_PREFIX)) != 0)
        return false;
    const char *pid = name + strlen(SEGMENT_PREFIX);
    size_t digits = strspn(pid, "0123456789");
    if (digits == 0 || pid[digits] != '.')
        return false;
    const char *suffix = pid + digits + 1;
    return strspn(suffix, "0123456789abcdef") == SUFFIX_DIGITS && suffix[SUFFIX_DIGITS] == '\0';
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

static void visit_file(int folder, const char *name,
                       void (*visit)(const struct folder_entry *, void *), void *context)
{
    struct folder_entry entry = {.file_name = name, .folder = folder};
    entry.file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (entry.file < 0)
        return;
    if (fstat(entry.file, &entry.status) == 0 && S_ISREG(entry.status.st_mode)) {
        entry.readable = segment_read_summary(entry.file, &entry.summary);
        if (!entry.readable && time(NULL) - entry.status.st_mtime < UNFINISHED_SECONDS &&
            entry.status.st_size == 0)
            entry.running = true; /* its maker may not have locked it yet */
        else
            entry.running = segment_is_running(entry.file, entry.readable ? &entry.summary : NULL);
        visit(&entry, context);
    }
    (void)close(entry.file);
}

int folder_walk(const char *path, void (*visit)(const struct folder_entry *, void *), void *context)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno;
    alignas(struct dirent64) char buffer[4096];
    ssize_t size;
    while ((size = getdents64(folder, buffer, sizeof buffer)) > 0) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *item = (const void *)(buffer + at);
            at += item->d_reclen;
            if ((item->d_type == DT_REG || item->d_type == DT_UNKNOWN) &&
                is_segment_name(item->d_name))
                visit_file(folder, item->d_name, visit, context);
        }
    }
    (void)close(folder);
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
        (void)folder_walk(path, consider, &pruning);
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
    const char *folder;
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
        snprintf(search->path, PATH_MAX, "%s/%s", search->folder, entry->file_name) < PATH_MAX)
        search->started_ns = summary->started_ns;
}

bool server_find_profile(const char *folder, pid_t pid, char path[PATH_MAX])
{
    struct search search = {.folder = folder, .pid = pid, .path = path};
    path[0] = '\0';
    (void)folder_walk(folder, keep_newest, &search);
    return search.started_ns != 0;
}
