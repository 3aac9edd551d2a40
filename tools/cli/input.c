#include "tools/cli/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/cli/memory.h"

int open_regular(const char *path, struct stat *status)
{
    const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    /* Merely opening some devices acts on them; O_PATH does not open. */
    int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return -1;
    int file = -1;
    int error = EINVAL;
    if (fstat(handle, status) == 0 && S_ISREG(status->st_mode)) {
        char *same_file = format_text("/proc/self/fd/%d", handle);
        file = open(same_file, flags);
        if (file < 0 && errno == ENOENT) /* /proc is not mounted */
            file = open(path, flags);
        error = errno;
        free(same_file);
    }
    (void)close(handle);
    errno = error;
    return file;
}
