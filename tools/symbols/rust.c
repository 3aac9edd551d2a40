#include "tools/symbols/rust.h"

#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"

/* From libiberty, whose header each distribution keeps in another place. */
#ifdef HAVE_LIBIBERTY
char *rust_demangle(const char *symbol, int options);
static char *(*const demangle)(const char *, int) = rust_demangle;
#else
static char *(*const demangle)(const char *, int) = NULL;
#endif

bool rust_names_available(void)
{
    return demangle != NULL;
}

/* Where `stop` first stands outside all brackets, or else the first unopened bracket or the end. */
static size_t span_to(const char *text, const char *stop)
{
    size_t at = 0;
    for (size_t depth = 0; text[at]; at++) {
        bool closes = strchr(")]", text[at]) || (text[at] == '>' && (!at || text[at - 1] != '-'));
        if (depth == 0 && (closes || strncmp(text + at, stop, strlen(stop)) == 0))
            break;
        depth += strchr("<([", text[at]) != NULL;
        depth -= closes;
    }
    return at;
}

static void remove_span(char *start, size_t length)
{
    memmove(start, start + length, strlen(start + length) + 1);
}

/* `<Type>::f` and `<Type as Trait>::f` become `Type::f`, unless the type is no plain path. */
static void unwrap_type(char *name)
{
    while (name[0] == '<') {
        char *type = name + 1;
        size_t length = span_to(type, " as ");
        size_t whole = span_to(type, ">");
        if (type[whole] != '>' || strchr("&*([", type[0]) || span_to(type, " ") < length)
            return;
        remove_span(type + length, whole + 1 - length);
        remove_span(name, 1);
    }
}

char *rust_name(const char *symbol)
{
    char *plain = copy_text(symbol);
    /* A suffix such as ".llvm.123" follows the hash and the E that end a legacy name. */
    for (char *dot = plain; (dot = strchr(dot, '.')); dot++) {
        if (dot > plain && dot[1] != '.' && (plain[1] == 'R' || dot[-1] == 'E'))
            *dot = '\0';
        if (!*dot)
            break;
    }
    char *name = demangle ? demangle(plain, 0) : NULL;
    free(plain);
    if (!name)
        return NULL;
    unwrap_type(name);
    for (char *at = name; (at = strstr(at, "::<")); at++) {
        if (strncmp(at, "::<impl ", strlen("::<impl ")) != 0)
            remove_span(at, 2);
    }
    return name;
}
