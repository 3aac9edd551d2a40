#include "profile/server.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* In /proc/PID/stat, counted from the state, which follows the name. */
    FIELDS_BEFORE_BIRTH = 19
};

uint64_t process_birth(pid_t pid)
{
    char text[512];
    (void)snprintf(text, sizeof text, "/proc/%d/stat", pid);
    const int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    const ssize_t length = read(file, text, sizeof text - 1);
    (void)close(file);
    text[length > 0 ? length : 0] = '\0';
    const char *field = strrchr(text, ')');
    if (!field || strncmp(field, ") Z", 3) == 0)
        return 0;
    for (unsigned i = 0; field && i <= FIELDS_BEFORE_BIRTH; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

bool shares_our_pids(const struct summary *summary)
{
    struct stat namespace;
    return stat("/proc/self/ns/pid", &namespace) != 0 || summary->pid_namespace == namespace.st_ino;
}

bool server_is_alive(int file, const struct summary *summary)
{
    uint64_t birth = 0;
    return pread(file, &birth, sizeof birth, offsetof(struct header, server_birth)) ==
               sizeof birth &&
           birth != 0 && shares_our_pids(summary) && process_birth(summary->pid) == birth;
}
