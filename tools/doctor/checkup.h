/* The checks behind `spinshim doctor`, and how they tell what they find. */
#ifndef SPINSHIM_TOOLS_DOCTOR_CHECKUP_H
#define SPINSHIM_TOOLS_DOCTOR_CHECKUP_H

#include <sys/stat.h>

enum outcome {
    OUTCOME_OK,
    OUTCOME_NOTE,    /* worth knowing; nothing is wrong */
    OUTCOME_LIMITED, /* spinshim attaches, but some part of it will not work */
    OUTCOME_UNKNOWN, /* doctor cannot tell whether the library will load */
    OUTCOME_BLOCKED, /* there will be no profile */
    OUTCOME_COUNT
};

struct checkup {
    unsigned outcomes[OUTCOME_COUNT];
};

void checkup_say(struct checkup *checkup, enum outcome outcome, const char *topic,
                 const char *format, ...) __attribute__((format(printf, 4, 5)));

/* How to mend what was said last. */
void checkup_advise(const char *format, ...) __attribute__((format(printf, 1, 2)));

void checkup_machine(struct checkup *checkup);
void checkup_kernel(struct checkup *checkup);

/* `name` is a path, or is looked up in PATH. */
void checkup_program(struct checkup *checkup, const char *name);

void checkup_binary(struct checkup *checkup, const char *path, int file, const struct stat *status);

struct libraries;

/* `own` is the program's traits. */
void checkup_locks(struct checkup *checkup, unsigned own, const struct libraries *libraries);

#endif
