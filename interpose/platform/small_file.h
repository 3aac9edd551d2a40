/* Reading a file of /proc or /sys at start-up. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_SMALL_FILE_H
#define SPINSHIM_INTERPOSE_PLATFORM_SMALL_FILE_H

#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

enum {
    STATUS_MAX = 8192 /* for /proc/PID/status */
};

/* As much of it as fits, as a string; false if there is nothing. */
static inline bool small_file_read(const char *path, char *buffer, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, buffer, size - 1);
    if (file >= 0)
        (void)close(file);
    buffer[length > 0 ? length : 0] = '\0';
    return length > 0;
}

#endif
