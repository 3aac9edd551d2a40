/*
 * Using a descriptor after start-up. The host may count on getting the lowest number, or dup2()
 * onto one that it never opened, so it must not be able to see ours even for a moment.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_APART_H
#define SPINSHIM_INTERPOSE_PLATFORM_APART_H

#include <stdbool.h>
#include <sys/syscall.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

/* `thread` is the caller's id, or 0 if the job runs in the caller itself. */
typedef void apart_job(void *context, long thread);

/*
 * Runs the job where no other thread shares its descriptors, and waits for it. The job may use the
 * caller's thread-local variables, and must close what it opens. False if it could not be run.
 * After start-up, call it between sandbox_enter() and sandbox_leave().
 */
bool apart_run(apart_job *job, void *context);

/*
 * If not, a job needs a helper thread, and the kernel lets that hold the host's first 64 files for
 * a moment. A close() of the host's may then be late to free a lock or a port. So where the user
 * has not asked for a job that recurs, do without it.
 */
bool apart_is_alone(void);

/* Whether a helper can be started. It is a trial for a seccomp filter. */
bool apart_try(void);

#define APART_NEEDS                                                                             \
    "a short-lived thread could not be started; that needs Linux 5.9, room under the limit on " \
    "tasks, and no seccomp filter in the way"

#endif
