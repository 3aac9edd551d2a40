/*
 * libc_locks LOAD THREADS MS: threads compete for one of the locks inside glibc, or for the mutex
 * of a queue with a condition variable. Prints the calls that they made in a second.
 */
#include <malloc.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bench/limits.h"
#include "bench/programs/program.h"

enum {
    CACHE_LINE = 64,
    /* Too large for a thread's own cache, so that every call takes the arena's lock. */
    BLOCK_BYTES = 2000,
    SOME_DAY = 1700000000,
    QUEUE_SLOTS = 64
};

typedef void call_fn(unsigned number);

struct worker {
    pthread_t thread;
    call_fn *call;
    unsigned number;
    uint64_t calls;
};

static struct {
    _Alignas(CACHE_LINE) pthread_mutex_t mutex;
    pthread_cond_t changed;
    unsigned length;
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};

/* Relaxed, since it publishes nothing. Those who wait on the queue read it under the mutex. */
static _Alignas(CACHE_LINE) atomic_bool stopping;
static pthread_barrier_t start;
static FILE *log_file;

static bool is_stopping(void)
{
    return atomic_load_explicit(&stopping, memory_order_relaxed);
}

static void allocate(unsigned number)
{
    void *volatile kept = malloc(BLOCK_BYTES + number);
    free(kept);
}

static void convert_time(unsigned number)
{
    time_t moment = SOME_DAY + (time_t)number;
    struct tm fields;
    localtime_r(&moment, &fields);
}

static void draw_number(unsigned number)
{
    (void)number;
    (void)random();
}

static void log_line(unsigned number)
{
    fprintf(log_file, "worker %u is done\n", number);
}

/* Workers with even numbers fill the queue, and the others empty it. */
static void use_queue(unsigned number)
{
    bool fills = number % 2 == 0;
    pthread_mutex_lock(&queue.mutex);
    while (queue.length == (fills ? QUEUE_SLOTS : 0) && !is_stopping())
        pthread_cond_wait(&queue.changed, &queue.mutex);
    queue.length = fills ? queue.length + 1 : queue.length - 1;
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.mutex);
}

static call_fn *call_named(const char *name)
{
    static const struct {
        const char *name;
        call_fn *call;
    } loads[] = {
        {"malloc", allocate},  {"localtime", convert_time}, {"random", draw_number},
        {"fprintf", log_line}, {"queue", use_queue},
    };
    for (size_t i = 0; i < sizeof loads / sizeof *loads; i++) {
        if (strcmp(name, loads[i].name) == 0)
            return loads[i].call;
    }
    errx(2, "\"%s\" is not malloc, localtime, random, fprintf or queue", name);
}

/* The kernel may leave all the threads of a short run on one CPU, where they hardly contend. */
static void take_a_cpu(unsigned number)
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

static void *work(void *argument)
{
    struct worker *worker = argument;
    take_a_cpu(worker->number);
    pthread_barrier_wait(&start);
    uint64_t calls = 0;
    do {
        worker->call(worker->number);
        calls++;
    } while (!is_stopping());
    worker->calls = calls;
    return NULL;
}

static void stop_workers(void)
{
    atomic_store_explicit(&stopping, true, memory_order_relaxed);
    pthread_mutex_lock(&queue.mutex);
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.mutex);
}

int main(int argc, char **argv)
{
    static struct worker workers[WORKERS_MAX];
    if (argc != 4)
        errx(2, "usage: libc_locks LOAD THREADS MS");
    call_fn *call = call_named(argv[1]);
    unsigned threads = number_in(argv[2], 2, WORKERS_MAX);
    unsigned ms = number_in(argv[3], 1, PASS_MS_MAX);
    mallopt(M_ARENA_MAX, 1);
    log_file = fopen("/dev/null", "we");
    if (!log_file)
        err(1, "cannot open /dev/null");

    pthread_barrier_init(&start, NULL, threads + 1);
    for (unsigned i = 0; i < threads; i++) {
        workers[i] = (struct worker){.call = call, .number = i};
        workers[i].thread = start_thread(work, &workers[i]);
    }
    uint64_t started = now_ns();
    pthread_barrier_wait(&start);
    usleep(ms * 1000);
    stop_workers();
    uint64_t took_ns = now_ns() - started;

    uint64_t calls = 0;
    for (unsigned i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        calls += workers[i].calls;
    }
    printf("{\"per_second\": %.1f}\n", (double)calls * 1e9 / (double)took_ns);
    return 0;
}
