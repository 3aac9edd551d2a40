#include "tools/proc/paths.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/proc/files.h"

/* Linux 5.6 has openat2() and its RESOLVE_IN_ROOT, which the headers of older systems lack. */
enum {
    CALL_OPENAT2 = 437,
    IN_ROOT = 0x10
};

int process_open_path(int32_t pid, const char *path, int flags)
{
    flags |= O_CLOEXEC | (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY);
    const uint64_t how[] = {(unsigned)flags, 0, IN_ROOT};
    const int base = open(proc_path(pid, *path == '/' ? "root" : "cwd").text, O_PATH | O_CLOEXEC);
    if (base < 0)
        return -1;
    /* /var/run is a link to /run, by which the process means its own. */
    int file = *path == '/' ? (int)syscall(CALL_OPENAT2, base, path, how, sizeof how) : -1;
    if (file < 0)
        file = openat(base, path + strspn(path, "/"), flags);
    (void)close(base);
    return file;
}
