/*
 * passing calls: syscall() behaves as libc's own, whatever the call. Prints "ok".
 * passing deepbind|dlmopen|plain: contends in a plugin that only this program's RUNPATH can find.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) \
    ((condition) ? (void)0 : ((void)fprintf(stderr, "failed: %s\n", #condition), exit(1)))

static uint32_t word;
static volatile sig_atomic_t alarms;

static void check_arguments_and_errno(void)
{
    const long page = sysconf(_SC_PAGESIZE);
    const int file = memfd_create("pages", 0);
    EXPECT(pwrite(file, "x", 1, page) == 1);
    errno = EDOM;
    const char *second = (const char *)syscall(SYS_mmap, 0L, page, (long)PROT_READ,
                                               (long)MAP_SHARED, (long)file, page);
    EXPECT(second != MAP_FAILED && *second == 'x' && errno == EDOM);
    EXPECT(syscall(SYS_close, -1L) == -1 && errno == EBADF);
    EXPECT(syscall(SYS_futex, NULL, FUTEX_WAIT_PRIVATE, 0, NULL) == -1 && errno == EFAULT);
    EXPECT(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, NULL) == -1 && errno == EAGAIN);
    /* The sixth argument is the set of bits, which must not be empty. */
    const struct timespec past = {0};
    EXPECT(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET, 0, &past, NULL, 0) < 0 && errno == EINVAL);
    EXPECT(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET, 0, &past, NULL, 1) < 0 &&
           errno == ETIMEDOUT);
    errno = EDOM;
    EXPECT(syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1) == 0 && errno == EDOM);
}

static void count_alarm(int signal)
{
    (void)signal;
    if (++alarms >= 3)
        word = 1;
}

static void check_restarts(void)
{
    (void)sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm, .sa_flags = SA_RESTART},
                    NULL);
    (void)setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    EXPECT(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL) == -1 && errno == EAGAIN);
    (void)sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm}, NULL);
    EXPECT(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, NULL) == -1 && errno == EINTR);
    (void)setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void *sleep_while_cancelled(void *result)
{
    pthread_cancel(pthread_self());
    (void)syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, word, &(struct timespec){0, 1000000});
    return result;
}

static void check_cancellation(void)
{
    pthread_t thread;
    void *result = NULL;
    pthread_create(&thread, NULL, sleep_while_cancelled, &word);
    pthread_join(thread, &result);
    EXPECT(result == &word);
}

static void expect_exit(long child, int expected)
{
    int status;
    EXPECT(waitpid((pid_t)child, &status, 0) == child && WIFEXITED(status) &&
           WEXITSTATUS(status) == expected);
}

#if defined(__x86_64__)
static void exit_from_new_stack(void)
{
    __asm__ volatile("syscall" : : "a"(SYS_exit), "D"(9));
}

static int sleep_in_clone(void *unused)
{
    (void)unused;
    for (int i = 0; i < 100; i++)
        (void)syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, word + 1, NULL);
    return 8;
}

/* It shares this thread's storage, so its waits must go unrecorded. */
static void check_shared_clone(void)
{
    static char stack[1 << 16];
    expect_exit(clone(sleep_in_clone, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL), 8);
}
#endif

static void check_clones(void)
{
    const long child = syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L);
    if (child == 0)
        _exit(7);
    expect_exit(child, 7);
#if defined(__x86_64__)
    /* The child returns on a new stack, to the address on top of it. Any frame would be missed. */
    static uintptr_t stack[512];
    stack[500] = (uintptr_t)exit_from_new_stack;
    expect_exit(syscall(SYS_clone, (long)(CLONE_VM | CLONE_VFORK | SIGCHLD), &stack[500]), 9);
    check_shared_clone(); /* qemu-user, which runs the other CPUs' tests, cannot make one */
#endif
}

static void contend_in_plugin(const char *way)
{
    static const char name[] = "libcontending.so";
    void *plugin = strcmp(way, "dlmopen") == 0
                       ? dlmopen(LM_ID_NEWLM, name, RTLD_NOW)
                       : dlopen(name, RTLD_NOW | (strcmp(way, "deepbind") ? 0 : RTLD_DEEPBIND));
    void *(*work)(void *) = NULL;
    EXPECT(plugin);
    *(void **)&work = dlsym(plugin, "plugin_work");
    pthread_t threads[3];
    uint64_t waited_ns[3] = {0};
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, work, &waited_ns[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    EXPECT(dlclose(plugin) == 0);
    printf("%llu\n", (unsigned long long)waited_ns[0] + waited_ns[1] + waited_ns[2]);
}

int main(int argc, char **argv)
{
    if (strcmp(argv[argc - 1], "calls") != 0) {
        contend_in_plugin(argv[argc - 1]);
        return 0;
    }
    check_arguments_and_errno();
    check_restarts();
    check_cancellation();
    check_clones();
    puts("ok");
    return 0;
}
