/* Functions, inlined calls and lines from DWARF. */
#ifndef SPINSHIM_TOOLS_SYMBOLS_DEBUG_INFO_H
#define SPINSHIM_TOOLS_SYMBOLS_DEBUG_INFO_H

#include "tools/symbols/files.h"
#include "tools/symbols/outline.h"

struct source_place {
    char *function; /* readable; NULL if unknown */
    char *file;     /* its base name; NULL if unknown */
    uint32_t line;
    bool wrapper;
};

struct debug_info;

/* NULL if the file has none. `path` and `root` help to find a supplementary (dwz) file. */
struct debug_info *debug_info_open(const struct elf_file *file, const char *root, const char *path);
void debug_info_close(struct debug_info *info);

bool debug_info_covers(const struct debug_info *info, uint64_t address);

/*
 * Fills `places` with the functions that hold the instruction, innermost first, and returns how
 * many. The caller frees their strings.
 */
size_t debug_info_find(struct debug_info *info, uint64_t address,
                       struct source_place places[INLINE_DEPTH_MAX]);

#endif
