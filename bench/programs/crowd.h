/* Threads that each repeat one call for a while. */
#ifndef SPINSHIM_BENCH_PROGRAMS_CROWD_H
#define SPINSHIM_BENCH_PROGRAMS_CROWD_H

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "bench/limits.h"
#include "bench/programs/program.h"

enum {
    CACHE_LINE = 64
};

struct member;
typedef void member_fn(struct member *member);

struct member {
    _Alignas(CACHE_LINE) uint64_t calls;
    unsigned number;
    void *own; /* for the call to use */
    member_fn *prepare;
    member_fn *call;
    pthread_t thread;
};

/* Relaxed, since it publishes nothing. */
static _Alignas(CACHE_LINE) atomic_bool stopping;
static _Alignas(CACHE_LINE) pthread_barrier_t start;

static inline bool is_stopping(void)
{
    return atomic_load_explicit(&stopping, memory_order_relaxed);
}

/* The kernel may leave all the threads of a short run on one CPU, where they hardly contend. */
static inline void take_a_cpu(unsigned number)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        err(1, "cannot tell which CPUs to use");
    size_t chosen = number % (size_t)CPU_COUNT(&cpus);
    for (size_t cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &cpus) && seen++ != chosen)
            CPU_CLR(cpu, &cpus);
    }
    if (sched_setaffinity(0, sizeof cpus, &cpus) != 0)
        err(1, "cannot pin a thread");
}

static inline void *repeat_call(void *argument)
{
    struct member *member = argument;
    take_a_cpu(member->number);
    if (member->prepare)
        member->prepare(member);
    pthread_barrier_wait(&start);
    do {
        member->call(member);
        member->calls++;
    } while (!is_stopping());
    return NULL;
}

/* Prints the calls made in a second. `rouse` ends idle waits; it and `prepare` may be NULL. */
static inline void run_crowd(member_fn *prepare, member_fn *call, void (*rouse)(void),
                             const char *threads_text, const char *ms_text)
{
    static struct member members[WORKERS_MAX];
    const unsigned threads = number_in(threads_text, 2, WORKERS_MAX);
    const unsigned ms = number_in(ms_text, 1, PASS_MS_MAX);
    pthread_barrier_init(&start, NULL, threads + 1);
    for (unsigned i = 0; i < threads; i++) {
        members[i] = (struct member){.prepare = prepare, .call = call, .number = i};
        members[i].thread = start_thread(repeat_call, &members[i]);
    }
    pthread_barrier_wait(&start);
    const uint64_t started = now_ns();
    usleep(ms * 1000);
    atomic_store_explicit(&stopping, true, memory_order_relaxed);
    const uint64_t took_ns = now_ns() - started;
    if (rouse)
        rouse();

    uint64_t calls = 0;
    for (unsigned i = 0; i < threads; i++) {
        pthread_join(members[i].thread, NULL);
        calls += members[i].calls;
    }
    printf("{\"per_second\": %.1f}\n", (double)calls * 1e9 / (double)took_ns);
}

#endif
