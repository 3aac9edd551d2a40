/* Getting new code into memory. Each returns NULL, or why it left everything as it was. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_PATCH_PAGES_H
#define SPINSHIM_INTERPOSE_PLATFORM_PATCH_PAGES_H

#include "interpose/platform/patch/plan.h"

/* Maps a writable page within `reach` of `near`, and sets the island's address. */
const char *island_reserve(struct code *island, uintptr_t near, uintptr_t reach);

/* Writes the island and makes it executable. */
const char *island_seal(const struct code *island);
void island_release(const struct code *island);

/* Puts `code` into the program's own text. */
const char *text_replace(const struct code *code);

/* The same for a shared library's text. */
const char *text_replace_in(const struct link_map *library, const struct code *code);

#endif
