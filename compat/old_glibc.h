/*
 * Included ahead of every source file. When building on glibc 2.28 to 2.34 it supplies what the
 * newer headers have, so that the rest of the source can be written for a current glibc.
 */
#ifndef SPINSHIM_COMPAT_OLD_GLIBC_H
#define SPINSHIM_COMPAT_OLD_GLIBC_H

#include <features.h>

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
