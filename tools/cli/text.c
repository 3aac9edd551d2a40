#include "tools/cli/text.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"

#define REPLACEMENT "\xef\xbf\xbd"
#define ELLIPSIS "..."

enum {
    ESCAPE_LENGTH = sizeof "\\x00" - 1,
    SEQUENCE_MAX = 4
};

struct character {
    size_t length;
    bool valid;
    uint32_t code;
};

static struct character decode(const char *text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const struct character invalid = {.length = 1};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return (struct character){1, true, bytes[0]};
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return invalid;
    size_t length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return invalid;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return invalid;
    return (struct character){length, true, code};
}

static bool is_printable(struct character character)
{
    uint32_t code = character.code;
    bool moves_text = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return character.valid && code >= ' ' && (code < 0x7f || code > 0x9f) && !moves_text;
}

/* Writes at most SEQUENCE_MAX escapes and a terminator, and returns how many bytes that took. */
static size_t show_character(char *into, const char *text, struct character character)
{
    if (is_printable(character)) {
        memcpy(into, text, character.length);
        into[character.length] = '\0';
        return character.length;
    }
    for (size_t i = 0; i < character.length; i++)
        (void)snprintf(into + i * ESCAPE_LENGTH, ESCAPE_LENGTH + 1, "\\x%02x",
                       (unsigned char)text[i]);
    return character.length * ESCAPE_LENGTH;
}

struct safe_text text_shortened(const char *text, size_t width)
{
    struct safe_text safe;
    const size_t room = sizeof safe.text - (size_t)SEQUENCE_MAX * ESCAPE_LENGTH - sizeof ELLIPSIS;
    size_t length = 0;
    size_t shown = 0;
    size_t cut = 0; /* the last place where an ellipsis still fits */
    safe.text[0] = '\0';
    while (text && *text) {
        struct character character = decode(text);
        size_t added = show_character(safe.text + length, text, character);
        text += character.length;
        length += added;
        shown += is_printable(character) ? 1 : added;
        if (shown > width || length > room) {
            memcpy(safe.text + cut, ELLIPSIS, sizeof ELLIPSIS);
            break;
        }
        if (shown + strlen(ELLIPSIS) <= width)
            cut = length;
    }
    return safe;
}

struct safe_text text_terminal(const char *text)
{
    return text_shortened(text, SIZE_MAX);
}

struct safe_text safe_format(const char *format, ...)
{
    char raw[2 * sizeof(struct safe_text)];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(raw, sizeof raw, format, values);
    va_end(values);
    return text_terminal(raw);
}

size_t text_width(const char *text)
{
    size_t width = 0;
    for (; text && *text; text++)
        width += ((unsigned char)*text & 0xc0) != 0x80;
    return width;
}

char *text_utf8(const char *text)
{
    if (!text)
        return NULL;
    char *copy = allocate(strlen(text) + 1, strlen(REPLACEMENT));
    for (char *end = copy; *text;) {
        struct character character = decode(text);
        end = character.valid ? mempcpy(end, text, character.length) : stpcpy(end, REPLACEMENT);
        text += character.length;
    }
    return copy;
}

/* Files get shown in terminals too, so control characters are spelled out in them as well. */
static void write_escaped(FILE *out, const char *text, const char *special,
                          const char *const replacements[])
{
    while (*text) {
        char shown[SEQUENCE_MAX * ESCAPE_LENGTH + 1];
        struct character character = decode(text);
        const char *found = strchr(special, *text);
        (void)show_character(shown, text, character);
        (void)fputs(found ? replacements[found - special] : shown, out);
        text += character.length;
    }
}

void text_write_csv(FILE *out, const char *text)
{
    if (!text)
        return;
    const char *first = text + strspn(text, " ");
    const char *quote = strpbrk(text, ",;\"") ? "\"" : "";
    (void)fprintf(out, "%s%s", quote, *first && strchr("=+-@", *first) ? "'" : "");
    write_escaped(out, text, "\"", (const char *const[]){"\"\""});
    (void)fputs(quote, out);
}

void text_write_html(FILE *out, const char *text)
{
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;", "\n", "\t"};
    if (text)
        write_escaped(out, text, "&<>\"'\n\t", entities);
}

json_t *text_json(const char *text)
{
    if (!text)
        return json_null();
    char *valid = text_utf8(text);
    json_t *string = must(json_string(valid));
    free(valid);
    return string;
}

/* The mark of a large number is a leading NUL, which no text of a profile can hold. */
json_t *change_json(total_t before, total_t after)
{
    bool fell = after < before;
    total_t size = fell ? before - after : after - before;
    if (size <= INT64_MAX)
        return must(json_integer(fell ? -(json_int_t)size : (json_int_t)size));
    char marked[2 + sizeof(struct unit_text)] = "";
    const char *end = stpcpy(stpcpy(marked + 1, fell ? "-" : ""), decimal(size).text);
    return must(json_stringn(marked, (size_t)(end - marked)));
}

json_t *count_json(total_t count)
{
    return change_json(0, count);
}

/* What jansson has written and we have not. A marked number never spans lines. */
struct pending_json {
    FILE *out;
    char *text;
    size_t length;
    size_t room;
};

static void flush_json(struct pending_json *pending)
{
    static const char mark[] = "\"\\u0000";
    const char *rest = pending->text;
    pending->text[pending->length] = '\0';
    /* A write error stays on the stream, where output_close() finds it. */
    for (const char *found; (found = strstr(rest, mark));) {
        const char *digits = found + strlen(mark);
        size_t length = strcspn(digits, "\"");
        (void)fwrite(rest, 1, (size_t)(found - rest), pending->out);
        (void)fwrite(digits, 1, length, pending->out);
        rest = digits + length + 1;
    }
    (void)fputs(rest, pending->out);
    pending->length = 0;
}

static int take_json(const char *piece, size_t size, void *context)
{
    struct pending_json *pending = context;
    if (pending->length + size >= pending->room) {
        pending->room = 2 * (pending->length + size) + 1;
        pending->text = must(realloc(pending->text, pending->room));
    }
    memcpy(pending->text + pending->length, piece, size);
    pending->length += size;
    if (pending->length >= BUFSIZ && size > 0 && piece[size - 1] == '\n')
        flush_json(pending);
    return 0;
}

void text_write_json(FILE *out, json_t *value)
{
    const size_t style = JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12);
    struct pending_json pending = {.out = out};
    if (json_dump_callback(value, take_json, &pending, style) != 0)
        must(NULL);
    (void)take_json("\n", 1, &pending);
    flush_json(&pending);
    free(pending.text);
    json_decref(value);
}
