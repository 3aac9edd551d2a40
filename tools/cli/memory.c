#include "tools/cli/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *must(void *memory)
{
    if (!memory) {
        (void)fputs("spinshim: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return must(calloc(count ? count : 1, size));
}

void *grow(void *items, size_t count, size_t size)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if ((count & (count - 1)) == 0)
        items = must(reallocarray(items, count ? 2 * count : 1, size));
    memset((char *)items + count * size, 0, size);
    return items;
}

void *copy_array(const void *items, size_t count, size_t size)
{
    void *copy = allocate(count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

char *copy_text(const char *text)
{
    return must(strdup(text));
}

char *format_text(const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    return must(length < 0 ? NULL : text);
}
