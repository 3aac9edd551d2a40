/* What the commands that write a profile share: their options, and the writing. */
#ifndef SPINSHIM_TOOLS_COMMANDS_REPORTING_H
#define SPINSHIM_TOOLS_COMMANDS_REPORTING_H

#include "tools/cli/arguments.h"
#include "tools/show/formats.h"

#define FORMAT_WORD(name, binary) " " #name
/* clang-format off */
#define FORMAT_OPTION {"format", 'f', "FORMAT", "one of:" FORMAT_TABLE(FORMAT_WORD)}
#define TOP_OPTIONS \
    {"top", 'n', "N", "show at most N rows of each table"}, \
    {"all", 'a', NULL, "show every row"}
#define INTERVAL_OPTION {"interval", 'i', "TIME", "only what happens in the next TIME, such as 10s"}
#define CONNECT_OPTION \
    {"connect", 0, "CONNINFO", "how to reach PostgreSQL; by default through its own socket"}
/* clang-format on */

struct format {
    const char *name;
    bool binary;
    format_writer *write;
};

/* By --format, or else the one named `fallback`. */
const struct format *chosen_format(const struct arguments *arguments, const char *fallback);

/* By --top and --all. */
struct format_options chosen_options(const struct arguments *arguments);

/* By --connect. */
void choose_connection(const struct arguments *arguments);

/* The first operand's profile, window or range of the history. Complains if it returns NULL. */
struct profile *chosen_profile(const struct arguments *arguments);

/* To stdout if `path` is NULL. Complains if it returns false. */
bool write_profile(const struct profile *profile, const struct format *format,
                   const struct format_options *options, const char *path);

/* On stderr, for output that has no place for them. */
void warn_of_failed_hooks(const struct profile *profile);

#endif
