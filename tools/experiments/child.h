/* Runs one command to its end, for a measurement. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_CHILD_H
#define SPINSHIM_TOOLS_EXPERIMENTS_CHILD_H

#include <stdint.h>

#include "tools/cli/errors.h"

enum child_end {
    CHILD_DONE,
    CHILD_FAILED, /* by its status, a signal or the time-out */
    CHILD_UNSTARTED,
    CHILD_INTERRUPTED
};

struct child {
    enum child_end end;
    char problem[ERROR_MAX]; /* unless it is done: "exited with status 2" */
    char *output;            /* stdout and stderr, to free; a very long one loses its middle */
    uint64_t wall_ns;
    uint64_t cpu_ns; /* of all its processes that have ended */
};

/*
 * Between these two, Ctrl-C and the other requests to stop do not end this process. They end the
 * running child, and children_interrupted() is true from then on, so the caller can tidy up.
 */
bool children_begin(char error[ERROR_MAX]);
void children_end(void);
bool children_interrupted(void);

/* The child has no input and no terminal. What is left of its process group is killed. */
void child_run(char *const command[], char *const environment[], uint64_t timeout_ns,
               struct child *child);

/* The end of an output, which is where the cause of a failure usually is. To free. */
char *output_tail(const char *output);

/* Prints someone else's lines, indented and made safe. */
void output_show(const char *output);

#endif
