/* Waits that are interrupted, abandoned or made from odd places. */
#include <limits.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#include "tests/support/scenario.h"

enum {
    PAINT = 0xa5,
    TAKEN_COUNT = 300,
    POOL_SIZE = 256 << 10
};

static struct any_lock *lock;
static _Atomic pid_t waiter_id;
static _Atomic unsigned handled;

static void handle(int signal_number, void (*handler)(int), int flags)
{
    REQUIRE(sigaction(signal_number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags},
                      NULL) == 0);
}

static void wait_in_handler(int unused)
{
    (void)unused;
    brief_wait();
    handled++;
}

static void locks_in_handlers(void)
{
    handle(SIGUSR1, wait_in_handler, 0);
    for (char **variety = scenario_arguments; *variety; variety++) {
        struct contest *contest = contest_start(*variety);
        for (unsigned i = 0; i < 24; i++) {
            handled = 0;
            pthread_kill(contest->workers[i % CONTESTANTS].thread, SIGUSR1);
            AWAIT(handled);
        }
        contest_finish(contest);
    }
}

/* Returns with the lock held, and with `function` waiting for it on another thread. */
static struct worker block(const char *variety, void *(*function)(void *))
{
    lock = any_lock_create(lock_variety_named(variety), false);
    waiter_id = 0;
    ANY_LOCK_ACQUIRE(lock);
    struct worker worker = worker_start(false, function, NULL);
    AWAIT(waiter_id);
    sleep_ns(2 * MILLISECOND);
    return worker;
}

static void check_lock_still_works(void)
{
    struct contest *contest = contest_prepare(lock, false);
    contest_open(contest);
    contest_finish(contest);
}

static sigjmp_buf escape;

static void jump_out(int unused)
{
    (void)unused;
    siglongjmp(escape, 1);
}

static void *wait_until_jump(void *unused)
{
    if (sigsetjmp(escape, 1) == 0) {
        waiter_id = gettid();
        pass_through(lock);
        abort();
    }
    brief_wait();
    return unused;
}

static void jump_out_of_wait(void)
{
    handle(SIGUSR1, jump_out, 0);
    for (char **variety = scenario_arguments; *variety; variety++) {
        struct worker worker = block(*variety, wait_until_jump);
        pthread_kill(worker.thread, SIGUSR1);
        worker_join(worker);
        any_lock_release(lock);
        check_lock_still_works();
    }
}

