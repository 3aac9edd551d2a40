/* The subcommands, in the order of --help. commands/NAME.c defines NAME_command. */
#ifndef SPINSHIM_TOOLS_COMMANDS_COMMANDS_H
#define SPINSHIM_TOOLS_COMMANDS_COMMANDS_H

#include "tools/cli/arguments.h"

/* clang-format off */
#define COMMAND_TABLE(ROW) \
    ROW(run) \
    ROW(report) \
    ROW(top) \
    ROW(why) \
    ROW(list) \
    ROW(clean) \
    ROW(save) \
    ROW(diff) \
    ROW(serve) \
    ROW(set) \
    ROW(ab) \
    ROW(bench) \
    ROW(backends) \
    ROW(doctor) \
    /* end */
/* clang-format on */

#define COMMAND_DECLARATION(name) extern const struct command name##_command;
COMMAND_TABLE(COMMAND_DECLARATION)
#undef COMMAND_DECLARATION

#endif
