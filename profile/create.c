/* Making the segment's file, or joining it. This runs once, when the library starts. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "profile/arena.h"
#include "profile/folder.h"
#include "profile/server.h"

enum {
    NAME_TRIES = 8,
    /* A segment that cannot ask the folder again takes this fraction of what was spare at first. */
    UNCHECKED_DIVISOR = 8
};

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    (void)clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static pid_t owner(void)
{
    return segment.server != 0 ? segment.server : getpid();
}

/* O_EXCL never follows a link, and never opens what somebody else left or planted. */
static int create_file(const struct home *home, char path[PATH_MAX])
{
    int file = -1;
    errno = EEXIST;
    for (unsigned tries = 0; file < 0 && errno == EEXIST && tries < NAME_TRIES; tries++) {
        uint64_t suffix = key_mix((uintptr_t)path + tries, read_clock(CLOCK_MONOTONIC)) >> 32;
        if (snprintf(path, PATH_MAX, "%s/" SEGMENT_PREFIX "%ld.%08" PRIx64 "%s", home->path,
                     (long)owner(), suffix, home->tag) >= PATH_MAX)
            errno = ENAMETOOLONG;
        else
            file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    }
    return file;
}

/* Notes how far the segment may grow. Returns why it may not start at all, or 0. */
static int measure_folder(int file)
{
    struct statfs status = {.f_type = TMPFS_MAGIC};
    if (segment.may_call(SYS_fstatfs))
        (void)fstatfs(file, &status);
    const uint64_t spare = folder_spare(&status, HOST_PERCENT_TO_GROW);
    segment.roomy = status.f_blocks == 0 || spare >= HOST_BYTES_AT_MOST;
    segment.folder_blocks = status.f_blocks;
    segment.unchecked_size = spare / UNCHECKED_DIVISOR;
    if (!folder_is_in_memory(&status))
        return EMEDIUMTYPE;
    return segment.roomy || folder_spare(&status, HOST_PERCENT_TO_START) >= SMALLEST_USEFUL_SIZE
               ? 0
               : ENOSPC;
}

