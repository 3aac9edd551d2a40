/*
 * The library exports a syscall() of its own, which its own calls must not reach. So the build
 * renames them to this function, which needs no symbol to have been looked up.
 */
#include <errno.h>
#include <stdarg.h>
#include <unistd.h>

#include "interpose/platform/forward.h"

enum {
    ARGUMENTS = 6,
    LAST_ERROR = 4095
};

#if !CAN_FORWARD
long unhooked_syscall(long number, ...) __asm__("syscall");
#endif

/* Returns the result, or -errno. */
static long enter_kernel(long number, const long argument[ARGUMENTS])
{
#if !CAN_FORWARD
    const long result = unhooked_syscall(number, argument[0], argument[1], argument[2], argument[3],
                                         argument[4], argument[5]);
    return result == -1 ? -errno : result;
#elif defined(__x86_64__)
    register long r10 __asm__("r10") = argument[3];
    register long r8 __asm__("r8") = argument[4];
    register long r9 __asm__("r9") = argument[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(argument[0]), "S"(argument[1]), "d"(argument[2]), "r"(r10), "r"(r8),
                       "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = argument[0];
    register long x1 __asm__("x1") = argument[1];
    register long x2 __asm__("x2") = argument[2];
    register long x3 __asm__("x3") = argument[3];
    register long x4 __asm__("x4") = argument[4];
    register long x5 __asm__("x5") = argument[5];
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#else
    register long r0 __asm__("r0") = number;
    register long r3 __asm__("r3") = argument[0];
    register long r4 __asm__("r4") = argument[1];
    register long r5 __asm__("r5") = argument[2];
    register long r6 __asm__("r6") = argument[3];
    register long r7 __asm__("r7") = argument[4];
    register long r8 __asm__("r8") = argument[5];
    __asm__ volatile("sc\n bns+ 1f\n neg %1, %1\n 1:"
                     : "+r"(r0), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r6), "+r"(r7), "+r"(r8)
                     :
                     : "r9", "r10", "r11", "r12", "cr0", "ctr", "xer", "memory");
    return r3;
#endif
}

/* Like libc's, it takes six arguments however many were given. */
long syscall(long number, ...)
{
    long arguments[ARGUMENTS];
    va_list list;
    va_start(list, number);
    for (unsigned i = 0; i < ARGUMENTS; i++)
        arguments[i] = va_arg(list, long);
    va_end(list);
    const long result = enter_kernel(number, arguments);
    if (result >= 0 || result < -LAST_ERROR)
        return result;
    errno = (int)-result;
    return -1;
}
