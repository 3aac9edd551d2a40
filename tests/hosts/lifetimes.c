/* Threads, processes and locks that come and go. */
#include <grp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/scenario.h"

enum {
    NOBODY = 65534,
    SMALL_STACK = 128 << 10
};

static unsigned number_argument(void)
{
    return (unsigned)strtoul(scenario_arguments[0], NULL, 10);
}

static void *wait_briefly(void *unused)
{
    brief_wait();
    return unused;
}

static pid_t clone_directly(void)
{
    return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

/* Each of 16 children makes one wait. */
static void forks(void)
{
    pid_t (*const ways[])(void) = {fork, _Fork, clone_directly};
    struct contest *contests[] = {contest_start("normal"), contest_start("spin")};
    struct any_lock *held = any_lock_create(lock_variety_named("normal"), true);
    for (unsigned i = 0; i < 16; i++) {
        contest_turn(contests[0], false); /* so that this thread has state to inherit */
        ANY_LOCK_ACQUIRE(held);
        /* NOLINTBEGIN(*fork): programs do lock after a vfork, so it has to work. */
        pid_t child = i % 4 == 3 ? vfork() : ways[i % 4]();
        if (child == 0) {
            any_lock_release(held);
            brief_wait();
            _exit(0);
        }
        /* NOLINTEND(*fork) */
        REQUIRE(child > 0);
        worker_join((struct worker){.process = child});
    }
    contest_finish(contests[0]);
    contest_finish(contests[1]);
}

static pthread_mutex_t guarded = PTHREAD_MUTEX_INITIALIZER;

static void lock_guarded(void)
{
    REQUIRE(pthread_mutex_lock(&guarded) == 0);
}

static void unlock_guarded(void)
{
    REQUIRE(pthread_mutex_unlock(&guarded) == 0);
}

static _Atomic bool finished;

static void *use_guarded(void *unused)
{
    do {
        lock_guarded();
        sleep_ns(50000);
        unlock_guarded();
        sleep_ns(20000);
    } while (!finished);
    return unused;
}

static void *use_guarded_in_child(void *unused)
{
    finished = true;
    struct worker thread = worker_start(false, use_guarded, NULL);
    use_guarded(NULL);
    worker_join(thread);
    return wait_briefly(unused);
}

/* The waiters of the mutex vanish in each of 10 children, in whatever queue they were. */
static void fork_with_waiters(void)
{
    struct worker threads[CONTESTANTS];
    REQUIRE(pthread_atfork(lock_guarded, unlock_guarded, unlock_guarded) == 0);
    for (unsigned i = 0; i < CONTESTANTS; i++)
        threads[i] = worker_start(false, use_guarded, NULL);
    for (unsigned i = 0; i < 10; i++)
        worker_join(worker_start(true, use_guarded_in_child, NULL));
    finished = true;
    for (unsigned i = 0; i < CONTESTANTS; i++)
        worker_join(threads[i]);
}

static struct {
    struct any_lock *lock;
    _Atomic bool passed;
} * orphaned;

static void *pass_and_tell(void *tells)
{
    pass_through(orphaned->lock);
    if (tells)
        orphaned->passed = true;
    return NULL;
}

/* The child inherits the reservation of a thread that it lacks, and the parent goes on locking. */
static void fork_with_a_reservation(void)
{
    orphaned = shared_memory(sizeof *orphaned);
    orphaned->lock = any_lock_create(lock_variety_named("spin"), true);
    ANY_LOCK_ACQUIRE(orphaned->lock);
    struct worker reserver = worker_start(false, pass_and_tell, NULL);
    sleep_ns(100 * MILLISECOND);
    struct worker child = worker_start(true, pass_and_tell, orphaned);
    any_lock_release(orphaned->lock);
    worker_join(reserver);
    for (unsigned turn = 0; !orphaned->passed; turn++) {
        REQUIRE(turn < 2000);
        ANY_LOCK_ACQUIRE(orphaned->lock);
        sleep_ns(MILLISECOND);
        any_lock_release(orphaned->lock);
        sleep_ns(MILLISECOND);
    }
    worker_join(child);
}

/* The test sees the end when the daemon's stdout closes. */
static void daemonise(void)
{
    REQUIRE(daemon(0, 1) == 0);
    alarm(60); /* it has left the process group that the test would kill */
    REQUIRE(close_range(3, ~0U, 0) == 0);
    if (geteuid() == 0) {
        REQUIRE(chroot(scenario_arguments[0]) == 0 && chdir("/") == 0);
        REQUIRE(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    }
    contest_finish(contest_start("normal"));
    puts("done");
}

static struct {
    struct any_lock *lock;
    _Atomic unsigned arrived;
} * line;

static void *join_line(void *unused)
{
    line->arrived++;
    pass_through(line->lock);
    return unused;
}

/* The first and third of four waiters get the signal. */
static void lose_waiters(const char *variety, int signal_number)
{
    struct worker waiters[4];
    int outcome;
    line = shared_memory(sizeof *line);
    line->lock = any_lock_create(lock_variety_named(variety), true);
    ANY_LOCK_ACQUIRE(line->lock);
    for (unsigned i = 0; i < 4; i++) {
        waiters[i] = worker_start(true, join_line, NULL);
        AWAIT(line->arrived > i);
        sleep_ns(MILLISECOND);
    }
    for (unsigned i = 0; i < 4; i += 2) {
        REQUIRE(kill(waiters[i].process, signal_number) == 0);
        REQUIRE(waitpid(waiters[i].process, &outcome, WUNTRACED) > 0 && !WIFEXITED(outcome));
    }
    any_lock_release(line->lock);
    worker_join(waiters[1]);
    worker_join(waiters[3]);
    for (unsigned i = 0; signal_number == SIGSTOP && i < 4; i += 2) {
        REQUIRE(kill(waiters[i].process, SIGCONT) == 0);
        worker_join(waiters[i]);
    }
    struct contest *contest = contest_prepare(line->lock, true);
    contest_open(contest);
    contest_finish(contest);
}

static void lost_waiters(void)
{
    for (char **variety = scenario_arguments; *variety; variety++) {
        lose_waiters(*variety, SIGKILL);
        lose_waiters(*variety, SIGSTOP);
    }
}

static pthread_barrier_t barrier;

static void *join_crowd(void *contest)
{
    pthread_barrier_wait(&barrier);
    contest_turn(contest, false);
    brief_wait();
    pthread_barrier_wait(&barrier);
    return NULL;
}

static void crowd(void)
{
    const unsigned count = number_argument();
    struct contest contest = {.lock = any_lock_create(lock_variety_named("normal"), false)};
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    REQUIRE(threads && pthread_barrier_init(&barrier, NULL, count) == 0);
    for (unsigned i = 0; i < count; i++)
        REQUIRE(pthread_create(&threads[i], &attributes, join_crowd, &contest) == 0);
    for (unsigned i = 0; i < count; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    REQUIRE(contest.counter == count);
    free(threads);
}

/* Prints the growth in kB of address space and of private memory, and that of the descriptors. */
static void print_growth(void (*step)(unsigned))
{
    const unsigned count = number_argument();
    long before[3] = {0};
    for (unsigned i = 0; i < count; i++) {
        if (i == count / 10) {
            before[2] = count_descriptors();
            before[0] = status_figure("VmSize:");
            before[1] = status_figure("RssAnon:");
        }
        step(i);
    }
    printf("%ld %ld %ld\n", status_figure("VmSize:") - before[0],
           status_figure("RssAnon:") - before[1], count_descriptors() - before[2]);
}

/* A wait that is over at once. */
static NOINLINE void instant_wait(pthread_mutex_t *mutex)
{
    REQUIRE(pthread_mutex_init(mutex, NULL) == 0 && pthread_mutex_lock(mutex) == 0);
    REQUIRE(pthread_mutex_timedlock(mutex, &(struct timespec){0}) == ETIMEDOUT);
    REQUIRE(pthread_mutex_unlock(mutex) == 0 && pthread_mutex_destroy(mutex) == 0);
}

/* Each at an address of its own, in memory that is not counted as private. */
static void live_one_lock(unsigned index)
{
    static pthread_mutex_t *mutexes;
    if (!mutexes)
        mutexes = shared_memory(number_argument() * sizeof(pthread_mutex_t));
    instant_wait(&mutexes[index]);
}

static int wait_in_c11_thread(void *unused)
{
    pthread_mutex_t mutex;
    (void)unused;
    instant_wait(&mutex);
    return 0;
}

static void live_one_thread(unsigned index)
{
    thrd_t thread;
    (void)index;
    REQUIRE(thrd_create(&thread, wait_in_c11_thread, NULL) == thrd_success);
    REQUIRE(thrd_join(thread, NULL) == thrd_success);
}

static void *wait_in_process(void *unused)
{
    wait_in_c11_thread(NULL);
    return unused;
}

static void live_one_process(unsigned index)
{
    (void)index;
    worker_join(worker_start(true, wait_in_process, NULL));
}

static void many_locks(void)
{
    print_growth(live_one_lock);
}

static void many_threads(void)
{
    print_growth(live_one_thread);
}

static void many_forks(void)
{
    print_growth(live_one_process);
}

const struct scenario scenarios[] = {SCENARIO(forks),
                                     SCENARIO(fork_with_waiters),
                                     SCENARIO(fork_with_a_reservation),
                                     SCENARIO(daemonise),
                                     SCENARIO(lost_waiters),
                                     SCENARIO(crowd),
                                     SCENARIO(many_locks),
                                     SCENARIO(many_threads),
                                     SCENARIO(many_forks),
                                     {0}};
