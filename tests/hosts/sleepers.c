/*
 * sleepers MODE: threads sleep in a lock or a pool that is built on a futex, a condition variable
 * or a semaphore, or in one of glibc's own locks. It prints the time that it measured them waiting.
 */
#include <dlfcn.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline))

enum {
    THREADS = 6,
    TURNS = 15,
    HOLD_US = 2000,
    JOBS = 30,
    JOB_GAP_US = 8000,
    /* A lock that cannot be held on purpose is used until threads have slept this often. */
    SLEEPS_WANTED = 20,
    FUTILE_WAKES = 1000,
    WAKES_PER_DELAY = 90,
    COROUTINE_STACK = 1 << 16
};

static _Atomic uint64_t waited_ns;
static _Atomic uint32_t word;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static FILE *stream;
static size_t first_cpu;
static bool taken, broadcasts, has_subtasks, passes_on_stop;
static _Atomic int jobs;
static _Atomic bool stop;

static uint64_t now(void)
{
    struct timespec time;
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void futex(int operation, uint32_t value)
{
    (void)syscall(SYS_futex, &word, operation | FUTEX_PRIVATE_FLAG, value, NULL);
}

static void notify(void)
{
    (void)(broadcasts ? pthread_cond_broadcast : pthread_cond_signal)(&cond);
}

/* Locks */

static APART void futex_lock(void)
{
    if (!atomic_compare_exchange_strong(&word, &(uint32_t){0}, 1)) {
        while (atomic_exchange(&word, 2) != 0)
            futex(FUTEX_WAIT, 2);
    }
}

static void futex_unlock(void)
{
    if (atomic_exchange(&word, 0) == 2)
        futex(FUTEX_WAKE, 1);
}

static APART void cond_lock(void)
{
    pthread_mutex_lock(&mutex);
    while (taken)
        pthread_cond_wait(&cond, &mutex);
    taken = true;
    pthread_mutex_unlock(&mutex);
}

static void cond_unlock(void)
{
    pthread_mutex_lock(&mutex);
    taken = false;
    pthread_mutex_unlock(&mutex);
    notify();
}

static APART void sem_lock(void)
{
    (void)sem_wait(&semaphore);
}

static void sem_unlock(void)
{
    (void)sem_post(&semaphore);
}

/* As CPython takes a threading.Lock. */
static APART void trying_lock(void)
{
    if (sem_trywait(&semaphore) != 0)
        (void)sem_wait(&semaphore);
}

static APART void stream_lock(void)
{
    flockfile(stream);
}

static void stream_unlock(void)
{
    funlockfile(stream);
}

/* Its frame has no fixed size, so its caller is found through the frame pointer. */
static APART void elastic_lock(void)
{
    char *volatile room = __builtin_alloca(16 + now() % 512);
    room[0] = 0;
    pthread_mutex_lock(&mutex);
}

static void mutex_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static const struct mode *mode;
struct mode {
    const char *name;
    void (*work)(void);
    void (*enter)(void); /* takes the lock, or waits for a job */
    void (*leave)(void); /* releases it, or adds a job */
};

static APART void take_turns(void)
{
    for (int i = 0; i < TURNS; i++) {
        const uint64_t started = now();
        mode->enter();
        waited_ns += now() - started;
        usleep(HOLD_US);
        mode->leave();
        usleep(HOLD_US / 4);
    }
}

/* Its waiters now and then lose the CPU on their way back to sleep, as on a busy machine. */
static APART void starving_lock(void)
{
    for (unsigned wakes = 1; atomic_exchange(&word, 1) != 0; wakes++) {
        if (wakes % WAKES_PER_DELAY == 0)
            usleep(1);
        futex(FUTEX_WAIT, 1);
    }
}

/* The first thread retakes the lock before any that it wakes can, so it never has to wait. */
static void starve(void)
{
    starving_lock();
    for (int i = 0; !stop && i < FUTILE_WAKES; i++) {
        usleep(HOLD_US / 10);
        futex(FUTEX_WAKE, 1);
    }
    stop = true;
    word = 0;
    futex(FUTEX_WAKE, 1);
}

/* On one CPU, and as a batch job, a thread that is woken lets its waker retake the lock. */
static void keep_retaking(void)
{
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET(first_cpu, &one_cpu);
    (void)sched_setaffinity(0, sizeof one_cpu, &one_cpu);
    (void)sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    for (int i = 0; i < TURNS; i++) {
        mode->enter();
        usleep(HOLD_US);
        mode->leave();
    }
}

static void take_turns_in_coroutine(void)
{
    ucontext_t thread;
    ucontext_t coroutine;
    (void)getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = malloc(COROUTINE_STACK), .ss_size = COROUTINE_STACK};
    coroutine.uc_link = &thread;
    makecontext(&coroutine, take_turns, 0);
    (void)swapcontext(&thread, &coroutine);
    free(coroutine.uc_stack.ss_sp);
}

static int hold_loader(struct dl_phdr_info *object, size_t size, void *started)
{
    (void)object;
    (void)size;
    waited_ns += now() - *(uint64_t *)started;
    usleep(HOLD_US);
    return 1;
}

