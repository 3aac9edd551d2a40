/* Getting new code into memory. Each returns NULL, or why it left everything as it was. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_PATCH_PAGES_H
#define SPINSHIM_INTERPOSE_PLATFORM_PATCH_PAGES_H

#include "interpose/platform/patch/plan.h"

/* Maps writable memory near the program. 0 if there is none. */
uintptr_t islands_reserve(size_t size);

/* Makes it executable instead. */
const char *islands_seal(uintptr_t islands, size_t size);

uintptr_t page_of(const struct code *code);

/* Puts codes that begin on one page into the program's own text. The list ends with NULL. */
const char *text_replace(const struct code *const *codes);

/* Puts one into a shared library's text. */
const char *text_replace_in(const struct link_map *library, const struct code *code);

#endif
