/*
 * Runtimes that have locks of their own sleep through libc's syscall(). Their futex waits are
 * timed, and a backend may look at the word first (look.h). Any other call goes on by a jump, as if
 * this library were not there.
 */
#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "interpose/hosts/futex/look.h"
#include "interpose/platform/forward.h"
#include "interpose/platform/glibc.h"
#include "interpose/platform/sandbox.h"
#include "interpose/platform/symbols.h"
#include "interpose/record/callers.h"
#include "interpose/record/thread.h"
#include "interpose/record/wakes.h"

#if CAN_FORWARD

#define SPELLING(number) SPELLING_OF(number)
#define SPELLING_OF(number) #number

enum {
    OPERATION_LOCK_PI2 = 13 /* newer than some kernels' headers */
};

typedef long syscall_function(long number, ...);

HIDDEN syscall_function watched_syscall;
FOR_ASSEMBLY syscall_function *before_syscall(long number, long first, long second, long third);
FOR_ASSEMBLY long futex_hook(long number, void *word, long operation, long value, long fourth,
                             long fifth, long sixth);

/* Relaxed: every thread that looks it up finds the same function. */
FOR_ASSEMBLY syscall_function *_Atomic next_syscall = watched_syscall;

/* For the first call of all, and for those that may install a seccomp filter or rename a thread. */
syscall_function *before_syscall(long number, long first, long second, long third)
{
    if ((int)number == SYS_prctl || (int)number == SYS_seccomp)
        sandbox_notice((int)number, first, second, third);
    if ((int)number == SYS_prctl && (int)first == PR_SET_NAME)
        thread_note_name(NULL);
    if (RELAXED_LOAD(&next_syscall) == watched_syscall)
        RELAXED_STORE(&next_syscall, (syscall_function *)symbol_next("syscall").address);
    return RELAXED_LOAD(&next_syscall);
}

__asm__(FORWARDER(watched_syscall, before_syscall) ".hidden watched_syscall");

/* The build renames the library's own calls of syscall(), so that they do not come here. */
#undef syscall

// clang-format off
#if defined(__x86_64__)
__asm__(ASSEMBLY_FUNCTION(syscall,
    "endbr64\n"
    "cmp $" SPELLING(SYS_futex) ", %edi\n"
    "je futex_hook\n"
    "cmp $" SPELLING(SYS_prctl) ", %edi\n"
    "je watched_syscall\n"
    "cmp $" SPELLING(SYS_seccomp) ", %edi\n"
    "je watched_syscall\n"
    "jmp *next_syscall(%rip)\n"));
#elif defined(__aarch64__)
__asm__(ASSEMBLY_FUNCTION(syscall,
    "hint 34\n"
    "cmp w0, " SPELLING(SYS_futex) "\n"
    "b.eq futex_hook\n"
    "cmp w0, " SPELLING(SYS_prctl) "\n"
    "b.eq watched_syscall\n"
    "cmp w0, " SPELLING(SYS_seccomp) "\n"
    "b.eq watched_syscall\n"
    "adrp x16, next_syscall\n"
    "ldr x16, [x16, :lo12:next_syscall]\n"
    "br x16\n"));
#else
__asm__(ASSEMBLY_FUNCTION(syscall,
    FIND_TOC(syscall)
    "cmpwi 3, " SPELLING(SYS_futex) "\n"
    "bne 1f\n"
    "b futex_hook\n"
    "nop\n"
    "1: addis 12, 2, watched_syscall@toc@ha\n"
    "addi 12, 12, watched_syscall@toc@l\n"
    "cmpwi 3, " SPELLING(SYS_prctl) "\n"
    "beq 2f\n"
    "cmpwi 3, " SPELLING(SYS_seccomp) "\n"
    "beq 2f\n"
    "addis 12, 2, next_syscall@toc@ha\n"
    "ld 12, next_syscall@toc@l(12)\n"
    "2: mtctr 12\n"
    "bctr\n"));
#endif
// clang-format on

static bool looks_held(long value)
{
    return (uint32_t)value == FUTEX_HELD || (uint32_t)value == FUTEX_AWAITED;
}

/*
 * A task that clone() made may share its maker's thread-local storage, and must leave that alone.
 * It runs on a stack that is not the thread's, but so do coroutines and signal handlers.
 */
static bool is_glibcs_thread(void)
{
    return callers_stack_top((uintptr_t)__builtin_frame_address(0)) != 0 ||
           (system_allows(SYS_gettid) && system_call(SYS_gettid, 0, 0, 0, 0, 0, 0) == thread_id());
}

static void end(struct sleep *sleep, long result)
{
    const int error = result == -1 ? errno : 0;
    sleep_end(sleep, error == 0 || error == ETIMEDOUT || error == EINTR,
              error == 0           ? SLEEP_WOKEN
              : error == ETIMEDOUT ? SLEEP_TIMED_OUT
                                   : SLEEP_CUT_SHORT);
}

static void note_wake(const void *word, enum queue queue, uint64_t woken, const void *caller)
{
    wakes_note(KIND_FUTEX, word, woken > 1);
    const struct debt debt = blame_release(word, queue);
    if (debt.ns > 0 && is_glibcs_thread())
        blame_charge(&debt, &(struct origin){.kind = KIND_FUTEX, .caller = caller, .lock = word},
                     !wakes_is_fellow(word));
}

/* Some operations have a second word, with a count of the sleepers to wake there or move there. */
static SLOW_PATH void note_wakes(int command, enum queue queue, const void *word, uint32_t count,
                                 const void *second, uint32_t second_count, const void *caller)
{
    if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET || command == FUTEX_UNLOCK_PI) {
        note_wake(word, queue, command == FUTEX_UNLOCK_PI ? 1 : count, caller);
    } else if (command == FUTEX_WAKE_OP) {
        note_wake(word, queue, count, caller);
        note_wake(second, queue, second_count, caller);
    } else if (command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE ||
               command == FUTEX_CMP_REQUEUE_PI) {
        note_wake(word, queue, (uint64_t)count + second_count, caller);
        blame_requeue(word, second, queue, (uint64_t)count + second_count);
    }
}

long futex_hook(long number, void *word, long operation, long value, long fourth, long fifth,
                long sixth)
{
    const int command = (int)operation & FUTEX_CMD_MASK;
    const bool locks = command == FUTEX_LOCK_PI || command == OPERATION_LOCK_PI2;
    const bool plain = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
    const bool waits = locks || plain || command == FUTEX_WAIT_REQUEUE_PI;
    const bool recorded =
        !(modes() & (MODE_OFF | MODE_SAMPLING)) && segment.header && (!waits || is_glibcs_thread());
    const enum queue queue = queue_of(!(operation & FUTEX_PRIVATE_FLAG));
    struct sleep sleep;
    if (recorded && waits) {
        const struct origin origin = {
            .kind = KIND_FUTEX, .caller = CALLER(), .lock = word, .queue = queue};
        sleep_begin(&sleep, &origin, locks || looks_held(value));
        if (plain && fourth == 0 && (uint32_t)value == FUTEX_AWAITED &&
            futex_changes_soon(&sleep, &origin)) {
            sleep_end(&sleep, 0, SLEEP_CUT_SHORT);
            errno = EAGAIN;
            return -1;
        }
    } else if (recorded) {
        note_wakes(command, queue, word, (uint32_t)value, (const void *)fifth, (uint32_t)fourth,
                   CALLER());
    }
    const long result =
        RELAXED_LOAD(&next_syscall)(number, word, operation, value, fourth, fifth, sixth);
    if (recorded && waits)
        end(&sleep, result);
    return result;
}

#endif
