/* Turns linkers' names into people's, and knows which functions merely wrap a lock. */
#ifndef SPINSHIM_TOOLS_SYMBOLS_NAMES_H
#define SPINSHIM_TOOLS_SYMBOLS_NAMES_H

#include <stdbool.h>

/*
 * A copy to free: demangled, and without the return type, the parameters, long template arguments,
 * a symbol version or a compiler's suffix such as ".cold".
 */
char *name_readable(const char *symbol);

/* Takes the first pattern off a list, as a copy to free. NULL at the list's end. */
char *next_pattern(const char **list);

/* Whether a readable name, less its template arguments, matches one of a list that may be NULL. */
bool name_is_listed(const char *function, const char *patterns);

/* For a readable name. SPINSHIM_WRAPPERS adds comma-separated patterns to the built-in ones. */
bool name_is_wrapper(const char *function);

#endif
