/* Functions that glibc 2.28 lacks. They are hidden, so only this library's own calls reach them. */
#include "interpose/platform/substitutes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backends/system.h"
#include "interpose/platform/glibc.h"
#include "interpose/platform/symbols.h"

/* System headers may declare these as exported, which no attribute can undo. */
#define HIDE(name) __asm__(".hidden " #name)

/* These were in libpthread or libdl until 2.34, and have had a new version since. */
#define MOVED(type, name, parameters, ...) \
    HIDE(name);                            \
    type name parameters                   \
    {                                      \
        return next()->name(__VA_ARGS__);  \
    }

MOVED(void *, dlsym, (void *restrict handle, const char *restrict name), handle, name)
MOVED(char *, dlerror, (void), )
MOVED(int, pthread_once, (pthread_once_t * once, void (*routine)(void)), once, routine)
MOVED(int, pthread_key_create, (pthread_key_t * key, void (*destroy)(void *)), key, destroy)
MOVED(int, pthread_key_delete, (pthread_key_t key), key)
MOVED(int, pthread_setspecific, (pthread_key_t key, const void *value), key, value)
MOVED(int, sem_getvalue, (sem_t *restrict semaphore, int *restrict value), semaphore, value)

/* libgcc asks only whether it exists, and uses pthread_once if so. */
HIDDEN const char has_threads __asm__("__pthread_key_create") = 1;

HIDE(strerrordesc_np);

/* Prefers the one that glibc may have, since strerror() can allocate to translate. */
const char *strerrordesc_np(int error)
{
    uintptr_t own = symbol_in(object_of_libc(), "strerrordesc_np").address;
    return own != 0 ? ((__typeof__(strerrordesc_np) *)own)(error) : strerror(error);
}

/* Older headers turn these into calls that every glibc has. */
#if __GLIBC_PREREQ(2, 30)
HIDE(getdents64);
HIDE(gettid);

static long as_libc(long result)
{
    if (result < 0)
        errno = (int)-result;
    return result < 0 ? -1 : result;
}

ssize_t getdents64(int folder, void *buffer, size_t size)
{
    return as_libc(system_call(SYS_getdents64, folder, (long)buffer, (long)size, 0, 0, 0));
}

pid_t gettid(void)
{
    return (pid_t)system_call(SYS_gettid, 0, 0, 0, 0, 0, 0);
}
#endif

#if __GLIBC_PREREQ(2, 33)
HIDE(fstatat);
HIDE(fstat);
HIDE(stat);
HIDE(lstat);

/* On 64-bit CPUs, the kernel's struct stat is glibc's. */
int fstatat(int folder, const char *restrict path, struct stat *restrict status, int flags)
{
    return (int)as_libc(system_call(SYS_newfstatat, folder, (long)path, (long)status, flags, 0, 0));
}

int fstat(int file, struct stat *status)
{
    return fstatat(file, "", status, AT_EMPTY_PATH);
}

int stat(const char *restrict path, struct stat *restrict status)
{
    return fstatat(AT_FDCWD, path, status, 0);
}

int lstat(const char *restrict path, struct stat *restrict status)
{
    return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
#endif
