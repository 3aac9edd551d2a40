/* What the library keeps for each thread. */
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "tests/support/scenario.h"

enum {
    SMALL_STACK = 65536,
    CROWD = 1000,
    WAITS_EACH = 3
};

static pthread_t start(void *(*function)(void *), size_t stack_bytes)
{
    pthread_attr_t attributes;
    pthread_t thread;
    REQUIRE(pthread_attr_init(&attributes) == 0);
    REQUIRE(pthread_attr_setstacksize(&attributes, stack_bytes) == 0);
    REQUIRE(pthread_create(&thread, &attributes, function, NULL) == 0);
    return thread;
}

static void *print_room(void *unused)
{
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    REQUIRE(pthread_getattr_np(pthread_self(), &attributes) == 0);
    REQUIRE(pthread_attr_getstack(&attributes, &bottom, &size) == 0);
    printf("%td\n", (char *)&size - (char *)bottom);
    return unused;
}

static void room_on_stack(void)
{
    REQUIRE(pthread_join(start(print_room, (size_t)PTHREAD_STACK_MIN), NULL) == 0);
}

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t together;

static void meet(void)
{
    (void)pthread_barrier_wait(&together);
}

static void *wait_among_others(void *unused)
{
    meet();
    for (unsigned i = 0; i < WAITS_EACH; i++) {
        meet();
        brief_wait();
    }
    meet();
    REQUIRE(pthread_mutex_lock(&held) == 0); /* for good */
    return unused;
}

static void allow_only_futex(void)
{
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                &(struct sock_fprog){COUNT_OF(program), program}) != 0)
        scenario_skip("seccomp filters cannot be installed here");
}

/* More threads at once than the library has memory for at the start. It ends in a hang. */
static void crowd(void)
{
    REQUIRE(pthread_barrier_init(&together, NULL, CROWD + 1) == 0);
    REQUIRE(pthread_mutex_lock(&held) == 0);
    for (unsigned i = 0; i < CROWD; i++)
        (void)start(wait_among_others, SMALL_STACK);
    meet();
    if (scenario_arguments[0] && scenario_arguments[1])
        REQUIRE(mlockall(MCL_FUTURE) == 0);
    if (scenario_arguments[0])
        allow_only_futex();
    for (unsigned i = 0; i <= WAITS_EACH + 1; i++)
        meet();
}

static void *wait_once(void *unused)
{
    brief_wait();
    return unused;
}

/* Stacks of many sizes are not all reused by glibc, but unmapped. Prints the growth in kB. */
static void come_and_go(void)
{
    long before = 0;
    for (unsigned i = 0; i < 4 * CROWD; i++) {
        REQUIRE(pthread_join(start(wait_once, (size_t)(24 + i % 7 * 8) << 20), NULL) == 0);
        before = i == CROWD / 4 ? status_figure("RssAnon:") : before;
    }
    printf("%ld\n", status_figure("RssAnon:") - before);
}

static void *rename_other(void *thread)
{
    REQUIRE(pthread_setname_np((pthread_t)thread, "by another") == 0);
    return NULL;
}

static void wait_on_condition(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    REQUIRE(pthread_cond_timedwait(&condition, &mutex, realtime_in(&(struct timespec){0}, 1000)) ==
            ETIMEDOUT);
    pthread_mutex_unlock(&mutex);
}

static void wait_both_ways(void)
{
    wait_on_condition();
    brief_wait();
}

/* One wait for a condition and one for a mutex under each name. */
static void renamed(void)
{
    wait_both_ways();
    REQUIRE(pthread_setname_np(pthread_self(), "by itself") == 0);
    wait_both_ways();
    REQUIRE(pthread_setname_np(pthread_self(), "a name that is refused") == ERANGE);
    wait_both_ways();
    REQUIRE(prctl(PR_SET_NAME, "by prctl, which cuts it") == 0);
    wait_both_ways();
    worker_join(worker_start(false, rename_other, (void *)pthread_self()));
    wait_both_ways();
    REQUIRE(syscall(SYS_prctl, PR_SET_NAME, "by syscall") == 0);
    wait_both_ways();
    REQUIRE(write(open("/proc/self/comm", O_WRONLY), "by proc", 7) == 7);
    sleep_ns(2 * MILLISECOND);
    brief_wait();
}

static _Atomic pid_t victim;

static NOINLINE int get_stuck(void *unused)
{
    (void)unused;
    victim = (pid_t)syscall(SYS_gettid);
    return pthread_mutex_lock(&held);
}

static void *signal_victim(void *number)
{
    AWAIT(victim != 0);
    await_state(victim, 'S');
    sleep_ns(5 * MILLISECOND);
    REQUIRE(syscall(SYS_tkill, victim, (int)(intptr_t)number) == 0);
    return NULL;
}

static void prepare_victim(intptr_t signal_number)
{
    brief_wait();
    REQUIRE(pthread_mutex_lock(&held) == 0);
    (void)worker_start(false, signal_victim, (void *)signal_number);
}

static _Noreturn void say_and_stay(void)
{
    REQUIRE(write(STDOUT_FILENO, "over\n", 5) == 5);
    for (;;)
        pause();
}

