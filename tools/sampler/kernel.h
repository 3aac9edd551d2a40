/* Recognises threads that queue for a lock inside the kernel, where no hook can see them. */
#ifndef SPINSHIM_TOOLS_SAMPLER_KERNEL_H
#define SPINSHIM_TOOLS_SAMPLER_KERNEL_H

#include "tools/proc/tasks.h"

enum kernel_lock {
    KERNEL_LOCK_NONE,
    KERNEL_LOCK_ADDRESS_SPACE,
    KERNEL_LOCK_INODE,
    KERNEL_LOCK_FILE_POSITION,
    KERNEL_LOCK_NETWORK,
    KERNEL_LOCK_OTHER,
    KERNEL_LOCK_FILE, /* flock() and its like */
    KERNEL_LOCK_COUNT
};

extern const char *const kernel_lock_names[KERNEL_LOCK_COUNT];

/* For a thread that is blocked in `call`. */
enum kernel_lock kernel_lock_awaited(int32_t thread, const struct task_call *call);

#endif
