/*
 * The library exports a syscall() of its own, which its own calls must not reach. So the build
 * renames them to this one, which needs no symbol to have been looked up.
 */
#include <errno.h>
#include <stdarg.h>
#include <unistd.h>

#include "backends/system.h"

enum {
    ARGUMENTS = 6,
    LAST_ERROR = 4095
};

/* For compat/old_systems.h. Like libc's, it takes six arguments however many were given. */
long syscall(long number, ...)
{
    long given[ARGUMENTS];
    va_list list;
    va_start(list, number);
    for (unsigned i = 0; i < ARGUMENTS; i++)
        given[i] = va_arg(list, long);
    va_end(list);
    const long result =
        system_call(number, given[0], given[1], given[2], given[3], given[4], given[5]);
    if (result >= 0 || result < -LAST_ERROR)
        return result;
    errno = (int)-result;
    return -1;
}
