/*
 * slowness MODE SECONDS. In most modes `rebuild` holds `catalogue` for the reason that MODE names,
 * while `browse` waits. It then does something else without the lock, to mislead a sampler. It
 * prints the share of its holds that it had a CPU for.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, used))

enum {
    MS = 1000000,
    HOLD_MS = 40,
    THREADS_MAX = 8
};

static pthread_mutex_t catalogue = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t journal = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static atomic_bool done;
static atomic_flag ticket = ATOMIC_FLAG_INIT;
static int sockets[2];
static const char *mode;

static bool is(const char *name)
{
    return strcmp(mode, name) == 0;
}

static long long clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000LL * MS + now.tv_nsec;
}

static struct timespec in_ms(long long ms)
{
    const long long ns = clock_ns(CLOCK_REALTIME) + ms * MS;
    return (struct timespec){ns / (1000LL * MS), ns % (1000LL * MS)};
}

static void burn(long long ms)
{
    for (long long end = clock_ns(CLOCK_MONOTONIC) + ms * MS; clock_ns(CLOCK_MONOTONIC) < end;)
        continue;
}

static void fault_for(long long ms)
{
    const size_t size = 256 << 20;
    const long long end = clock_ns(CLOCK_MONOTONIC) + ms * MS;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size && clock_ns(CLOCK_MONOTONIC) < end; at += 4096)
        memory[at] = 1;
    munmap(memory, size);
}

static KEPT void rebuild(long long *cpu_ns, long long *held_ns)
{
    char byte = 0;
    pthread_mutex_lock(&catalogue);
    *cpu_ns -= clock_ns(CLOCK_THREAD_CPUTIME_ID);
    *held_ns -= clock_ns(CLOCK_MONOTONIC);
    if (is("running") || is("preempted"))
        burn(HOLD_MS);
    if (is("page_faults"))
        fault_for(HOLD_MS);
    if (is("sleep"))
        usleep(HOLD_MS * 1000);
    if (is("io") && (write(sockets[0], &byte, 1) != 1 || read(sockets[0], &byte, 1) != 1))
        abort();
    if (is("lock") || is("condition")) {
        const struct timespec until = in_ms(is("lock") ? 0 : HOLD_MS);
        pthread_mutex_lock(&journal);
        pthread_cond_timedwait(&never, &journal, &until);
        pthread_mutex_unlock(&journal);
    }
    *cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID);
    *held_ns += clock_ns(CLOCK_MONOTONIC);
    pthread_mutex_unlock(&catalogue);
    if (is("running") || is("preempted") || is("page_faults"))
        usleep(HOLD_MS * 1000);
    else
        burn(HOLD_MS / 4);
}

static KEPT void *browse(void *unused)
{
    for (; !done; usleep(500)) {
        pthread_mutex_lock(&catalogue);
        pthread_mutex_unlock(&catalogue);
    }
    return unused;
}

static KEPT void *archive(void *unused)
{
    for (; !done; usleep(2000)) {
        pthread_mutex_lock(&journal);
        usleep(2 * HOLD_MS * 1000);
        pthread_mutex_unlock(&journal);
    }
    return unused;
}

static void *answer(void *unused)
{
    for (char byte; read(sockets[1], &byte, 1) == 1;) {
        usleep(HOLD_MS * 1000);
        if (write(sockets[1], &byte, 1) != 1)
            break;
    }
    return unused;
}

static void *crowd(void *unused)
{
    while (!done)
        burn(1);
    return unused;
}

static void *remap(void *unused)
{
    const size_t size = 8 << 20;
    while (!done) {
        void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        munmap(memory, size);
    }
    return unused;
}

static KEPT void *take_ticket(void *waited_ns)
{
    const long long began = clock_ns(CLOCK_MONOTONIC);
    while (atomic_flag_test_and_set(&ticket))
        sched_yield();
    *(long long *)waited_ns = clock_ns(CLOCK_MONOTONIC) - began;
    return NULL;
}

static KEPT void *wait_in_slices(void *unused)
{
    for (struct timespec until = in_ms(50); pthread_mutex_timedlock(&catalogue, &until) != 0;)
        until = in_ms(50);
    pthread_mutex_unlock(&catalogue);
    return unused;
}

/* A lock made of a condition. After many turns, a holder never lets go. */
static KEPT void *take_turns(void *unused)
{
    static pthread_cond_t freed = PTHREAD_COND_INITIALIZER;
    static atomic_bool taken;
    static unsigned turns;
    for (;; usleep(100)) {
        pthread_mutex_lock(&journal);
        while (taken)
            pthread_cond_wait(&freed, &journal);
        taken = true;
        pthread_mutex_unlock(&journal);
        if (++turns == 300)
            return unused;
        usleep(1000);
        pthread_mutex_lock(&journal);
        taken = false;
        pthread_cond_signal(&freed);
        pthread_mutex_unlock(&journal);
    }
}

static pthread_t threads[THREADS_MAX];
static unsigned thread_count;

static void start(void *(*function)(void *), unsigned count, void *argument)
{
    while (count-- > 0)
        pthread_create(&threads[thread_count++], NULL, function, argument);
}

static void hold_for(double seconds)
{
    long long cpu_ns = 0;
    long long held_ns = 0;
    const long long end = clock_ns(CLOCK_MONOTONIC) + (long long)(seconds * 1000 * MS);
    start(browse, 2, NULL);
    start(archive, is("lock"), NULL);
    start(answer, is("io"), NULL);
    if (is("preempted")) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET((size_t)sched_getcpu(), &one);
        sched_setaffinity(0, sizeof one, &one);
        start(crowd, 4, NULL);
    }
    while (clock_ns(CLOCK_MONOTONIC) < end)
        rebuild(&cpu_ns, &held_ns);
    printf("%.2f\n", (double)cpu_ns / (double)held_ns);
}

int main(int argc, char **argv)
{
    long long waited_ns = 0;
    if (argc != 3 || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0)
        return 2;
    mode = argv[1];
    const double seconds = strtod(argv[2], NULL);
    if (is("kernel") || is("yield") || is("slices") || is("turns")) {
        atomic_flag_test_and_set(&ticket);
        pthread_mutex_lock(&catalogue);
        start(remap, is("kernel") ? THREADS_MAX : 0, NULL);
        start(take_turns, is("turns") ? 5 : 0, NULL);
        start(take_ticket, is("yield"), &waited_ns);
        start(wait_in_slices, is("slices"), NULL);
        usleep((useconds_t)(seconds * 1e6));
        atomic_flag_clear(&ticket);
        pthread_mutex_unlock(&catalogue);
    } else {
        hold_for(seconds);
    }
    done = true;
    close(sockets[0]);
    while (thread_count > 0)
        pthread_join(threads[--thread_count], NULL);
    if (is("yield"))
        printf("%lld\n", waited_ns);
    return 0;
}
