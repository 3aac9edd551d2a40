/* The name of the function around an address, for rules that choose by site. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_FUNCTION_NAME_H
#define SPINSHIM_INTERPOSE_PLATFORM_FUNCTION_NAME_H

#include "interpose/platform/modules.h"

/* Keeps the program's own file mapped, since it may be impossible to open one later. */
void function_names_start(void);

/*
 * Searches the symbol tables of the module's file, which it maps for the moment. That is slow, so
 * keep the answer. `name` is empty if there is none, or the file is no longer the loaded one. False
 * if there was no safe way to open a file.
 */
bool function_name(const struct module *module, uintptr_t address, char *name, size_t size);

#endif
