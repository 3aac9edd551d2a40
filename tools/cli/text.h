/* Keeps other people's text as text. Each function takes any bytes, and NULL as "no value". */
#ifndef SPINSHIM_TOOLS_CLI_TEXT_H
#define SPINSHIM_TOOLS_CLI_TEXT_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

#include "profile/schema.h"

struct safe_text {
    char text[2048];
};

/*
 * Control characters, direction overrides and invalid UTF-8 become \xNN, and overlong text ends
 * in "...". The result lives to the end of the statement: `puts(text_terminal(name).text)`.
 */
struct safe_text text_terminal(const char *text);

/* Likewise, cut to at most `width` characters. */
struct safe_text text_shortened(const char *text, size_t width);

/* Formats, and makes the result safe for a terminal. */
struct safe_text safe_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The number of characters in valid UTF-8. */
size_t text_width(const char *text);

/* A copy to free, with U+FFFD for each invalid byte. */
char *text_utf8(const char *text);

/* One field, quoted where needed, and with an apostrophe before what could start a formula. */
void text_write_csv(FILE *out, const char *text);

/* For element content and quoted attributes. */
void text_write_html(FILE *out, const char *text);

/* A JSON string, or null. */
json_t *text_json(const char *text);

/*
 * A JSON integer of any size. jansson's own stop at INT64_MAX, so a larger one travels as a marked
 * string, which only text_write_json() writes as a number.
 */
json_t *count_json(total_t count);

/* Likewise for `after` less `before`, which may be negative. */
json_t *change_json(total_t before, total_t after);

/* Writes the value, indented and with a final newline, and releases it. */
void text_write_json(FILE *out, json_t *value);

#endif
