/* Allocation for the command. Nothing here returns NULL: without memory it says so and exits. */
#ifndef SPINSHIM_TOOLS_CLI_MEMORY_H
#define SPINSHIM_TOOLS_CLI_MEMORY_H

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Passes on what another allocator returned, unless that is NULL. */
void *must(void *memory) __attribute__((returns_nonnull));

/* Zeroed. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));

/*
 * Makes room for a zeroed item at [count] in an array that began as NULL and has only ever grown
 * through this function: `items = grow(items, count, sizeof *items); items[count++] = ...`.
 */
void *grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

void *copy_array(const void *items, size_t count, size_t size) __attribute__((returns_nonnull));
char *copy_text(const char *text) __attribute__((returns_nonnull));
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

#endif
