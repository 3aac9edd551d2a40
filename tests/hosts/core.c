/* Situations in which a figure could be false, or the profile could cost the host too much. */
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/scenario.h"

static pthread_mutex_t stuck_lock = PTHREAD_MUTEX_INITIALIZER;

static unsigned argument(unsigned index)
{
    return (unsigned)strtoul(scenario_arguments[index], NULL, 10);
}

static void say_and_await_a_line(const char *word)
{
    char line[16];
    REQUIRE(puts(word) >= 0 && fflush(stdout) == 0);
    if (!fgets(line, sizeof line, stdin))
        _exit(0);
}

static NOINLINE void *get_stuck(void *thread)
{
    *(_Atomic pid_t *)thread = (pid_t)syscall(SYS_gettid);
    pthread_mutex_lock(&stuck_lock);
    pthread_mutex_unlock(&stuck_lock);
    return NULL;
}

static pthread_t start_asleep(void *(*function)(void *))
{
    static _Atomic pid_t id;
    pthread_attr_t small;
    pthread_t thread;
    id = 0;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    REQUIRE(pthread_create(&thread, &small, function, (void *)&id) == 0);
    while (id == 0)
        usleep(100);
    await_state(id, 'S');
    return thread;
}

/* COUNT threads wait for one mutex, until the first line of input. */
static void stuck(void)
{
    pthread_t last = {0};
    pthread_mutex_lock(&stuck_lock);
    for (unsigned i = 0; i < argument(0); i++)
        last = start_asleep(get_stuck);
    say_and_await_a_line("stuck");
    pthread_mutex_unlock(&stuck_lock);
    pthread_join(last, NULL);
    say_and_await_a_line("free");
}

static void stuck_in_a_full_folder(void)
{
    static const char block[4096];
    int file = open(scenario_arguments[1], O_WRONLY | O_CREAT, 0600);
    while (write(file, block, sizeof block) > 0)
        continue;
    stuck();
}

#define TWICE(code) code code
#define TIMES_512(code) TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(code)))))))))

/* Idle waits at more sites than the smallest profile has room for. */
static NOINLINE void crowd_the_records(void)
{
    static const struct timespec past;
    static sem_t empty;
    sem_init(&empty, 0, 0);
    TIMES_512(sem_timedwait(&empty, &past);) /* NOLINT(readability-function-size) */
}

static void stuck_in_a_full_profile(void)
{
    crowd_the_records();
    stuck();
}

static void fills_its_profile(void)
{
    crowd_the_records();
    say_and_await_a_line("full");
}

static _Atomic bool handled;

static void wait_in_handler(int number)
{
    (void)number;
    brief_wait();
    handled = true;
}

static void *get_stuck_with_a_signal_stack(void *thread)
{
    char memory[1 << 16]; /* above the wait, in the thread's own stack */
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof memory}, NULL) == 0);
    return get_stuck(thread);
}

static void stuck_through_a_handler(void)
{
    const struct sigaction action = {.sa_handler = wait_in_handler, .sa_flags = SA_ONSTACK};
    REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0);
    pthread_mutex_lock(&stuck_lock);
    pthread_kill(start_asleep(argument(0) ? get_stuck_with_a_signal_stack : get_stuck), SIGUSR1);
    AWAIT(handled);
    say_and_await_a_line("stuck");
}

static void exit_at_once(int number)
{
    exit(number - SIGUSR1); /* NOLINT(bugprone-signal-handler,cert-sig30-c): as servers do */
}

static void exits_in_a_handler(void)
{
    REQUIRE(signal(SIGUSR1, exit_at_once) != SIG_ERR);
    pthread_mutex_lock(&stuck_lock);
    pthread_kill(start_asleep(get_stuck), SIGUSR1);
    for (;;)
        pause();
}

static sigjmp_buf way_out;

static void jump_out(int number)
{
    siglongjmp(way_out, number);
}

static NOINLINE void wait_in_a_deep_frame(void)
{
    volatile char untouched[8192]; /* all that the abandoned wait left on the stack stays intact */
    untouched[0] = 0;
    brief_wait();
    REQUIRE(untouched[0] == 0);
}

static void (*next_wait)(void) = brief_wait;

static void *jump_and_go_on(void *thread)
{
    if (sigsetjmp(way_out, 1) == 0)
        get_stuck(thread);
    next_wait();
    handled = true;
    for (;;)
        pause();
    return NULL;
}

static void jumps_out(void)
{
    REQUIRE(signal(SIGUSR1, jump_out) != SIG_ERR);
    pthread_mutex_lock(&stuck_lock);
    pthread_kill(start_asleep(jump_and_go_on), SIGUSR1);
    AWAIT(handled);
    say_and_await_a_line("gone");
}

static void jumps_out_and_goes_deeper(void)
{
    next_wait = wait_in_a_deep_frame;
    jumps_out();
}

static NOINLINE void wait_past_the_hooks(void)
{
    int (*lock)(pthread_mutex_t *) = (int (*)(pthread_mutex_t *))dlsym(
        dlopen("libpthread.so.0", RTLD_NOW), "pthread_mutex_lock");
    handled = true;
    REQUIRE(lock && lock(&stuck_lock) == 0);
}

static void jumps_out_and_bypasses(void)
{
    next_wait = wait_past_the_hooks;
    jumps_out();
}

