/*
 * A program without threads only has to keep its signal handlers out. In any other, a helper thread
 * gives up the shared table of descriptors, does the job and exits.
 *
 * A helper process would not do. It would hold all the host's files open, wait() could find it, it
 * could become the init of a new pid namespace, and it may not count a thread that has changed
 * users.
 */
#include "interpose/platform/apart.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>

#include "backends/system.h"

enum {
    STACK_BYTES = 32768,
    UNSHARE_FIRST = 2, /* CLOSE_RANGE_UNSHARE */
    /*
     * CLONE_VFORK would deadlock with a debugger that stops the helper first. Without
     * CLONE_SYSVSEM, qemu-user refuses, which is as well: it would forget what it knows of the
     * host's descriptors.
     */
    HELPER_FLAGS =
        CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID
};

/* Under this name sanitizers do not take it for a fork. */
extern int glibc_clone(int (*)(void *), void *, int, void *, ...) __asm__("__clone");

struct errand {
    apart_job *job;
    void *context;
    long thread;
    bool done;
};

static int help(void *argument)
{
    struct errand *errand = argument;
    /* Unlike unshare(), this does not copy a large table only to empty it. */
    if (system_call(SYS_close_range, 0, UINT32_MAX, UNSHARE_FIRST, 0, 0, 0) != 0)
        return 0;
    if (errand->job)
        errand->job(errand->context, errand->thread);
    errand->done = true;
    return 0;
}

static bool run_in_helper(apart_job *job, void *context)
{
    struct errand errand = {job, context, system_call(SYS_gettid, 0, 0, 0, 0, 0, 0), false};
    const long stack = system_call(SYS_mmap, 0, STACK_BYTES, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack < 0)
        return false;
    _Atomic uint32_t running = 1;
    const int helper =
        glibc_clone(help, (char *)stack + STACK_BYTES, HELPER_FLAGS, &errand, NULL, NULL, &running);
    /* Acquire: the kernel clears the word after all that the helper wrote. */
    while (helper > 0 && atomic_load_explicit(&running, memory_order_acquire) != 0)
        (void)futex_sleep(&running, 1, true, FUTEX_ANYONE, NULL);
    (void)system_call(SYS_munmap, stack, STACK_BYTES, 0, 0, 0, 0);
    return errand.done;
}

/* The folder has two links, and one for each thread. glibc knows nothing of clone() or of forks. */
bool apart_is_alone(void)
{
    struct stat tasks = {0};
    return system_call(SYS_newfstatat, AT_FDCWD, (long)"/proc/self/task", (long)&tasks, 0, 0, 0) ==
                   0
               ? tasks.st_nlink == 3
               : __libc_single_threaded;
}

bool apart_try(void)
{
    return run_in_helper(NULL, NULL);
}

bool apart_run(apart_job *job, void *context)
{
    const uint64_t all = UINT64_MAX;
    uint64_t before;
    const int saved = errno;
    /* The helper inherits the mask, so no handler ever runs on it. */
    const bool masked =
        system_allows(SYS_rt_sigprocmask) && system_call(SYS_rt_sigprocmask, SIG_BLOCK, (long)&all,
                                                         (long)&before, sizeof all, 0, 0) == 0;
    bool done = apart_is_alone();
    if (done)
        job(context, 0);
    else
        done = masked && system_allows(SYS_close_range) && run_in_helper(job, context);
    if (masked)
        (void)system_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&before, 0, sizeof all, 0, 0);
    errno = saved;
    return done;
}