static APART void list_objects(void)
{
    for (int i = 0; i < TURNS; i++)
        (void)dl_iterate_phdr(hold_loader, &(uint64_t){now()});
}

static APART void allocate(void)
{
    void *volatile block = malloc(3000);
    free(block);
}

static APART void tell_time(void)
{
    (void)localtime_r(&(time_t){4000000000}, &(struct tm){0});
}

static APART void draw_number(void)
{
    (void)random();
}

static void hammer(void)
{
    while (!stop) {
        struct rusage usage;
        for (int i = 0; i < 1000; i++)
            mode->enter();
        if (getrusage(RUSAGE_THREAD, &usage) != 0 || usage.ru_nvcsw >= SLEEPS_WANTED)
            stop = true;
    }
}

static APART void phase_barrier_wait(void)
{
    static _Atomic unsigned arrived;
    pthread_mutex_lock(&mutex);
    const unsigned all = (arrived++ / THREADS + 1) * THREADS;
    if (arrived == all)
        pthread_cond_broadcast(&cond);
    while (arrived < all)
        pthread_cond_wait(&cond, &mutex);
    pthread_mutex_unlock(&mutex);
}

/* In each phase one thread is late, and the others have nothing to do. */
static void work_in_phases(void)
{
    const int own = jobs++;
    for (int i = 0; i < TURNS; i++) {
        if (i % THREADS == own)
            usleep(HOLD_US);
        phase_barrier_wait();
    }
}

/* Pools */

static bool take_job(void)
{
    int left = jobs;
    while (left > 0 && !atomic_compare_exchange_weak(&jobs, &left, left - 1))
        continue;
    return left > 0;
}

static APART void cond_await(void)
{
    pthread_mutex_lock(&mutex);
    while (!take_job())
        pthread_cond_wait(&cond, &mutex);
    pthread_mutex_unlock(&mutex);
}

static void cond_submit(void)
{
    pthread_mutex_lock(&mutex);
    jobs++;
    pthread_mutex_unlock(&mutex);
    notify();
}

static APART void futex_await(void)
{
    for (uint32_t seen = word; !take_job(); seen = word)
        futex(FUTEX_WAIT, seen);
}

static void futex_submit(void)
{
    jobs++;
    word += 4;
    futex(FUTEX_WAKE, 1);
}

/* Its word says that there is nothing to do, with the value of a lock that is taken. */
static APART void flag_await(void)
{
    for (word = 2; !take_job(); word = 2)
        futex(FUTEX_WAIT, 2);
}

static void flag_submit(void)
{
    jobs++;
    word = 0;
    futex(FUTEX_WAKE, THREADS);
}

static APART void serve(void)
{
    static _Atomic unsigned served;
    while (mode->enter(), !stop) {
        usleep(HOLD_US / 4);
        /* Each job from outside leads to three more, one after another. */
        if (has_subtasks && ++served % 4 != 0)
            mode->leave();
    }
    if (passes_on_stop)
        mode->leave();
}

static void submit_jobs(void)
{
    for (int i = 0; i < JOBS + THREADS; i++) {
        usleep(JOB_GAP_US);
        stop = i >= JOBS;
        mode->leave();
    }
}

static const struct mode modes[] = {
    {"futex_lock", take_turns, futex_lock, futex_unlock},
    {"cond_lock", take_turns, cond_lock, cond_unlock},
    {"sem_lock", take_turns, sem_lock, sem_unlock},
    {"trying_lock", keep_retaking, trying_lock, sem_unlock},
    {"stream_lock", take_turns, stream_lock, stream_unlock},
    {"elastic_lock", take_turns, elastic_lock, mutex_unlock},
    {"starving_lock", starve, NULL, NULL},
    {"coroutine", take_turns_in_coroutine, futex_lock, futex_unlock},
    {"list_objects", list_objects, NULL, NULL},
    {"allocate", hammer, allocate, NULL},
    {"tell_time", hammer, tell_time, NULL},
    {"draw_number", hammer, draw_number, NULL},
    {"phases", work_in_phases, NULL, NULL},
    {"cond_pool", serve, cond_await, cond_submit},
    {"futex_pool", serve, futex_await, futex_submit},
    {"flag_pool", serve, flag_await, flag_submit},
    {"sem_pool", serve, sem_lock, sem_unlock}};

static void *work(void *unused)
{
    mode->work();
    return unused;
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++)
        mode = strcmp(argv[1], modes[i].name) == 0 ? &modes[i] : mode;
    if (!mode)
        return 2;
    broadcasts = argc > 2 && strcmp(argv[2], "broadcast") == 0;
    has_subtasks = argc > 2 && strcmp(argv[2], "subtasks") == 0;
    passes_on_stop = argc > 2 && strcmp(argv[2], "relay") == 0;
    (void)sem_init(&semaphore, 0, mode->work != serve);
    first_cpu = (size_t)sched_getcpu();
    stream = fopen("/dev/null", "w");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    if (mode->work == serve)
        submit_jobs();
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%llu\n", (unsigned long long)waited_ns);
    return 0;
}
