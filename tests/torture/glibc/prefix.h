/* Stands in for the private headers that glibc's own build gives its test programs. */
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

#define TIMEOUTFACTOR 1
#define attribute_hidden
#define __set_errno(value) (errno = (value))
#define atomic_load_relaxed(address) __atomic_load_n(address, __ATOMIC_RELAXED)
#define atomic_store_relaxed(address, value) __atomic_store_n(address, value, __ATOMIC_RELAXED)

/* The count of readers in a rwlock's word starts at bit 3 and must not reach bit 31. */
#define PTHREAD_RWLOCK_READER_SHIFT 3
#define PTHREAD_RWLOCK_READER_OVERFLOW (1U << 31)

/* The test driver names glibc's build folder in its hints for a debugger. */
__attribute__((weak)) const char support_objdir_root[] = ".";
