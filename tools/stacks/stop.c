/*
 * PTRACE_SEIZE and PTRACE_INTERRUPT send no signal and start no group stop, so if we are killed,
 * the kernel lets the thread run on.
 */
#include "tools/stacks/stop.h"

#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "tools/cli/units.h"
#include "tools/proc/tasks.h"

enum {
    /* In a stop's status, the signal is below this bit, and the ptrace event from it upwards. */
    EVENT_SHIFT = 8
};

struct errand {
    struct thread_stack *copy;
    uint64_t deadline_ns;
    bool done;
};

static bool get_registers(int32_t thread, void *registers, size_t size)
{
    struct iovec room = {registers, size};
    /* A 32-bit program has fewer. */
    return ptrace(PTRACE_GETREGSET, thread, (void *)NT_PRSTATUS, &room) == 0 &&
           room.iov_len == size;
}

static bool copy_registers(struct thread_stack *copy)
{
#if defined(__x86_64__)
    struct user_regs_struct r;
    if (!get_registers(copy->thread, &r, sizeof r))
        return false;
    const uint64_t in_order[] = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                 r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
    memcpy(copy->registers, in_order, sizeof in_order);
    copy->register_count = sizeof in_order / sizeof *in_order;
    copy->pc = r.rip;
    /*
     * The thread may have entered epoll_wait, or a call like it, just as we stopped it. This code
     * of the kernel's makes it repeat the call, unless a signal handler runs and EINTR is due.
     */
    const long restart_unless_handled = -514;
    if ((long)r.orig_rax >= 0 && r.orig_rax != SYS_close && (long)r.rax == -EINTR)
        (void)ptrace(PTRACE_POKEUSER, copy->thread, offsetof(struct user_regs_struct, rax),
                     restart_unless_handled);
#elif defined(__aarch64__)
    struct user_regs_struct r;
    if (!get_registers(copy->thread, &r, sizeof r))
        return false;
    memcpy(copy->registers, r.regs, sizeof r.regs);
    copy->registers[REGISTER_SP] = r.sp;
    copy->register_count = REGISTER_SP + 1;
    copy->pc = r.pc;
#elif defined(__powerpc64__)
    enum {
        LINK_REGISTER = 65
    };
    struct pt_regs r;
    if (!get_registers(copy->thread, &r, sizeof r))
        return false;
    memcpy(copy->registers, r.gpr, sizeof r.gpr);
    copy->registers[LINK_REGISTER] = r.link;
    copy->register_count = LINK_REGISTER + 1;
    copy->pc = r.nip;
#else
    (void)get_registers;
#endif
    copy->sp = copy->registers[REGISTER_SP];
    return copy->register_count > 0;
}

/* WNOWAIT leaves a signal that the thread stopped for in place, to be delivered if we die. */
static bool await_stop(const struct errand *errand, siginfo_t *stop)
{
    sigset_t child;
    (void)sigemptyset(&child);
    (void)sigaddset(&child, SIGCHLD);
    for (;;) {
        stop->si_pid = 0;
        if (waitid(P_PID, (id_t)errand->copy->thread, stop,
                   WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
            return false;
        if (stop->si_pid != 0)
            return stop->si_code == CLD_TRAPPED;
        if (monotonic_ns() >= errand->deadline_ns)
            return false;
        /* No SIGCHLD comes if we were started with it ignored. */
        (void)sigtimedwait(&child, NULL, &(struct timespec){0, (long)NS_PER_MS});
    }
}

static void *trace_thread(void *context)
{
    struct errand *errand = context;
    struct thread_stack *copy = errand->copy;
    siginfo_t stop;
    if (ptrace(PTRACE_SEIZE, copy->thread, NULL, NULL) != 0 ||
        ptrace(PTRACE_INTERRUPT, copy->thread, NULL, NULL) != 0 || !await_stop(errand, &stop))
        return NULL;
    errand->done = copy_registers(copy);
    copy->word_count = task_read_memory(copy->thread, copy->sp, copy->words,
                                        copy->word_count * sizeof *copy->words) /
                       sizeof *copy->words;
    (void)task_read_memory(copy->thread, copy->sp - sizeof copy->red_zone, copy->red_zone,
                           sizeof copy->red_zone);
    intptr_t signal = stop.si_status >> EVENT_SHIFT ? 0 : stop.si_status;
    (void)ptrace(PTRACE_DETACH, copy->thread, NULL, (void *)signal);
    return NULL;
}

/*
 * A thread that has not stopped, such as one in disk sleep, cannot be detached from. So the tracer
 * is a thread of ours, whose end lets it go. Signals wait meanwhile, Ctrl-Z above all.
 */
bool thread_stop_and_copy(struct thread_stack *copy, uint64_t patience_ns)
{
    struct errand errand = {copy, monotonic_ns() + patience_ns, false};
    pthread_t tracer;
    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&tracer, NULL, trace_thread, &errand) == 0)
        (void)pthread_join(tracer, NULL);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return errand.done;
}