static void require_cancelled(struct worker worker)
{
    void *result;
    REQUIRE(pthread_join(worker.thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static void *wait_until_cancelled(void *unused)
{
    /* NOLINTNEXTLINE(cert-pos47-c): programs do it, so it has to work. */
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    waiter_id = gettid();
    pass_through(lock);
    return unused;
}

static void cancel_in_wait(void)
{
    for (char **variety = scenario_arguments; *variety; variety++) {
        struct worker worker = block(*variety, wait_until_cancelled);
        pthread_cancel(worker.thread);
        require_cancelled(worker);
        any_lock_release(lock);
        check_lock_still_works();
    }
}

static void *wait_with_cancel_pending(void *unused)
{
    sem_t semaphore;
    sem_init(&semaphore, 0, 1);
    pthread_cancel(pthread_self());
    waiter_id = gettid();
    pass_through(lock);
    brief_wait();
    handled++;
    sem_wait(&semaphore); /* a cancellation point even though it does not block */
    return unused;
}

static void cancel_stays_pending(void)
{
    for (char **variety = scenario_arguments; *variety; variety++) {
        handled = 0;
        struct worker worker = block(*variety, wait_with_cancel_pending);
        any_lock_release(lock);
        require_cancelled(worker);
        REQUIRE(handled == 1);
    }
}

static pthread_key_t key;

static void wait_in_destructor(void *rounds)
{
    brief_wait();
    if ((uintptr_t)rounds > 1)
        pthread_setspecific(key, (void *)((uintptr_t)rounds - 1));
}

static void *exit_holding(void *unused)
{
    pthread_setspecific(key, (void *)PTHREAD_DESTRUCTOR_ITERATIONS);
    ANY_LOCK_ACQUIRE(lock);
    pthread_exit(unused);
}

static void *outlive_main(void *main_thread)
{
    REQUIRE(pthread_join((pthread_t)main_thread, NULL) == 0);
    check_lock_still_works();
    return NULL;
}

/* Nine waits: four in each of two threads' destructors, and one at exit. */
static void thread_exit(void)
{
    lock = any_lock_create(lock_variety_named("normal"), false);
    REQUIRE(pthread_key_create(&key, wait_in_destructor) == 0 && atexit(brief_wait) == 0);
    worker_join(worker_start(false, exit_holding, NULL));
    any_lock_release(lock);
    pthread_setspecific(key, (void *)PTHREAD_DESTRUCTOR_ITERATIONS);
    worker_start(false, outlive_main, (void *)pthread_self());
    pthread_exit(NULL);
}

static uint8_t *painted_pool(void)
{
    void *pool = mmap(NULL, POOL_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pool != MAP_FAILED);
    return memset(pool, PAINT, POOL_SIZE);
}

static uint8_t *frame_of_wait;

static NOINLINE void marked_wait(void)
{
    frame_of_wait = __builtin_frame_address(0);
    brief_wait();
}

static void print_depth(const uint8_t *pool)
{
    while (*pool == PAINT)
        pool++;
    printf("%td\n", frame_of_wait - pool);
}

static void marked_wait_in_handler(int unused)
{
    (void)unused;
    marked_wait();
}

static void *wait_on_borrowed_stacks(void *unused)
{
    ucontext_t home;
    ucontext_t coroutine;
    uint8_t *pool = painted_pool();
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = pool, .ss_size = POOL_SIZE};
    coroutine.uc_link = &home;
    makecontext(&coroutine, marked_wait, 0);
    REQUIRE(swapcontext(&home, &coroutine) == 0);
    print_depth(pool);

    memset(pool, PAINT, POOL_SIZE);
    REQUIRE(sigaltstack(&coroutine.uc_stack, NULL) == 0);
    handle(SIGUSR1, marked_wait_in_handler, SA_ONSTACK);
    raise(SIGUSR1);
    print_depth(pool);
    return unused;
}

/* Prints how many bytes a wait takes of stacks whose size the library cannot know. */
static void borrowed_stacks(void)
{
    wait_on_borrowed_stacks(NULL);
    worker_join(worker_start(false, wait_on_borrowed_stacks, NULL));
}

static void *marked_wait_in_thread(void *unused)
{
    marked_wait();
    return unused;
}

static void run_thread(pthread_attr_t *attributes, void *(*function)(void *))
{
    struct worker worker = {0};
    REQUIRE(pthread_create(&worker.thread, attributes, function, NULL) == 0);
    worker_join(worker);
}

/* Prints how many bytes a wait takes of a thread's own stack. */
static void roomy_stack(void)
{
    pthread_attr_t attributes;
    uint8_t *pool = painted_pool();
    pthread_attr_init(&attributes);
    REQUIRE(pthread_attr_setstack(&attributes, pool, POOL_SIZE) == 0);
    run_thread(&attributes, marked_wait_in_thread);
    print_depth(pool);
}

static void *wait_near_the_guard(void *unused)
{
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    REQUIRE(pthread_getattr_np(pthread_self(), &attributes) == 0);
    pthread_attr_getstack(&attributes, &bottom, &size);
    const size_t room = strtoul(scenario_arguments[0], NULL, 10);
    volatile char *filler =
        __builtin_alloca((uintptr_t)__builtin_frame_address(0) - (uintptr_t)bottom - room);
    filler[0] = 0;
    brief_wait();
    return unused;
}

static void smallest_stack(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    REQUIRE(pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN) == 0);
    run_thread(&attributes, wait_near_the_guard);
}

static sem_t empty;
static sigjmp_buf way_out;
static _Atomic bool jumps;

static void time_out(void)
{
    (void)sem_timedwait(&empty, &(struct timespec){.tv_sec = 1});
}

static void jump_or_wait(int unused)
{
    const int saved = errno;
    (void)unused;
    if (atomic_exchange(&jumps, false))
        siglongjmp(way_out, 1);
    time_out();
    errno = saved;
}

static void tick_every(long microseconds)
{
    const struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    REQUIRE(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

static NOINLINE void wait_to_be_jumped_out_of(void)
{
    for (jumps = true;;)
        (void)sem_wait(&empty);
}

/* A handler's wait comes just as the thread's own wait is clearing up after an abandoned one. */
static void handlers_race_with_clearing_up(void)
{
    const uint64_t end = now_ns() + SECOND;
    static uint64_t round;
    REQUIRE(sem_init(&empty, 0, 0) == 0);
    handle(SIGALRM, jump_or_wait, 0);
    for (tick_every(200); now_ns() < end; round++) {
        if (!sigsetjmp(way_out, 1))
            wait_to_be_jumped_out_of();
        for (uint64_t next = now_ns() + 150000 + round * 7919 % 50000; now_ns() < next;)
            continue;
        time_out();
    }
    tick_every(0);
    brief_wait();
}

static void mask_ticks(int how)
{
    sigset_t ticks;
    sigemptyset(&ticks);
    sigaddset(&ticks, SIGALRM);
    REQUIRE(pthread_sigmask(how, &ticks, NULL) == 0);
}

static pthread_mutex_t taken[TAKEN_COUNT];

static void wait_for_each(void)
{
    for (size_t i = 0; i < TAKEN_COUNT; i++)
        REQUIRE(pthread_mutex_timedlock(&taken[i], &(struct timespec){.tv_sec = 1}) == ETIMEDOUT);
}

static uint8_t *pools; /* three, one after another */

/* Runs `function` on a thread whose stack is the pool of that number. */
static void run_in_pools(size_t number, void *(*function)(void *))
{
    pthread_attr_t attributes;
    pools = mmap(NULL, (size_t)3 * POOL_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                 -1, 0);
    for (size_t i = 0; i < TAKEN_COUNT; i++)
        REQUIRE(pthread_mutex_lock(&taken[i]) == 0);
    pthread_attr_init(&attributes);
    REQUIRE(pthread_attr_setstack(&attributes, pools + number * POOL_SIZE, POOL_SIZE) == 0);
    run_thread(&attributes, function);
    brief_wait();
}

static void *wait_under_ticks(void *unused)
{
    const int disarms_itself = INT_MIN; /* SS_AUTODISARM, which hides it from sigaltstack() */
    REQUIRE(sigaltstack(&(stack_t){pools + POOL_SIZE, disarms_itself, POOL_SIZE}, NULL) == 0);
    mask_ticks(SIG_UNBLOCK);
    tick_every(200);
    for (const uint64_t end = now_ns() + SECOND; now_ns() < end;)
        wait_for_each();
    tick_every(0);
    mask_ticks(SIG_BLOCK);
    return unused;
}

/* The handler's wait takes the one that it interrupts for abandoned. */
static void handlers_on_a_hidden_stack(void)
{
    REQUIRE(sem_init(&empty, 0, 0) == 0);
    handle(SIGALRM, jump_or_wait, SA_ONSTACK);
    mask_ticks(SIG_BLOCK);
    run_in_pools(0, wait_under_ticks);
}

static void wait_on_coroutine(uint8_t *stack)
{
    ucontext_t caller;
    ucontext_t coroutine;
    REQUIRE(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = POOL_SIZE};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, wait_for_each, 0);
    REQUIRE(swapcontext(&caller, &coroutine) == 0);
}

static void *outlive_a_coroutine(void *unused)
{
    wait_on_coroutine(pools + POOL_SIZE);
    wait_on_coroutine(pools);
    REQUIRE(munmap(pools + POOL_SIZE, POOL_SIZE) == 0);
    wait_on_coroutine(pools);
    return unused;
}

/* With no guard page between them, the stacks of the coroutines pass for part of the thread's. */
static void freed_coroutine_stack(void)
{
    run_in_pools(2, outlive_a_coroutine);
}

const struct scenario scenarios[] = {SCENARIO(handlers_race_with_clearing_up),
                                     SCENARIO(handlers_on_a_hidden_stack),
                                     SCENARIO(freed_coroutine_stack),
                                     SCENARIO(locks_in_handlers),
                                     SCENARIO(jump_out_of_wait),
                                     SCENARIO(cancel_in_wait),
                                     SCENARIO(cancel_stays_pending),
                                     SCENARIO(thread_exit),
                                     SCENARIO(borrowed_stacks),
                                     SCENARIO(roomy_stack),
                                     SCENARIO(smallest_stack),
                                     {0}};
