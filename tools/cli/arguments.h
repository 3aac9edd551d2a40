/* Describes a subcommand, and reads its arguments. Wrong usage ends the process, with status 2. */
#ifndef SPINSHIM_TOOLS_CLI_ARGUMENTS_H
#define SPINSHIM_TOOLS_CLI_ARGUMENTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct command_option {
    const char *name;  /* without the dashes */
    char letter;       /* or 0 */
    const char *value; /* what --help calls it; NULL if the option takes none */
    const char *help;
};

struct arguments {
    struct given_option *given;
    size_t given_count;
    char **operands; /* ends with NULL */
    size_t operand_count;
};

/* For `operands_max`: the operands are a command, so options end at the first of them. */
#define OPERANDS_COMMAND SIZE_MAX

struct command {
    const char *name;
    const char *synopsis;                 /* what follows the name */
    const char *summary;                  /* one short line */
    const char *details;                  /* whole lines; may be NULL */
    const char *examples;                 /* whole lines, each indented by two spaces */
    const struct command_option *options; /* ends with {0}; may be NULL; --help is implied */
    size_t operands_min;
    size_t operands_max;
    int (*run)(const struct arguments *arguments);
};

/* Reads the arguments, of which [0] is the subcommand's name, and runs it or prints its help. */
int command_run(const struct command *command, int count, char **words);

/* The value last given to an option, "" if it takes none, or NULL if it was not given. */
const char *argument_text(const struct arguments *arguments, const char *name);

/* For an option that may be repeated: its values from 0, then NULL. */
const char *argument_at(const struct arguments *arguments, const char *name, size_t index);

/* The names of the options that were given, in their order, then NULL. */
const char *argument_name_at(const struct arguments *arguments, size_t index);

uint64_t argument_count(const struct arguments *arguments, const char *name, uint64_t fallback,
                        uint64_t least, uint64_t most);
uint64_t argument_duration(const struct arguments *arguments, const char *name,
                           uint64_t fallback_ns);

/* The index of the value among `choices`, which end with NULL; 0 if it was not given. */
size_t argument_choice(const struct arguments *arguments, const char *name,
                       const char *const choices[]);

#endif
