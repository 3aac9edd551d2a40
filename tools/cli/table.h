/* Aligned columns for a terminal. Cells are made safe, so they may hold anyone's text. */
#ifndef SPINSHIM_TOOLS_CLI_TABLE_H
#define SPINSHIM_TOOLS_CLI_TABLE_H

#include <stdio.h>

struct table {
    const char *alignment; /* a letter for each column: l or r */
    char **cells;
    size_t count;
};

/* Starts a table whose first row is `headings`, which are separated by |. */
struct table table_start(const char *alignment, const char *headings);

/* Adds the next cell, row by row. */
void table_cell(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints the table with `indent` before each row, and frees it. */
void table_finish(struct table *table, FILE *out, const char *indent);

#endif