/* As when PostgreSQL restarts after a crash. */
static void kills_a_waiter(void)
{
    _Atomic pid_t *id = shared_memory(sizeof *id);
    pthread_mutex_lock(&stuck_lock);
    const pid_t child = worker_start(true, get_stuck, (void *)id).process;
    AWAIT(*id != 0);
    await_state(child, 'S');
    REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
}

static uint64_t cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static struct {
    struct any_lock *lock;
    _Atomic unsigned asked;
    _Atomic unsigned held;
} mix;

static void *hold_when_asked(void *unused)
{
    for (unsigned round = 1; round <= argument(2); round++) {
        AWAIT(mix.asked == round);
        ANY_LOCK_ACQUIRE(mix.lock);
        mix.held = round;
        sleep_ns(argument(3) * MILLISECOND);
        any_lock_release(mix.lock);
    }
    return unused;
}

static NOINLINE int mixed_site(const struct timespec *deadline)
{
    if (mix.lock->family == FAMILY_MUTEX)
        return pthread_mutex_timedlock(&mix.lock->mutex, deadline);
    ANY_LOCK_ACQUIRE(mix.lock);
    return 0;
}

/*
 * VARIETY SHORT LONG MILLISECONDS: at one site, SHORT waits that never sleep (for a mutex only)
 * among LONG ones behind a sleeping holder. Prints the CPU time and the length of the long ones.
 */
static void mixed_waits(void)
{
    static const struct timespec past;
    const struct timespec never = {.tv_sec = INT32_MAX};
    uint64_t burnt = 0;
    uint64_t waited = 0;
    mix.lock = any_lock_create(lock_variety_named(scenario_arguments[0]), false);
    struct worker holder = worker_start(false, hold_when_asked, NULL);
    for (unsigned round = 1; round <= argument(2); round++) {
        ANY_LOCK_ACQUIRE(mix.lock);
        for (unsigned i = 0; i < argument(1) / argument(2); i++)
            REQUIRE(mixed_site(&past) == ETIMEDOUT);
        any_lock_release(mix.lock);
        mix.asked = round;
        AWAIT(mix.held == round);
        burnt -= cpu_ns();
        waited -= now_ns();
        REQUIRE(mixed_site(&never) == 0);
        waited += now_ns();
        burnt += cpu_ns();
        any_lock_release(mix.lock);
    }
    worker_join(holder);
    printf("%" PRIu64 " %" PRIu64 "\n", burnt, waited);
}

static struct {
    struct any_lock *lock;
    _Atomic unsigned held, wanted, taken; /* each has the number of the latest round */
    _Atomic bool over;
} rally;

/* AWAIT sleeps between looks, and these rounds have to follow one another within microseconds. */
static bool await_round(const _Atomic unsigned *step, unsigned round)
{
    while (*step != round && !rally.over)
        sched_yield();
    return *step == round;
}

static void *hold_for_a_moment(void *unused)
{
    for (unsigned round = 1; await_round(&rally.taken, round - 1); round++) {
        ANY_LOCK_ACQUIRE(rally.lock);
        rally.held = round;
        (void)await_round(&rally.wanted, round);
        for (const uint64_t end = now_ns() + 1500; now_ns() < end;)
            continue;
        any_lock_release(rally.lock);
    }
    return unused;
}

static NOINLINE void in_even_rounds(void)
{
    ANY_LOCK_ACQUIRE(rally.lock);
    any_lock_release(rally.lock);
    rally.taken++;
}

static NOINLINE void in_odd_rounds(void)
{
    ANY_LOCK_ACQUIRE(rally.lock);
    any_lock_release(rally.lock);
    rally.taken = rally.wanted;
}

static void doze(int unused)
{
    (void)unused;
    sleep_ns(2 * MILLISECOND);
}

static void *interrupt_often(void *thread)
{
    for (; !rally.over; sleep_ns(3 * MILLISECOND))
        pthread_kill(*(pthread_t *)thread, SIGUSR1);
    return NULL;
}

/*
 * VARIETY: waits of about a microsecond, at two sites in turn, of which signal handlers make some
 * long. Prints how many each site had.
 */
static void brief_waits_in_a_row(void)
{
    unsigned round = 0;
    rally.lock = any_lock_create(lock_variety_named(scenario_arguments[0]), false);
    pthread_t self = pthread_self();
    REQUIRE(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = doze}, NULL) == 0);
    struct worker holder = worker_start(false, hold_for_a_moment, NULL);
    struct worker interrupter = worker_start(false, interrupt_often, &self);
    for (const uint64_t end = now_ns() + 200 * MILLISECOND;
         round % 2 != 0 || round < 200 || now_ns() < end;) {
        (void)await_round(&rally.held, ++round);
        rally.wanted = round;
        (round % 2 == 0 ? in_even_rounds : in_odd_rounds)();
    }
    rally.over = true;
    worker_join(interrupter);
    worker_join(holder);
    printf("%u\n", round / 2);
}

const struct scenario scenarios[] = {SCENARIO(stuck),
                                     SCENARIO(stuck_in_a_full_folder),
                                     SCENARIO(stuck_in_a_full_profile),
                                     SCENARIO(fills_its_profile),
                                     SCENARIO(stuck_through_a_handler),
                                     SCENARIO(exits_in_a_handler),
                                     SCENARIO(jumps_out),
                                     SCENARIO(jumps_out_and_bypasses),
                                     SCENARIO(jumps_out_and_goes_deeper),
                                     SCENARIO(kills_a_waiter),
                                     SCENARIO(mixed_waits),
                                     SCENARIO(brief_waits_in_a_row),
                                     {0}};
