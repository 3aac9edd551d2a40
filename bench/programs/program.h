/* What the small programs of `make bench` share. Each prints its figures as one JSON object. */
#ifndef SPINSHIM_BENCH_PROGRAMS_PROGRAM_H
#define SPINSHIM_BENCH_PROGRAMS_PROGRAM_H

#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)

static inline uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

static inline unsigned number_in(const char *text, unsigned least, unsigned most)
{
    char *end = NULL;
    unsigned long number = strtoul(text, &end, 10);
    if (end == text || *end != '\0' || number < least || number > most)
        errx(2, "\"%s\" is not a whole number from %u to %u", text, least, most);
    return (unsigned)number;
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    errno = pthread_create(&thread, NULL, body, argument);
    if (errno != 0)
        err(1, "cannot start a thread");
    return thread;
}

#endif
