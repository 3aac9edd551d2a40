/* Debug files from the debuginfod servers in DEBUGINFOD_URLS. Without it, nothing is fetched. */
#ifndef SPINSHIM_TOOLS_SYMBOLS_SERVER_H
#define SPINSHIM_TOOLS_SYMBOLS_SERVER_H

#include "tools/symbols/files.h"

#define DEBUGINFOD_LIBRARY "libdebuginfod.so.1"

bool server_is_named(void);

/* Opens the client's cached copy, after fetching it if need be. */
bool server_fetch(struct elf_file *debug, struct build_id id);

#endif
