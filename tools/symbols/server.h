/* Debug files from the debuginfod servers in DEBUGINFOD_URLS. Without it, nothing is fetched. */
#ifndef SPINSHIM_TOOLS_SYMBOLS_SERVER_H
#define SPINSHIM_TOOLS_SYMBOLS_SERVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DEBUGINFOD_LIBRARY "libdebuginfod.so.1"

bool server_is_named(void);

/* The path of the client's cached copy, to free, after fetching it if need be. Else NULL. */
char *server_fetch(const uint8_t *id, size_t size);

#endif