static void child_dies(void)
{
    _Alignas(16) char stack[SMALL_STACK];
    pid_t child;
    prepare_victim(SIGKILL);
    if (strcmp(scenario_arguments[0], "clone") == 0)
        child = clone(get_stuck, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL);
    else if ((child = vfork()) == 0) /* NOLINT(*fork) */
        _exit(get_stuck(NULL));      /* NOLINT(*fork) */
    REQUIRE(waitpid(child, NULL, 0) == child);
    say_and_stay();
}

/* The thread's own waits are shown again afterwards. */
static void stuck_after_vfork(void)
{
    if (vfork() == 0) /* NOLINT(*fork) */
        _exit(0);
    REQUIRE(pthread_mutex_lock(&held) == 0 && write(STDOUT_FILENO, "stuck\n", 6) == 6);
    (void)get_stuck(NULL);
}

static sigjmp_buf target;

_Noreturn void fortified_jump(sigjmp_buf, int) __asm__("__longjmp_chk");

static void jump(int unused)
{
    const char *way = scenario_arguments[0];
    (void)unused;
    if (strcmp(way, "within") == 0 && sigsetjmp(target, 0) != 0) {
        REQUIRE(write(STDOUT_FILENO, "back\n", 5) == 5);
        return;
    }
    (strcmp(way, "longjmp") == 0    ? longjmp
     : strcmp(way, "_longjmp") == 0 ? _longjmp
     : strcmp(way, "checked") == 0  ? fortified_jump
                                    : siglongjmp)(target, 1);
}

static NOINLINE void get_stuck_and_jump(void)
{
    if (sigsetjmp(target, 1) == 0)
        (void)get_stuck(NULL);
    say_and_stay();
}

/* The arguments are the way to jump, and where the handler's stack lies, if it has its own. */
static void jumps(void)
{
    static char below[SMALL_STACK];
    char above[SMALL_STACK];
    const char *place = scenario_arguments[1];
    if (place)
        REQUIRE(sigaltstack(&(stack_t){*place == 'a' ? above : below, 0, SMALL_STACK}, NULL) == 0);
    REQUIRE(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = jump, .sa_flags = SA_ONSTACK},
                      NULL) == 0);
    prepare_victim(SIGUSR1);
    get_stuck_and_jump();
}

static struct {
    pthread_mutex_t mutexes[32];
    pthread_mutex_t *_Atomic watched;
} * traced;

static void *take_once(void *mutex)
{
    REQUIRE(pthread_mutex_lock(mutex) == 0 && pthread_mutex_unlock(mutex) == 0);
    return NULL;
}

static void brief_wait_on(pthread_mutex_t *mutex)
{
    REQUIRE(pthread_mutex_lock(mutex) == 0);
    REQUIRE(pthread_mutex_timedlock(mutex, realtime_in(&(struct timespec){0}, 1000)) == ETIMEDOUT);
    REQUIRE(pthread_mutex_unlock(mutex) == 0);
}

/* The first round is not watched, since it makes the condition's own record. */
static void *release_by_condition_waits(void *unused)
{
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
        _exit(1);
    (void)raise(SIGSTOP);
    for (volatile size_t i = 0; i < sizeof traced->mutexes / sizeof(pthread_mutex_t); i++) {
        pthread_mutex_t *mutex = &traced->mutexes[i];
        if (i % 3 == 0)
            brief_wait_on(&traced->mutexes[i]); /* so that pages do not always end at one step */
        REQUIRE(pthread_mutex_lock(mutex) == 0);
        const struct worker waiter = worker_start(false, take_once, mutex);
        AWAIT(*(volatile int *)&mutex->__data.__lock == 2);
        traced->watched = i > 0 ? mutex : NULL;
        (void)pthread_cond_timedwait(&condition, mutex, &(struct timespec){0});
        traced->watched = NULL;
        REQUIRE(pthread_mutex_unlock(mutex) == 0);
        worker_join(waiter);
    }
    return unused;
}

/* Prints in how many rounds the child made a system call with its mutex held, and without. */
static void traced_condition_waits(void)
{
    uint32_t rounds[2] = {0}; /* a bit for each */
    int status;
    traced = shared_memory(sizeof *traced);
    const pid_t child = worker_start(true, release_by_condition_waits, NULL).process;
    if (waitpid(child, &status, 0) != child || !WIFSTOPPED(status))
        scenario_skip("a process may not trace its child here");
    while (ptrace(PTRACE_SYSCALL, child, NULL, NULL) == 0 && waitpid(child, &status, 0) == child) {
        const pthread_mutex_t *mutex = traced->watched;
        if (mutex)
            rounds[mutex->__data.__owner != child] |= UINT32_C(1) << (mutex - traced->mutexes);
    }
    REQUIRE(status == 0);
    printf("%d %d\n", __builtin_popcount(rounds[0]), __builtin_popcount(rounds[1]));
}

const struct scenario scenarios[] = {SCENARIO(room_on_stack),
                                     SCENARIO(crowd),
                                     SCENARIO(come_and_go),
                                     SCENARIO(renamed),
                                     SCENARIO(child_dies),
                                     SCENARIO(stuck_after_vfork),
                                     SCENARIO(jumps),
                                     SCENARIO(traced_condition_waits),
                                     {0}};
