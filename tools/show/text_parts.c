#include "tools/show/text_parts.h"

#include <stdarg.h>

void say(const struct text_report *report, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    (void)vfprintf(report->out, format, values);
    va_end(values);
}

void say_table(const struct text_report *report, struct table *table, size_t shown, size_t count)
{
    table_finish(table, report->out, "  ");
    if (shown < count)
        say(report, "  and %s more; --all shows them\n", human_count(count - shown).text);
}
