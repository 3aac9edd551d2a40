/* Ordinary things that a program does with its own resources, while its threads contend. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "tests/support/scenario.h"

enum {
    NOBODY = 65534,
    THREADS = 3,
    SMALL_STACK = 65536
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t threads[THREADS];
static _Atomic bool stopping;
static _Atomic unsigned turns;

static NOINLINE void *take_turns(void *unused)
{
    for (; !stopping; sleep_ns(100 * MICROSECOND)) {
        pthread_mutex_lock(&lock);
        sleep_ns(MILLISECOND);
        turns++;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void start_threads(void)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, SMALL_STACK);
    for (size_t i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], &small, take_turns, NULL) == 0);
}

/* After enough waiting to earn counters. */
static void stop_threads(void)
{
    const unsigned enough = turns + 2 * EARNING_MS;
    AWAIT(turns >= enough);
    stopping = true;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void set_limit(__rlimit_resource_t resource, rlim_t value)
{
    REQUIRE(setrlimit(resource, &(struct rlimit){value, value}) == 0);
}

/* Root is above the limits on tasks and on locked memory. */
static void drop_privileges(void)
{
    REQUIRE(geteuid() != 0 || setuid(NOBODY) == 0);
}

static void lowest_descriptor(void)
{
    const int lowest = dup(0);
    close(lowest);
    start_threads();
    while (turns < 4 * EARNING_MS) {
        REQUIRE(dup(0) == lowest);
        REQUIRE(close(lowest) == 0);
    }
    stop_threads();
}

/* Whoever else holds the file open keeps its lock alive. */
static void close_frees_a_lock(void)
{
    start_threads();
    while (turns < 4 * EARNING_MS) {
        const int file = open(scenario_arguments[0], O_RDWR | O_CREAT, 0600);
        REQUIRE(flock(file, LOCK_EX | LOCK_NB) == 0 && close(file) == 0);
    }
    stop_threads();
}

static void no_descriptor_left(void)
{
    set_limit(RLIMIT_NOFILE, 16);
    while (dup(0) >= 0)
        continue;
    start_threads();
    stop_threads();
}

static void no_child_or_signal(void)
{
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    drop_privileges();
    start_threads();
    while (turns < 2 * EARNING_MS)
        REQUIRE(waitpid(-1, NULL, WNOHANG | (int)__WALL) == -1 && errno == ECHILD);
    stop_threads();
    REQUIRE(sigtimedwait(&signals, NULL, &(struct timespec){0}) == -1);
}

static void no_task_left(void)
{
    drop_privileges();
    pthread_mutex_lock(&lock);
    start_threads();
    set_limit(RLIMIT_NPROC, 0);
    pthread_mutex_unlock(&lock);
    stop_threads();
}

/* Arguments: the flags, the limit in kB or 0 to stay root, and whether to have threads first. */
static void lock_memory(void)
{
    const int flags = (int)strtol(scenario_arguments[0], NULL, 10);
    const rlim_t limit = strtoul(scenario_arguments[1], NULL, 10) << 10;
    if (limit != 0) {
        set_limit(RLIMIT_MEMLOCK, limit);
        drop_privileges();
    }
    if (scenario_arguments[2])
        start_threads();
    char *untouched = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unsigned char resident = 0;
    const int error = mlockall(flags) == 0 ? 0 : errno;
    const long locked = status_figure("VmLck:");
    char *later = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const bool later_is_locked = msync(later, 1, MS_INVALIDATE) != 0;
    REQUIRE(mincore(untouched, 1, &resident) == 0);
    printf("%d %d %d %ld\n", error, resident & 1, later_is_locked, locked);
    if (!scenario_arguments[2])
        start_threads();
    stop_threads();
}

/* The second call is how libseccomp asks what the kernel supports. */
static void no_new_privileges(void)
{
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, NULL) == -1);
    start_threads();
    stop_threads();
}

#if defined(__x86_64__)
enum {
    TRAP_FLAG = 0x100
};

static _Atomic bool about_to_call;
static _Atomic bool installing;

/* Holds the thread up between the library's decision to read the CPU clock, and the call. */
static void after_each_instruction(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    (void)number;
    (void)info;
    if (registers[REG_RAX] != SYS_clock_gettime ||
        memcmp((void *)registers[REG_RIP], "\x0f\x05", 2) != 0)
        return;
    registers[REG_EFL] &= ~TRAP_FLAG;
    about_to_call = true;
    AWAIT(installing);
    sleep_ns(5 * MILLISECOND);
}

static void *wait_step_by_step(void *unused)
{
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    return unused;
}

static void filter_in_mid_call(void)
{
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    sigaction(SIGTRAP,
              &(struct sigaction){.sa_sigaction = after_each_instruction, .sa_flags = SA_SIGINFO},
              NULL);
    pthread_mutex_lock(&lock);
    REQUIRE(pthread_create(threads, NULL, wait_step_by_step, NULL) == 0);
    AWAIT(about_to_call);
    installing = true;
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                    &(struct sock_fprog){COUNT_OF(program), program}) == 0);
    pthread_mutex_unlock(&lock);
    pthread_join(threads[0], NULL);
}
#else
static void filter_in_mid_call(void)
{
    scenario_skip("a thread can step through its own code only on x86-64");
}
#endif

static void contend(void)
{
    start_threads();
    stop_threads();
}

const struct scenario scenarios[] = {SCENARIO(lowest_descriptor),
                                     SCENARIO(close_frees_a_lock),
                                     SCENARIO(no_descriptor_left),
                                     SCENARIO(no_child_or_signal),
                                     SCENARIO(no_task_left),
                                     SCENARIO(lock_memory),
                                     SCENARIO(no_new_privileges),
                                     SCENARIO(filter_in_mid_call),
                                     SCENARIO(contend),
                                     {0}};
