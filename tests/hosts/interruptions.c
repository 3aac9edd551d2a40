/* Waits that are interrupted, abandoned or made from odd places. */
#include <limits.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/support/scenario.h"

enum {
    PAINT = 0xa5,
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

const struct scenario scenarios[] = {
    SCENARIO(locks_in_handlers),    SCENARIO(jump_out_of_wait), SCENARIO(cancel_in_wait),
    SCENARIO(cancel_stays_pending), SCENARIO(thread_exit),      SCENARIO(borrowed_stacks),
    SCENARIO(roomy_stack),          SCENARIO(smallest_stack),   {0}};