static int map_file(int file, const char *path)
{
    struct stat status = {0};
    /* The lock comes before the size: folder_walk() takes an empty file to be in use. */
    (void)flock(file, LOCK_SH | LOCK_NB);
    if (fstat(file, &status) == 0 && (status.st_mode & ALLPERMS) != (S_IRUSR | S_IWUSR))
        (void)fchmod(file, S_IRUSR | S_IWUSR); /* whatever the umask */
    segment.inode = status.st_ino;
    text_copy(segment.file_name, sizeof segment.file_name, strrchr(path, '/') + 1);
    const int obstacle = measure_folder(file);
    if (obstacle != 0 && status.st_size == 0)
        return obstacle;
    if (ftruncate(file, (off_t)segment.size) != 0)
        return errno;
    void *base = mmap(NULL, segment.size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (base == MAP_FAILED)
        return errno;
    segment.header = base;
    if (segment_commit(0, SMALLEST_PAGE)) {
        segment_add_span(base, segment.size);
        return 0;
    }
    segment.header = NULL;
    (void)munmap(base, segment.size);
    return ENOSPC;
}

/* Some file systems, overlayfs for one, drop the lock with the descriptor. */
static bool lock_has_lasted(const char *path)
{
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return true;
    bool lasted = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    (void)close(file);
    return lasted;
}

static int plan(const char *folder, uint32_t mebibytes)
{
    struct rlimit limit;
    segment.size = (size_t)mebibytes << 20;
    if (!segment_size_is_valid(segment.size))
        return EINVAL;
    segment.geometry = arena_geometry(segment.size);
    text_copy(segment.folder, sizeof segment.folder, folder);
    /* Going past the limit would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < segment.size)
        return EFBIG;
    segment.page_size = (size_t)sysconf(_SC_PAGESIZE);
    return 0;
}

int segment_create(const char *folder, uint32_t mebibytes)
{
    char path[PATH_MAX];
    struct stat namespace;
    const struct home home = folder_home(folder);
    int error = plan(home.path, mebibytes);
    if (error != 0)
        return error;
    folder_prune(home.path, segment.may_call(SYS_fstatfs));
    int file = create_file(&home, path);
    if (file < 0)
        return errno;
    error = map_file(file, path);
    (void)close(file);
    if (error != 0) {
        (void)unlink(path);
        return error;
    }

    segment.header->geometry = segment.geometry;
    segment.header->switchable_kinds = KINDS_BY_DEFAULT; /* a host adds those that it hooks */
    segment.header->clock_offset_ns = clock_offset_ns();
    struct summary *summary = &segment.header->summary;
    summary->version = SEGMENT_VERSION;
    summary->flags = lock_has_lasted(path) ? 0 : HEADER_ALIVE_BY_PID;
    summary->size = segment.size;
    summary->started_unix_ns = read_clock(CLOCK_REALTIME);
    summary->started_ns = read_clock(CLOCK_MONOTONIC);
    summary->pid = owner();
    if (stat("/proc/self/ns/pid", &namespace) == 0)
        summary->pid_namespace = namespace.st_ino;
    return 0;
}

/* Two builds can write one segment only if they lay it out alike. */
static uint32_t writer_key(uint64_t key)
{
    const size_t sizes[] = {sizeof(struct header), sizeof(struct record), sizeof(struct detail),
                            sizeof(struct slot),   segment.size,          segment.geometry.arena};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        key = key_mix(key, sizes[i]);
    return (uint32_t)(key_of_text(key, SPINSHIM_VERSION) >> 32);
}

/* ENOENT if this process needs a profile of its own. */
static int join(const char *path, uint32_t key)
{
    struct header header;
    const size_t known = offsetof(struct header, notes);
    const int file = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (file < 0)
        return errno;
    int error = ENOENT;
    if (fstat(file, &status) == 0 && status.st_uid == geteuid() &&
        pread(file, &header, known, 0) == (ssize_t)known && header.server_birth != 0 &&
        header.summary.version == SEGMENT_VERSION && (header.summary.flags & HEADER_JOINED)) {
        if (header.writer_key == key && (size_t)status.st_size == segment.size)
            error = map_file(file, path);
        else if (pwrite(file, &(uint64_t){0}, sizeof header.server_birth,
                        offsetof(struct header, server_birth)) < 0)
            error = errno;
    }
    (void)close(file);
    return error;
}

int segment_join(const char *folder, uint32_t mebibytes, uint64_t key)
{
    char path[PATH_MAX];
    const uint64_t birth = process_birth(segment.server);
    const struct home home = folder_home(folder);
    key = key_of_text(key, home.tag);
    int error = birth != 0 ? plan(home.path, mebibytes) : ESRCH;
    if (error != 0)
        return error;
    error =
        server_find_profile(home.path, segment.server, path) ? join(path, writer_key(key)) : ENOENT;
    segment.joined = error == 0;
    if (error != ENOENT || (error = segment_create(folder, mebibytes)) != 0)
        return error;
    segment.header->summary.flags |= HEADER_JOINED;
    segment.header->server_birth = birth;
    segment.header->writer_key = writer_key(key);
    return 0;
}

int segment_reopen(void)
{
    char path[sizeof segment.folder + sizeof segment.file_name];
    struct stat status;
    (void)snprintf(path, sizeof path, "%s/%s", segment.folder, segment.file_name);
    const int file = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || (fstat(file, &status) == 0 && status.st_ino == segment.inode))
        return file;
    (void)close(file);
    errno = ENOENT;
    return -1;
}

void segment_publish(void)
{
    /* Release: a reader that finds the magic finds the rest of the header. */
    atomic_thread_fence(memory_order_release);
    memcpy(segment.header->summary.magic, SEGMENT_MAGIC, sizeof segment.header->summary.magic);
}
