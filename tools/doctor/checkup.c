#include "tools/doctor/checkup.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tools/cli/text.h"

enum {
    TEXT_COLUMN = 23,
    TEXT_WIDTH = 76
};

static unsigned counts[OUTCOME_COUNT];

unsigned checkup_count(enum outcome outcome)
{
    return counts[outcome];
}

/* Goes on from TEXT_COLUMN, and wraps between words. */
__attribute__((format(printf, 1, 0))) static void print_wrapped(const char *format, va_list values)
{
    char raw[sizeof(struct safe_text)];
    (void)vsnprintf(raw, sizeof raw, format, values);
    struct safe_text safe = text_terminal(raw);
    const char *text = safe.text;
    for (const char *space;
         strlen(text) > TEXT_WIDTH && (space = memrchr(text, ' ', TEXT_WIDTH + 1));
         text = space + 1)
        printf("%.*s\n%*s", (int)(space - text), text, TEXT_COLUMN, "");
    puts(text);
}

void checkup_say(enum outcome outcome, const char *topic, const char *format, ...)
{
    static const char *const words[OUTCOME_COUNT] = {"ok", "note", "LIMITED", "UNKNOWN", "BLOCKED"};
    counts[outcome]++;
    printf("  %-8s %-11s ", words[outcome], topic);
    va_list values;
    va_start(values, format);
    print_wrapped(format, values);
    va_end(values);
}

void checkup_advise(const char *format, ...)
{
    printf("%*s", TEXT_COLUMN, "to mend: ");
    va_list values;
    va_start(values, format);
    print_wrapped(format, values);
    va_end(values);
}
