/*
 * The folder of segments, for the library and the command alike. Nothing here allocates.
 *
 * A running program holds a shared flock on its segment. The mapping keeps the lock alive without
 * a descriptor, in every fork, until the last of them is gone, however it ends.
 */
#ifndef SPINSHIM_PROFILE_FOLDER_H
#define SPINSHIM_PROFILE_FOLDER_H

#include <limits.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/types.h>

#include "profile/layout.h"

#define FOLDER_DEFAULT "/dev/shm"
#define SEGMENT_PREFIX "spinshim."

/* What folder_prune() leaves to one user, besides the profiles of running programs. */
enum {
    KEEP_FINISHED = 24,
    KEEP_FINISHED_MIB = 24,  /* of memory really used; the newest one stays whatever its size */
    KEEP_FOLDER_EIGHTHS = 1, /* and no more of a small folder, or new profiles could not grow */
    KEEP_UNEVENTFUL = 2      /* of them, those with neither contention nor a name of their own */
};

/* How many more may wait for the commands that started them. Each slows every start-up a little. */
enum {
    KEEP_FOR_GROUPS = 256
};

/*
 * How much of the folder must stay free for the host. A profile may still start when others have
 * stopped growing, so that it can at least tell of the waits that it had no room for.
 */
enum {
    HOST_PERCENT_TO_GROW = 65,
    HOST_PERCENT_TO_START = 55,
    HOST_BYTES_AT_MOST = 1 << 30,
    /* The header, the schema, the index and a few records. */
    SMALLEST_USEFUL_SIZE = 32768
};

/* The free bytes beyond the host's share. */
static inline uint64_t folder_spare(const struct statfs *status, unsigned host_percent)
{
    const uint64_t free_bytes = status->f_bavail * (uint64_t)status->f_bsize;
    uint64_t kept = status->f_blocks * (uint64_t)status->f_bsize / 100 * host_percent;
    kept = kept < HOST_BYTES_AT_MOST ? kept : HOST_BYTES_AT_MOST;
    return free_bytes > kept ? free_bytes - kept : 0;
}

/* Ends the name of a group whose command takes finished members away as it goes. */
#define GROUP_COLLECTED "+"

/*
 * Where the profiles of a folder really are. A write to a mapped file on a disk waits while the
 * disk is slow or frozen, and can end in SIGBUS. So nothing is ever written to such a folder: its
 * profiles lie in the default one, with a tag at the end of their names.
 */
struct home {
    const char *path;
    char tag[sizeof ".01234567"]; /* empty for a folder in memory */
};

struct home folder_home(const char *path);
bool folder_is_in_memory(const struct statfs *status);

struct folder_entry {
    const char *folder_path;
    const char *file_name;
    int folder; /* descriptors, valid during the visit */
    int file;
    struct stat status;
    bool running;
    bool readable; /* it is a segment of a known version, so `summary` is valid */
    struct summary summary;
};

/* Whether it is spinshim.PID.XXXXXXXX, with a tag or not. Any other file in the folder is the
 * user's own. */
bool is_segment_name(const char *name);

/*
 * Visits each regular file with such a name that the caller may read, in the folder and in its
 * home; never follows a link. Returns 0, or the errno of opening the folder.
 */
int folder_walk(const char *path, void (*visit)(const struct folder_entry *, void *),
                void *context);

/* Finds this user's newest running profile with that pid. Allocates nothing. */
bool server_find_profile(const char *folder, pid_t pid, char path[PATH_MAX]);

/* Reads the summary with its strings terminated; false if it is no segment of a known version. */
bool segment_read_summary(int file, struct summary *summary);

/* Whether any process still has the segment mapped. `summary` may be NULL. */
bool segment_is_running(int file, const struct summary *summary);

/*
 * Whether the command that started the program still lives and wants its profile: any profile if
 * the group is GROUP_COLLECTED, else one with contention. See group_format().
 */
bool segment_is_awaited(const struct summary *summary);

/*
 * Removes this user's oldest finished profiles, whatever their tags, beyond the limits above. In a
 * crowded folder only some calls do, picked at random, so that the average cost does not grow with
 * the crowd.
 */
void folder_prune(const char *path, bool may_call_fstatfs);

/* How far this process's CLOCK_MONOTONIC is ahead of the machine's, in a time namespace. */
int64_t clock_offset_ns(void);

/* The value for SPINSHIM_GROUP: the calling process's pid, a dot, and `serial`. */
void group_format(char group[NAME_MAX_BYTES], uint64_t serial);

#endif
