#include "bench/pass.h"

#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND UINT64_C(1000000000)

enum {
    /* The quickest of many short timings is one that no other task interrupted. */
    CALIBRATION_TRIES = 200,
    CALIBRATION_STEPS = 100000,
    EXTRA_MS_MAX = 20000,
    THREAD_STACK_BYTES = 256 * 1024
};

struct crew {
    struct arena arena;
    const struct lock_driver *driver;
    cpu_set_t cpus;
    pthread_barrier_t ready;
    pthread_barrier_t go;
    struct worker workers[];
};

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t clock_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint32_t calibrate_steps(void)
{
    volatile uint64_t value = 1;
    uint64_t quickest = UINT64_MAX;
    for (unsigned i = 0; i < CALIBRATION_TRIES; i++) {
        uint64_t started = clock_ns();
        value = work(value, CALIBRATION_STEPS);
        uint64_t took = clock_ns() - started;
        if (took > 0 && took < quickest)
            quickest = took;
    }
    uint64_t steps = UINT64_C(1000) * CALIBRATION_STEPS / quickest;
    return steps ? (uint32_t)steps : 1;
}

static void *worker_main(void *argument)
{
    struct worker *worker = argument;
    struct crew *crew = (struct crew *)worker->arena;
    if (CPU_COUNT(&crew->cpus) > 0 && sched_setaffinity(0, sizeof crew->cpus, &crew->cpus) != 0)
        warn("cannot move a worker to its CPUs");
    pthread_barrier_wait(&crew->ready);
    pthread_barrier_wait(&crew->go);
    uint64_t cpu_before = read_clock(CLOCK_THREAD_CPUTIME_ID);
    crew->driver->run(worker);
    worker->cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    return NULL;
}

static void start_process(struct worker *worker)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0)
        err(1, "cannot start a worker process");
    if (child > 0)
        return;
    /* Only the parent can say stop, so a worker that outlived it would spin for ever. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent)
        worker_main(worker);
    _exit(0);
}

static void start_thread(struct worker *worker, pthread_t *thread)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    errno = pthread_create(thread, &attributes, worker_main, worker);
    if (errno != 0)
        err(1, "cannot start a worker thread");
    pthread_attr_destroy(&attributes);
}

/* In the order in which they end: one that died with the lock keeps the others waiting. */
static void await_process(void)
{
    int status = 0;
    if (wait(&status) < 0)
        err(1, "cannot wait for a worker process");
    if (status != 0)
        errx(1, "a worker process died with wait status %#x", (unsigned)status);
}

/* On a busy machine, or with very long work, a pass goes on until it has something to show. */
static void await_first_operation(const struct crew *crew, unsigned workers)
{
    for (unsigned waited_ms = 0; waited_ms < EXTRA_MS_MAX; waited_ms++) {
        for (unsigned i = 0; i < workers; i++) {
            if (__atomic_load_n(&crew->workers[i].in_time, __ATOMIC_RELAXED) > 0)
                return;
        }
        usleep(1000);
    }
    errx(1, "no worker finished an operation");
}

static void run_crew(struct crew *crew, const struct pass_plan *plan, struct pass_result *result)
{
    static pthread_t threads[WORKERS_MAX];
    for (unsigned i = 0; i < plan->workers; i++) {
        crew->workers[i].arena = &crew->arena;
        if (plan->processes)
            start_process(&crew->workers[i]);
        else
            start_thread(&crew->workers[i], &threads[i]);
    }
    /* The clock is read between two barriers: after all the start-up, and before any work. */
    pthread_barrier_wait(&crew->ready);
    uint64_t started = clock_ns();
    pthread_barrier_wait(&crew->go);
    uint64_t end = started + plan->duration_ns;
    struct timespec deadline = {(time_t)(end / NS_PER_SECOND), (long)(end % NS_PER_SECOND)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR)
        ;
    await_first_operation(crew, plan->workers);
    __atomic_store_n(&crew->arena.stop, 1, __ATOMIC_RELAXED);
    result->elapsed_ns = clock_ns() - started;
    for (unsigned i = 0; i < plan->workers; i++) {
        if (plan->processes)
            await_process();
        else
            pthread_join(threads[i], NULL);
    }
}

static uint64_t wait_p99(const struct worker *total)
{
    uint64_t count = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        count += total->waits[bucket];
    unsigned bucket = 0;
    for (uint64_t seen = total->waits[0]; seen < count - count / 100;)
        seen += total->waits[++bucket];
    uint64_t bound = histogram_bound(bucket);
    return bound < total->longest_ns ? bound : total->longest_ns;
}

static void check_updates(const struct arena *arena, const struct worker *total)
{
    uint64_t changes = arena->workload == WORKLOAD_REFCOUNT ? 2 * total->operations : 0;
    if (arena->begun != total->writes || arena->ended != total->writes || total->torn_reads != 0 ||
        arena->references != changes * REFERENCE_CHANGE)
        errx(1, "the lock did not exclude: an update was lost, or a reader saw half of one");
}

static void add_up(const struct crew *crew, unsigned workers, struct pass_result *result)
{
    struct worker total = {0};
    double squares = 0;
    for (const struct worker *worker = crew->workers; worker < crew->workers + workers; worker++) {
        total.operations += worker->operations;
        total.in_time += worker->in_time;
        total.writes += worker->writes;
        total.torn_reads += worker->torn_reads;
        total.cpu_ns += worker->cpu_ns;
        if (worker->longest_ns > total.longest_ns)
            total.longest_ns = worker->longest_ns;
        for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
            total.waits[bucket] += worker->waits[bucket];
        squares += (double)worker->in_time * (double)worker->in_time;
    }
    check_updates(&crew->arena, &total);
    result->in_time = total.in_time;
    result->operations = total.operations;
    result->cpu_ns = total.cpu_ns;
    result->fairness = (double)total.in_time * (double)total.in_time / (workers * squares);
    result->p99_ns = wait_p99(&total);
    result->longest_ns = total.longest_ns;
}

struct pass_result pass_run(const struct pass_plan *plan)
{
    size_t size = sizeof(struct crew) + plan->workers * sizeof(struct worker);
    int sharing = plan->processes ? MAP_SHARED : MAP_PRIVATE;
    struct crew *crew = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    if (crew == MAP_FAILED)
        err(1, "cannot map memory for the workers");
    crew->arena = plan->start;
    crew->driver = plan->driver;
    crew->cpus = plan->worker_cpus;
    /* One process alone gets a private lock, which is the single-threaded case. */
    if (!plan->driver->prepare(crew->arena.lock, plan->processes && plan->workers > 1))
        errx(1, "cannot set up the lock %s for these workers", plan->driver->name);

    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&crew->ready, &shared, plan->workers + 1);
    pthread_barrier_init(&crew->go, &shared, plan->workers + 1);

    struct pass_result result = {0};
    run_crew(crew, plan, &result);
    add_up(crew, plan->workers, &result);
    munmap(crew, size);
    return result;
}
