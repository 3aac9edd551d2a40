#include "tools/postgres/literals.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "tools/cli/memory.h"

static bool is_letter(char c)
{
    return isalpha((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Each of these gives the end of the token at `at`, or of the text if that was cut short. */

static const char *past_word(const char *at, char also)
{
    while (is_letter(*at) || is_digit(*at) || (*at && *at == also))
        at++;
    return at;
}

static const char *past_next(const char *at, const char *end, size_t length)
{
    const char *found = memmem(at, strlen(at), end, length);
    return found ? found + length : strchr(at, '\0');
}

/* Whether \' ends a string depends on the session's settings, so nothing after it is trusted. */
static const char *past_string(const char *at)
{
    do {
        at = past_next(at + 1, "'", 1);
        if (*at && at[-2] == '\\')
            return strchr(at, '\0');
    } while (*at == '\'');
    return at;
}

static const char *past_comment(const char *at)
{
    size_t depth = 0;
    do {
        const bool opens = strncmp(at, "/*", 2) == 0;
        const bool closes = strncmp(at, "*/", 2) == 0;
        depth = depth + opens - closes;
        at += opens || closes ? 2 : 1;
    } while (*at && depth > 0);
    return at;
}

enum token {
    TOKEN_KEPT,
    TOKEN_SPACE,
    TOKEN_LITERAL
};

static const char *past_token(const char *at, enum token *token)
{
    const char *tag_end = *at == '$' && !is_digit(at[1]) ? past_word(at + 1, 0) : "";
    *token = TOKEN_SPACE;
    if (isspace((unsigned char)*at))
        return at + 1;
    if (strncmp(at, "--", 2) == 0)
        return at + strcspn(at, "\r\n");
    if (strncmp(at, "/*", 2) == 0)
        return past_comment(at);
    *token = TOKEN_LITERAL;
    if (*at == '\'')
        return past_string(at);
    if (strchr("EeBbXxNn", *at) && at[1] == '\'')
        return past_string(at + 1);
    if (*tag_end == '$')
        return past_next(tag_end + 1, at, (size_t)(tag_end + 1 - at));
    if (is_digit(*at))
        return past_word(at, '.');
    *token = TOKEN_KEPT;
    if (*at == '"')
        return past_next(at + 1, "\"", 1);
    if (*at == '$')
        return at + 1 + strspn(at + 1, "0123456789");
    return is_letter(*at) ? past_word(at, '$') : at + 1;
}

static bool is_word(const char *at, const char *end, const char *word)
{
    return (size_t)(end - at) == strlen(word) && strncasecmp(at, word, strlen(word)) == 0;
}

char *without_literals(const char *sql)
{
    char *text = allocate(strlen(sql) + sizeof " ?", 1);
    char *out = text;
    bool updates = false; /* then SET is about a column */
    bool sets = false;
    for (const char *at = sql, *end; *at; at = end) {
        enum token token;
        end = past_token(at, &token);
        if (token == TOKEN_SPACE) {
            if (out > text && out[-1] != ' ')
                *out++ = ' ';
            continue;
        }
        out = token == TOKEN_KEPT ? mempcpy(out, at, (size_t)(end - at)) : stpcpy(out, "?");
        /* A parameter's value needs no quotes: SET app.token = abc. */
        if (sets && (*at == '=' || is_word(at, end, "to"))) {
            out = stpcpy(out, " ?");
            break;
        }
        updates = *at != ';' && (updates || is_word(at, end, "update"));
        sets = *at != ';' && (sets || (!updates && is_word(at, end, "set")));
    }
    while (out > text && (out[-1] == ' ' || out[-1] == ';'))
        out--;
    *out = '\0';
    return text;
}
