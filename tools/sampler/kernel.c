#include "tools/sampler/kernel.h"

#include <fnmatch.h>
#include <sys/syscall.h>

const char *const kernel_lock_names[KERNEL_LOCK_COUNT] = {
    NULL, "mmap_lock", "inode lock", "file position lock", "rtnl_lock", "kernel lock", "file lock"};

/*
 * The kernel leaves its locking functions out of a thread's wchan, which thus names their caller.
 * These callers sleep for nothing but the lock. Kernels before 5.16 may name the lock's own code.
 */
static const char *const callers[KERNEL_LOCK_COUNT] = {
    [KERNEL_LOCK_ADDRESS_SPACE] =
        "@(vm_mmap_pgoff|*vm_munmap|do_mprotect_pkey|__mm_populate|do_madvise|madvise_lock|"
        "*sys_brk|*sys_mremap|do_mremap|do_mlock|do_user_addr_fault|do_page_fault|"
        "lock_mm_and_find_vma|*vma_start_write*|dup_mmap|mmap_*_lock*)",
    [KERNEL_LOCK_INODE] =
        "@(ext4_*_write_iter|ext4_dio_write_checks|shmem_file_write_iter|generic_file_write_iter|"
        "xfs_ilock|btrfs_inode_lock|open_last_lookups|lookup_open|lookup_slow|path_openat|"
        "walk_component|do_unlinkat|filename_unlinkat|filename_create|*lock_rename*|"
        "__start_renaming|start_dirop|do_truncate|iterate_dir)",
    [KERNEL_LOCK_FILE_POSITION] = "*fdget_pos",
    [KERNEL_LOCK_NETWORK] = "@(rtnl_lock*|rtnl_net_lock*)",
    [KERNEL_LOCK_OTHER] = "@(*rwsem_down_*|__mutex_lock*|percpu_rwsem_wait)"};

enum kernel_lock kernel_lock_awaited(int32_t thread, const struct task_call *call)
{
    switch (call->number) { /* where most threads idle, so it pays not to look further */
    case SYS_futex:
    case SYS_clock_nanosleep:
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_epoll_pwait:
#ifdef SYS_poll
    case SYS_poll:
    case SYS_epoll_wait:
#endif
        return KERNEL_LOCK_NONE;
    default:
        break;
    }
    if (call_locks_file(call))
        return KERNEL_LOCK_FILE;
    const struct wchan wchan = task_wchan(thread);
    for (unsigned lock = 0; lock < KERNEL_LOCK_COUNT; lock++) {
        if (callers[lock] && fnmatch(callers[lock], wchan.text, FNM_EXTMATCH) == 0)
            return (enum kernel_lock)lock;
    }
    return KERNEL_LOCK_NONE;
}
