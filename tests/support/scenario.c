#include "tests/support/scenario.h"

#include <dirent.h>
#include <sys/mman.h>

enum {
    STATUS_SKIPPED = 77,
    ERRNO_MARK = 4242,
    BRIEF_WAIT_NS = 200000,
    /* A waiter can miss a holder that it has seen, but not this often. */
    ENOUGH_COLLISIONS = 12,
    QUICK_TURNS = 32,
    SLOW_TURN_NS = 100000
};

enum phase {
    PREPARED,
    OPEN,
    SETTLED,
    CLOSED
};

char **scenario_arguments;

void scenario_skip(const char *reason)
{
    fputs(reason, stderr);
    _Exit(STATUS_SKIPPED);
}

NOINLINE void brief_wait(void)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct timespec time;
    const int saved = errno;
    errno = ERRNO_MARK;
    REQUIRE(pthread_mutex_lock(&mutex) == 0);
    REQUIRE(pthread_mutex_timedlock(&mutex, realtime_in(&time, BRIEF_WAIT_NS)) == ETIMEDOUT);
    REQUIRE(pthread_mutex_unlock(&mutex) == 0);
    REQUIRE(errno == ERRNO_MARK);
    errno = saved;
}

void long_wait(void)
{
    for (unsigned i = 0; i < EARNING_MS * MILLISECOND / BRIEF_WAIT_NS; i++)
        brief_wait();
}

NOINLINE void pass_through(struct any_lock *lock)
{
    ANY_LOCK_ACQUIRE(lock);
    any_lock_release(lock);
}

static const char *find_in_status(pid_t task, const char *label, char *line, int size)
{
    snprintf(line, (size_t)size, "/proc/%d/status", task);
    FILE *file = fopen(line, "r");
    REQUIRE(file);
    do
        REQUIRE(fgets(line, size, file));
    while (strncmp(line, label, strlen(label)) != 0);
    fclose(file);
    return line + strlen(label);
}

void await_state(pid_t task, char state)
{
    char line[256];
    AWAIT(*find_in_status(task, "State:\t", line, sizeof line) == state);
}

long status_figure(const char *label)
{
    char line[256];
    return strtol(find_in_status(getpid(), label, line, sizeof line), NULL, 10);
}

unsigned count_descriptors(void)
{
    unsigned entries = 0;
    DIR *folder = opendir("/proc/self/fd");
    REQUIRE(folder);
    while (readdir(folder))
        entries++;
    closedir(folder);
    return entries - 3; /* ".", ".." and the folder's own */
}

NOINLINE void contest_turn(struct contest *contest, bool slow)
{
    contest->collisions += contest->inside;
    ANY_LOCK_ACQUIRE(contest->lock);
    REQUIRE(!atomic_exchange(&contest->inside, true));
    uint64_t value = contest->counter;
    if (slow)
        sleep_ns(SLOW_TURN_NS);
    contest->counter = value + 1;
    contest->inside = false;
    any_lock_release(contest->lock);
    contest->turns++;
}

static void *compete(void *argument)
{
    struct contest *contest = argument;
    contest->ready++;
    AWAIT(contest->phase != PREPARED);
    while (contest->phase == OPEN) {
        for (unsigned i = 0; i <= QUICK_TURNS; i++)
            contest_turn(contest, i == QUICK_TURNS);
        sleep_ns(SLOW_TURN_NS / 4);
    }
    contest->done++;
    AWAIT(contest->phase == CLOSED);
    return NULL;
}

struct contest *contest_prepare(struct any_lock *lock, bool processes)
{
    struct contest *contest = shared_memory(sizeof *contest);
    contest->lock = lock;
    for (unsigned i = 0; i < CONTESTANTS; i++)
        contest->workers[i] = worker_start(processes, compete, contest);
    AWAIT(contest->ready == CONTESTANTS);
    return contest;
}

void contest_open(struct contest *contest)
{
    contest->phase = OPEN;
}

void contest_settle(struct contest *contest)
{
    AWAIT(contest->collisions >= ENOUGH_COLLISIONS);
    contest->phase = SETTLED;
    AWAIT(contest->done == CONTESTANTS);
    REQUIRE(contest->counter == contest->turns);
}

void contest_close(struct contest *contest)
{
    contest->phase = CLOSED;
    for (unsigned i = 0; i < CONTESTANTS; i++)
        worker_join(contest->workers[i]);
    any_lock_destroy(contest->lock);
    munmap(contest, sizeof *contest);
}

struct contest *contest_start(const char *variety)
{
    struct contest *contest =
        contest_prepare(any_lock_create(lock_variety_named(variety), false), false);
    contest_open(contest);
    return contest;
}

void contest_finish(struct contest *contest)
{
    contest_settle(contest);
    contest_close(contest);
}

int main(int argc, char **argv)
{
    const struct scenario *scenario = scenarios;
    char byte;
    REQUIRE(argc >= 2);
    while (scenario->name && strcmp(scenario->name, argv[1]) != 0)
        scenario++;
    REQUIRE(scenario->name);
    if (getenv("SCENARIO_PAUSE"))
        REQUIRE(write(STDOUT_FILENO, "\n", 1) == 1 && read(STDIN_FILENO, &byte, 1) == 1);
    scenario_arguments = argv + 2;
    scenario->run();
    return 0;
}
