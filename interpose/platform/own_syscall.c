/*
 * The library exports a syscall() of its own, which its own calls must not reach. So this replaces
 * the system_call() of backends/system.c, and the build renames any other call to the last function
 * here. Neither needs a symbol to have been looked up.
 */
#include <errno.h>
#include <stdarg.h>
#include <unistd.h>

#include "backends/system.h"
#include "interpose/platform/forward.h"

enum {
    ARGUMENTS = 6,
    LAST_ERROR = 4095
};

#if !CAN_FORWARD
long unhooked_syscall(long number, ...) __asm__("syscall");
#endif

long system_call(long number, long a, long b, long c, long d, long e, long f)
{
#if !CAN_FORWARD
    const int saved = errno;
    long result = unhooked_syscall(number, a, b, c, d, e, f);
    if (result == -1)
        result = -errno;
    errno = saved;
    return result;
#elif defined(__x86_64__)
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#else
    register long r0 __asm__("r0") = number;
    register long r3 __asm__("r3") = a;
    register long r4 __asm__("r4") = b;
    register long r5 __asm__("r5") = c;
    register long r6 __asm__("r6") = d;
    register long r7 __asm__("r7") = e;
    register long r8 __asm__("r8") = f;
    __asm__ volatile("sc\n bns+ 1f\n neg %1, %1\n 1:"
                     : "+r"(r0), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r6), "+r"(r7), "+r"(r8)
                     :
                     : "r9", "r10", "r11", "r12", "cr0", "ctr", "xer", "memory");
    return r3;
#endif
}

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
