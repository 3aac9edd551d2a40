/*
 * Included ahead of every source file. When building with gcc 8 to 10, or on glibc 2.28 to 2.34, it
 * supplies what newer ones have, so that the rest of the source can be written for those.
 */
#ifndef SPINSHIM_COMPAT_OLD_SYSTEMS_H
#define SPINSHIM_COMPAT_OLD_SYSTEMS_H

#include <features.h>

#if !defined(__clang__) && __GNUC__ < 11
/* These warn about correct code there. */
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wmain"

#if defined(__x86_64__) || defined(__powerpc64__)
static inline void *read_thread_pointer(void)
{
    void *pointer;
#if defined(__x86_64__)
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
#else
    __asm__("mr %0, 13" : "=r"(pointer));
#endif
    return pointer;
}
#define __builtin_thread_pointer read_thread_pointer
#endif
#endif

#if !__GLIBC_PREREQ(2, 30)
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The library defines these as hooks; see interpose/platform/clock_waits.h. */
int pthread_mutex_clocklock(pthread_mutex_t *, clockid_t, const struct timespec *);
int pthread_rwlock_clockrdlock(pthread_rwlock_t *, clockid_t, const struct timespec *);
int pthread_rwlock_clockwrlock(pthread_rwlock_t *, clockid_t, const struct timespec *);
int pthread_cond_clockwait(pthread_cond_t *, pthread_mutex_t *, clockid_t, const struct timespec *);
int sem_clockwait(sem_t *, clockid_t, const struct timespec *);

#define getdents64(folder, buffer, size) syscall(SYS_getdents64, folder, buffer, size)
#define gettid() ((pid_t)syscall(SYS_gettid))
#endif

#if !__GLIBC_PREREQ(2, 32)
const char *strerrordesc_np(int error);
#endif

#if !__GLIBC_PREREQ(2, 35)
/* glibc fills the reserved words too, and a library built here may run on a newer one. */
struct dl_find_object {
    unsigned long long dlfo_flags;
    void *dlfo_map_start;
    void *dlfo_map_end;
    struct link_map *dlfo_link_map;
    void *dlfo_eh_frame;
    unsigned long long reserved[7];
};
#endif

#endif
