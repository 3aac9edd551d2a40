#include "backends/words.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static struct word trimmed(const char *start, size_t length)
{
    while (length > 0 && is_space(start[0])) {
        start++;
        length--;
    }
    while (length > 0 && is_space(start[length - 1]))
        length--;
    return (struct word){start, length};
}

struct word word_of(const char *text)
{
    return text ? trimmed(text, strlen(text)) : (struct word){"", 0};
}

struct word word_cut(struct word *rest, const char *separators)
{
    size_t length = 0;
    while (length < rest->length && !strchr(separators, rest->start[length]))
        length++;
    struct word first = trimmed(rest->start, length);
    size_t taken = length < rest->length ? length + 1 : length;
    *rest = trimmed(rest->start + taken, rest->length - taken);
    return first;
}

bool word_is(struct word word, const char *name)
{
    if (strlen(name) != word.length)
        return false;
    for (size_t i = 0; i < word.length; i++) {
        char c = word.start[i];
        if ((c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c) != name[i])
            return false;
    }
    return true;
}

bool word_number(struct word word, uint32_t limit, uint32_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < word.length; i++) {
        if (word.start[i] < '0' || word.start[i] > '9')
            return false;
        value = value * 10 + (uint64_t)(word.start[i] - '0');
        if (value > limit)
            return false;
    }
    if (word.length == 0)
        return false;
    *number = (uint32_t)value;
    return true;
}

bool word_copy(struct word word, char *buffer, size_t size)
{
    bool fits = word.length < size;
    size_t length = fits ? word.length : 0;
    memcpy(buffer, word.start, length);
    buffer[length] = '\0';
    return fits;
}

void text_append(char *buffer, size_t size, const char *format, ...)
{
    size_t used = strlen(buffer);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(buffer + used, size - used, format, arguments);
    va_end(arguments);
}
