/* Calls that rename a thread, lend its storage to a child, or jump out of a wait. */
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>

#include "interpose/platform/forward.h"
#include "interpose/platform/sandbox.h"
#include "interpose/platform/symbols.h"
#include "interpose/record/nesting.h"
#include "interpose/record/thread.h"

EXPORT int pthread_setname_np(pthread_t thread, const char *name)
{
    const int status = next()->pthread_setname_np(thread, name);
    if (status == 0)
        thread_note_name(pthread_equal(thread, pthread_self()) ? name : NULL);
    return status;
}

EXPORT int prctl(int option, ...)
{
    long arguments[4];
    va_list list;
    va_start(list, option);
    for (unsigned i = 0; i < 4; i++)
        arguments[i] = va_arg(list, long);
    va_end(list);
    sandbox_notice(SYS_prctl, option, arguments[0], arguments[1]);
    const int result =
        next()->prctl(option, arguments[0], arguments[1], arguments[2], arguments[3]);
    if (result == 0 && option == PR_SET_NAME)
        thread_note_name((const char *)arguments[0]);
    return result;
}

#if CAN_FORWARD

/* Exports `name`, which runs `action` and goes on by a jump. Relaxed: all find the same address. */
#define WATCH(name, action)                                                               \
    FOR_ASSEMBLY uintptr_t before_##name(const uintptr_t *first, long second, int third); \
    uintptr_t before_##name(const uintptr_t *first, long second, int third)               \
    {                                                                                     \
        static _Atomic uintptr_t target;                                                  \
        (void)first, (void)second, (void)third;                                           \
        action;                                                                           \
        if (RELAXED_LOAD(&target) == 0)                                                   \
            RELAXED_STORE(&target, symbol_next(#name).address);                           \
        return RELAXED_LOAD(&target);                                                     \
    }                                                                                     \
    __asm__(FORWARDER(name, before_##name))

/* glibc keeps the stack pointer in a jmp_buf under a secret, which one of our own gives away. */
static SLOW_PATH void note_jump(const uintptr_t *target)
{
    uintptr_t here;
    jmp_buf own;
#if defined(__x86_64__)
    const unsigned word = 6;
    const unsigned rotation = 17;
    __asm__ volatile("mov %%rsp, %0" : "=r"(here));
#elif defined(__aarch64__)
    const unsigned word = 13;
    const unsigned rotation = 0;
    __asm__ volatile("mov %0, sp" : "=r"(here));
#else
    const unsigned word = 0;
    const unsigned rotation = 0;
    __asm__ volatile("mr %0, 1" : "=r"(here));
#endif
    (void)_setjmp(own);
    const uintptr_t change = target[word] ^ ((const uintptr_t *)own)[word];
    levels_jump(here, here ^ (change >> rotation | change << (64 - rotation) % 64));
}

#define NOTE_JUMP (levels_are_open() ? note_jump(first) : (void)0)

WATCH(longjmp, NOTE_JUMP);
WATCH(_longjmp, NOTE_JUMP);
WATCH(siglongjmp, NOTE_JUMP);
WATCH(__longjmp_chk, NOTE_JUMP);
WATCH(vfork, thread_lend(CLONE_VM | CLONE_VFORK));
WATCH(clone, thread_lend(third));

#endif
