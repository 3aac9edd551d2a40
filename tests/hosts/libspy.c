/* Counts calls that may take a lock in another preloaded library: allocations, and the clock. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

_Atomic unsigned spied_allocations;
_Atomic unsigned spied_monotonic_clocks;

void *malloc(size_t size)
{
    spied_allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    spied_allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
    spied_allocations++;
    return __libc_realloc(memory, size);
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    spied_monotonic_clocks += clock == CLOCK_MONOTONIC;
    return (int)syscall(SYS_clock_gettime, clock, time);
}
