/* How the command complains. Messages go to stderr, made safe for a terminal, with a newline. */
#ifndef SPINSHIM_TOOLS_CLI_ERRORS_H
#define SPINSHIM_TOOLS_CLI_ERRORS_H

#include <stdbool.h>

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    ERROR_MAX = 1024
};

/* Names the subcommand whose --help usage_error() points to. */
void errors_name_command(const char *name);

void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Complains and returns EXIT_FAILED. */
int fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Complains and exits with EXIT_USAGE. */
_Noreturn void usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For code that leaves the printing to its caller: fills `error` and returns false. */
bool set_error(char error[ERROR_MAX], const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
