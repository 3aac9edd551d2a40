/* Where a result goes. A regular file is replaced only once the whole result is written. */
#ifndef SPINSHIM_TOOLS_CLI_OUTPUT_H
#define SPINSHIM_TOOLS_CLI_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

struct output {
    FILE *stream;
    char *path;
    char *temporary; /* NULL for stdout, a pipe or a device, which are written in place */
};

/* These three complain and return false on failure. A `path` of NULL or "-" is stdout. */
bool output_open(struct output *output, const char *path);
bool output_close(struct output *output);

/* Whether output_open() would work, to ask before long work. Leaves nothing behind. */
bool output_possible(const char *path);

/* Closes the output and leaves an older file as it was. */
void output_discard(struct output *output);

#endif
