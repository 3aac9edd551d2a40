#include "tools/cli/table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"

enum {
    GAP = 2
};

struct table table_start(const char *alignment, const char *headings)
{
    struct table table = {.alignment = alignment};
    while (*headings) {
        size_t length = strcspn(headings, "|");
        table_cell(&table, "%.*s", (int)length, headings);
        headings += length + (headings[length] == '|');
    }
    return table;
}

void table_cell(struct table *table, const char *format, ...)
{
    char text[2 * sizeof(struct safe_text)];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    table->cells = grow(table->cells, table->count, sizeof *table->cells);
    table->cells[table->count++] = copy_text(text_terminal(text).text);
}

void table_finish(struct table *table, FILE *out, const char *indent)
{
    size_t columns = strlen(table->alignment);
    size_t *widths = allocate(columns, sizeof *widths);
    for (size_t i = 0; i < table->count; i++) {
        size_t width = text_width(table->cells[i]);
        if (width > widths[i % columns])
            widths[i % columns] = width;
    }
    size_t owed = 0; /* spaces are written only before text, so no row ends in them */
    for (size_t i = 0; i < table->count; i++) {
        size_t column = i % columns;
        size_t padding = widths[column] - text_width(table->cells[i]);
        size_t before = table->alignment[column] == 'r' ? padding : 0;
        owed = (column == 0 ? 0 : owed + GAP) + before;
        (void)fputs(column == 0 ? indent : "", out);
        if (table->cells[i][0]) {
            (void)fprintf(out, "%*s%s", (int)owed, "", table->cells[i]);
            owed = 0;
        }
        owed += padding - before;
        if (column == columns - 1 || i == table->count - 1)
            (void)fputc('\n', out);
        free(table->cells[i]);
    }
    free(widths);
    free(table->cells);
    *table = (struct table){0};
}
