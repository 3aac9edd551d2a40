/*
 * unhooked omp|pool|waitv|join|touchy SECONDS [HOLD_US]: sleeps in ways that no hook can see.
 *
 * In the mode `omp`, threads take turns at a lock, and it prints the nanoseconds that they waited.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

enum {
    THREADS = 4,
    HOLD_US = 20000
};

static useconds_t hold_us = HOLD_US;
static atomic_bool finished;
static _Atomic int64_t waited_ns;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static APART void in_omp(void)
{
    int64_t began = now_ns();
#pragma omp critical
    {
        waited_ns += now_ns() - began;
        usleep(hold_us);
    }
}

static void *contend(void *unused)
{
    while (!finished)
        in_omp();
    return unused;
}

static void *nap(void *unused)
{
    while (!finished)
        usleep(HOLD_US);
    return unused;
}

/* epoll_wait returns EINTR if its thread is so much as stopped and continued. */
static void *poll_nothing(void *unused)
{
    int file = epoll_create1(0);
    while (!finished) {
        if (epoll_wait(file, &(struct epoll_event){0}, 1, 50) < 0)
            exit(1);
    }
    return unused;
}

/* Exits if the kernel is too old for it. */
static APART void in_waitv(void)
{
    enum {
        FUTEX_WAITV = 449,
        FUTEX_32_BITS = 2
    };
    static uint32_t word;
    uint64_t waiter[3] = {0, (uintptr_t)&word, FUTEX_32_BITS};
    if (syscall(FUTEX_WAITV, waiter, 1, 0, NULL, 0) < 0)
        exit(0);
}

static void trace_a_child(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    for (int i = 0; i < 50; i++) {
        if (ptrace(PTRACE_ATTACH, child, NULL, NULL) != 0 || waitpid(child, NULL, 0) != child ||
            ptrace(PTRACE_DETACH, child, NULL, NULL) != 0)
            exit(1);
        usleep(2000);
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    if (argc < 3)
        return 2;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    prctl(PR_SET_DUMPABLE, getenv("UNHOOKED_UNDUMPABLE") == NULL);
    hold_us = argc > 3 ? (useconds_t)strtoul(argv[3], NULL, 10) : hold_us;
    bool touchy = strcmp(argv[1], "touchy") == 0;
    if (strcmp(argv[1], "pool") == 0) {
#pragma omp parallel num_threads(THREADS)
        usleep(1000);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL,
                       strcmp(argv[1], "omp") == 0 ? contend
                       : touchy                    ? poll_nothing
                                                   : nap,
                       NULL);
    puts("ready");
    fflush(stdout);
    if (strcmp(argv[1], "waitv") == 0)
        in_waitv();
    if (touchy)
        trace_a_child();
    if (strcmp(argv[1], "join") == 0) {
        alarm((unsigned)strtoul(argv[2], NULL, 10));
        pthread_join(threads[0], NULL);
    }
    usleep((useconds_t)(strtod(argv[2], NULL) * 1e6));
    finished = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%lld\n", (long long)waited_ns);
    return 0;
}
