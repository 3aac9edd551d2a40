/* Seccomp filters, and a tracer that sees each system call of a wait. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/scenario.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define UNLESS_EQUAL_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)

enum {
    CALLS_MAX = 512
};

static void install(struct sock_filter *program, size_t length)
{
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                &(struct sock_fprog){(unsigned short)length, program}) != 0)
        scenario_skip("seccomp filters cannot be installed here");
}

/* Takes the numbers of system calls from the arguments, and returns the first other word. */
static char **install_list(uint32_t for_listed, uint32_t for_others)
{
    struct sock_filter program[CALLS_MAX] = {LOAD(nr)};
    size_t length = 1;
    char **word = scenario_arguments;
    for (; *word && **word >= '0' && **word <= '9'; word++) {
        const uint32_t number = (uint32_t)strtoul(*word, NULL, 10);
        program[length++] = (struct sock_filter)UNLESS_EQUAL_SKIP(number, 1);
        program[length++] = (struct sock_filter)RETURN(for_listed);
    }
    program[length++] = (struct sock_filter)RETURN(for_others);
    install(program, length);
    return word;
}

static void forgo_privileges(void)
{
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
}

static void allow_list_after_start(void)
{
    static const char *const varieties[] = {"normal", "spin", "rwlock", "s_lock", "spin_delay"};
    struct contest *contests[COUNT_OF(varieties)];
    for (size_t i = 0; i < COUNT_OF(varieties); i++)
        contests[i] =
            contest_prepare(any_lock_create(lock_variety_named(varieties[i]), false), false);
    forgo_privileges();
    install_list(SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    for (size_t i = 0; i < COUNT_OF(varieties); i++) {
        contest_open(contests[i]);
        contest_settle(contests[i]);
    }
    long_wait();
}

/* Past libc's prctl(), where the library cannot see it coming. */
static void install_unannounced(uint32_t for_listed, uint32_t for_others)
{
    REQUIRE(syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    install_list(for_listed, for_others);
    long_wait();
}

static void deny_list_unannounced(void)
{
    install_unannounced(SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
}

static void allow_list_unannounced(void)
{
    install_unannounced(SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}

static void strict_mode(void)
{
    struct any_lock *lock = any_lock_create(lock_variety_named("normal"), false);
    brief_wait();
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT, 0, 0, 0) != 0)
        scenario_skip("strict mode cannot be entered here");
    pass_through(lock);
    syscall(SYS_exit, 0);
}

static void exec_with_allow_list(void)
{
    forgo_privileges();
    char **command = install_list(SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    execv(command[0], command);
    abort();
}

enum {
    TRACED_ROUNDS = 4
};

static struct {
    struct any_lock *lock;
    _Atomic unsigned allowed_round;
    _Atomic unsigned started_round;
    _Atomic unsigned finished_round;
    bool plant_a_call;
} * trace;

static bool is_held(struct any_lock *lock)
{
    if (lock->family == FAMILY_MUTEX)
        return lock->mutex.__data.__owner != 0;
    if (lock->family == FAMILY_RWLOCK)
        return lock->rwlock.__data.__cur_writer != 0;
    if (lock->family == FAMILY_SPIN)
        return pthread_spin_trylock(&lock->spin) != 0 || pthread_spin_unlock(&lock->spin) != 0;
    return lock->slock != 0;
}

static void *be_traced(void *unused)
{
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
        _exit(1);
    kill(getpid(), SIGSTOP);
    for (unsigned round = 1; round <= TRACED_ROUNDS; round++) {
        AWAIT(trace->allowed_round == round);
        trace->started_round = round;
        ANY_LOCK_ACQUIRE(trace->lock);
        if (trace->plant_a_call)
            getppid();
        any_lock_release(trace->lock);
        trace->finished_round = round;
    }
    return unused;
}

/* Lets the child run on if it is stopped; false once it has ended. */
static bool follow(pid_t child, bool holding)
{
    struct __ptrace_syscall_info call;
    int status;
    if (waitpid(child, &status, WNOHANG) == 0) {
        sleep_ns(20000);
        return true;
    }
    if (!WIFSTOPPED(status)) {
        REQUIRE(status == 0);
        return false;
    }
    REQUIRE(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof call, &call) > 0);
    if (call.op == PTRACE_SYSCALL_INFO_ENTRY && trace->started_round > trace->finished_round)
        printf("%s %llu\n", !holding && is_held(trace->lock) ? "inside" : "outside",
               (unsigned long long)call.entry.nr);
    REQUIRE(ptrace(PTRACE_SYSCALL, child, NULL, NULL) == 0);
    return true;
}

static void trace_waits(const char *variety)
{
    int outcome;
    trace = shared_memory(sizeof *trace);
    trace->plant_a_call = strcmp(variety, "planted") == 0;
    trace->lock =
        any_lock_create(lock_variety_named(trace->plant_a_call ? "normal" : variety), true);
    const pid_t child = worker_start(true, be_traced, NULL).process;
    if (waitpid(child, &outcome, 0) != child || !WIFSTOPPED(outcome))
        scenario_skip("a process may not trace its child here");
    REQUIRE(ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL) == 0);
    REQUIRE(ptrace(PTRACE_SYSCALL, child, NULL, NULL) == 0);
    bool alive = true;
    for (unsigned round = 1; round <= TRACED_ROUNDS; round++) {
        ANY_LOCK_ACQUIRE(trace->lock);
        trace->allowed_round = round;
        while (trace->started_round < round)
            REQUIRE(follow(child, true));
        /* The first hold is long enough to earn counters. */
        for (uint64_t end = now_ns() + (round == 1 ? EARNING_MS : 2) * MILLISECOND; now_ns() < end;)
            REQUIRE(follow(child, true));
        any_lock_release(trace->lock);
        while (alive && trace->finished_round < round)
            alive = follow(child, false);
    }
    while (alive)
        alive = follow(child, false);
}

/* Prints each system call from a lock to its unlock, and whether the lock was held at the time. */
static void traced(void)
{
    for (char **variety = scenario_arguments; *variety; variety++)
        trace_waits(*variety);
}

const struct scenario scenarios[] = {SCENARIO(allow_list_after_start),
                                     SCENARIO(deny_list_unannounced),
                                     SCENARIO(allow_list_unannounced),
                                     SCENARIO(strict_mode),
                                     SCENARIO(exec_with_allow_list),
                                     SCENARIO(traced),
                                     SCENARIO(long_wait),
                                     {0}};
