/* The checks behind `spinshim doctor`, and how they tell what they find. */
#ifndef SPINSHIM_TOOLS_DOCTOR_CHECKUP_H
#define SPINSHIM_TOOLS_DOCTOR_CHECKUP_H

enum outcome {
    OUTCOME_OK,
    OUTCOME_NOTE,    /* worth knowing; nothing is wrong */
    OUTCOME_LIMITED, /* spinshim attaches, but some part of it will not work */
    OUTCOME_UNKNOWN, /* doctor cannot tell whether the library will load */
    OUTCOME_BLOCKED, /* there will be no profile */
    OUTCOME_COUNT
};

/* How often it has been said. */
unsigned checkup_count(enum outcome outcome);

void checkup_say(enum outcome outcome, const char *topic, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* How to mend what was said last. */
void checkup_advise(const char *format, ...) __attribute__((format(printf, 1, 2)));

void checkup_machine(void);
void checkup_kernel(void);

/* `name` is a path, or is looked up in PATH. */
void checkup_program(const char *name);

void checkup_binary(const char *path);

struct libraries;

/* `own` is the program's traits. */
void checkup_locks(unsigned own, const struct libraries *libraries);

#endif
