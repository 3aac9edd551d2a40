/* What the arms are applied to: a command that is started under each, or a running target. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_AB_SUBJECT_H
#define SPINSHIM_TOOLS_EXPERIMENTS_AB_SUBJECT_H

#include "tools/experiments/ab_experiment.h"
#include "tools/experiments/cpu_time.h"
#include "tools/target/target.h"

struct subject {
    struct experiment *experiment;
    char *library; /* NULL with a target */
    struct target target;
    int claim; /* a locked descriptor of the target's segment; -1 if it is not switched */
    struct control rules_before;
    struct ids ancestors;
};

bool subject_open(struct subject *subject, struct experiment *experiment, char error[ERROR_MAX]);

/* Puts a target's rules back. */
bool subject_close(struct subject *subject, char error[ERROR_MAX]);

/*
 * Does the run and fills in its costs. If the target is lost, `child` ends as CHILD_UNSTARTED,
 * since no later run could work either.
 */
void subject_run(struct subject *subject, struct run *run, struct child *child);

#endif
