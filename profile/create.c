/* Making the segment's file. This runs once, before the host's main(). */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "profile/folder.h"
#include "profile/writer.h"

enum {
    NAME_TRIES = 8
};

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    (void)clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* O_EXCL never follows a link, and never opens what somebody else left or planted. */
static int create_file(const char *folder, char path[PATH_MAX])
{
    int file = -1;
    errno = EEXIST;
    for (unsigned tries = 0; file < 0 && errno == EEXIST && tries < NAME_TRIES; tries++) {
        uint64_t suffix = key_mix((uintptr_t)path + tries, read_clock(CLOCK_MONOTONIC)) >> 32;
        if (snprintf(path, PATH_MAX, "%s/" SEGMENT_PREFIX "%ld.%08" PRIx64, folder, (long)getpid(),
                     suffix) >= PATH_MAX)
            errno = ENAMETOOLONG;
        else
            file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    }
    return file;
}

static int map_file(int file)
{
    const struct geometry *geometry = &segment.geometry;
    struct stat status;
    /* The lock comes before the size: folder_walk() takes an empty file to be in use. */
    (void)flock(file, LOCK_SH | LOCK_NB);
    if (fstat(file, &status) == 0 && (status.st_mode & ALLPERMS) != (S_IRUSR | S_IWUSR))
        (void)fchmod(file, S_IRUSR | S_IWUSR); /* whatever the umask */
    if (ftruncate(file, (off_t)geometry->size) != 0)
        return errno;
    bool allocated = fallocate(file, 0, 0, (off_t)geometry->fixed_size) == 0;
    if (!allocated && (errno == ENOSPC || errno == EDQUOT))
        return errno;
    void *base = mmap(NULL, geometry->size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (base == MAP_FAILED)
        return errno;
    segment.header = base;
    if (allocated || segment_commit(0, geometry->fixed_size))
        return 0;
    segment.header = NULL;
    (void)munmap(base, geometry->size);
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

int segment_create(const char *folder, uint32_t mebibytes)
{
    char path[PATH_MAX];
    struct rlimit limit;
    struct stat namespace;
    if (!geometry_for((uint64_t)mebibytes << 20, &segment.geometry))
        return EINVAL;
    /* Going past the limit would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < segment.geometry.size)
        return EFBIG;
    segment.page_size = (size_t)sysconf(_SC_PAGESIZE);

    folder_prune(folder);
    int file = create_file(folder, path);
    if (file < 0)
        return errno;
    int error = map_file(file);
    (void)close(file);
    if (error != 0) {
        (void)unlink(path);
        return error;
    }

    struct summary *summary = &segment.header->summary;
    summary->version = SEGMENT_VERSION;
    summary->flags = lock_has_lasted(path) ? 0 : HEADER_ALIVE_BY_PID;
    summary->size = segment.geometry.size;
    summary->started_unix_ns = read_clock(CLOCK_REALTIME);
    summary->started_ns = read_clock(CLOCK_MONOTONIC);
    summary->pid = getpid();
    if (stat("/proc/self/ns/pid", &namespace) == 0)
        summary->pid_namespace = namespace.st_ino;
    return 0;
}

void segment_publish(void)
{
    /* Release: a reader that finds the magic finds the rest of the header. */
    atomic_thread_fence(memory_order_release);
    memcpy(segment.header->summary.magic, SEGMENT_MAGIC, sizeof segment.header->summary.magic);
}
