/* What the library keeps for each thread. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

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
    meet(); /* for good */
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

/* More threads at once than the library has memory for at the start. */
static void crowd(void)
{
    REQUIRE(pthread_barrier_init(&together, NULL, CROWD + 1) == 0);
    for (unsigned i = 0; i < CROWD; i++)
        (void)start(wait_among_others, SMALL_STACK);
    meet();
    if (scenario_arguments[0])
        allow_only_futex();
    for (unsigned i = 0; i <= WAITS_EACH; i++)
        meet();
    _exit(0);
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

const struct scenario scenarios[] = {
    SCENARIO(room_on_stack), SCENARIO(crowd), SCENARIO(come_and_go), {0}};
