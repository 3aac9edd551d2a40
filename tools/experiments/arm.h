/*
 * An arm is one side of a comparison: a backend, or `stock`, which is no preload at all. It may
 * have a command of its own.
 */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_ARM_H
#define SPINSHIM_TOOLS_EXPERIMENTS_ARM_H

#include "backends/catalogue.h"
#include "tools/experiments/child.h"
#include "tools/target/switch.h"

struct arm {
    char name[SPEC_TEXT_MAX]; /* as the user wrote it */
    const char *command;      /* for the shell; NULL unless it has its own */
    bool stock;
    struct backend_spec spec;
    struct switch_request scope; /* its kinds and pattern; other waits are `native` */
};

/* A wrong name is wrong usage. */
struct arm arm_parse(const char *text);

/* Its backend as SPINSHIM_RULES spells it, and as rule_text() does. */
struct frame_text arm_rule(const struct arm *arm);

/*
 * Runs the command under the arm, and returns the profile of all that it started, or NULL if it
 * left none. The segments are removed.
 */
struct profile *arm_run(const struct arm *arm, const char *library, char *const command[],
                        uint64_t timeout_ns, unsigned flags, struct child *child);

/* False if SPINSHIM_PROFILE tells the library to leave none. */
bool profiles_expected(void);

#endif
