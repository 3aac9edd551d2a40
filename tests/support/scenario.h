/*
 * A host that is a table of scenarios: HOST SCENARIO [ARGUMENT]... A scenario that returns has
 * passed. With SCENARIO_PAUSE set, the host prints a line and waits for one before it begins.
 */
#ifndef SPINSHIM_TESTS_SUPPORT_SCENARIO_H
#define SPINSHIM_TESTS_SUPPORT_SCENARIO_H

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "backends/system.h"
#include "tests/support/any_lock.h"

#define NOINLINE __attribute__((noinline))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define SCENARIO(function)  \
    {                       \
#function, function \
    }

struct scenario {
    const char *name;
    void (*run)(void);
};

/* Each host defines this, and ends it with a NULL name. */
extern const struct scenario scenarios[];

/* What follows the scenario's name. */
extern char **scenario_arguments;

/* Ends the scenario as one that this machine cannot run. */
_Noreturn void scenario_skip(const char *reason);

#define AWAIT(condition)     \
    do {                     \
        while (!(condition)) \
            sleep_ns(50000); \
    } while (0)

/*
 * Exactly one recorded wait, with no other thread, cancellation point or allocation: the caller
 * times out on a mutex that it holds. It checks that errno is kept.
 */
void brief_wait(void);

/* After so much waiting the library opens perf counters unasked. */
#define EARNING_MS 120

/* Brief waits that add up to that. */
void long_wait(void);

/* Takes the lock and gives it back. */
void pass_through(struct any_lock *lock);

/* Until the kernel shows the thread or process in that state, as /proc spells it. */
void await_state(pid_t task, char state);

/* The size in kB that /proc/self/status gives for a label such as "VmSize:". */
long status_figure(const char *label);
unsigned count_descriptors(void);

enum {
    CONTESTANTS = 3
};

/* Workers that compete for one lock, and check exclusion as they go. */
struct contest {
    struct any_lock *lock;
    struct worker workers[CONTESTANTS];
    _Atomic unsigned ready;
    _Atomic unsigned done;
    _Atomic int phase;
    _Atomic unsigned collisions;
    _Atomic uint64_t turns;
    _Atomic bool inside;
    volatile uint64_t counter;
};

/* The workers wait for contest_open(), and stay until contest_close(). */
struct contest *contest_prepare(struct any_lock *lock, bool processes);
void contest_open(struct contest *contest);
/* Returns once the workers have really met at the lock, and have stopped. It only sleeps. */
void contest_settle(struct contest *contest);
void contest_close(struct contest *contest);

/* Prepares and opens a contest among threads; settles and closes one. */
struct contest *contest_start(const char *variety);
void contest_finish(struct contest *contest);

void contest_turn(struct contest *contest, bool slow);

#endif
