/* What the fuzz targets share. */
#ifndef SPINSHIM_TESTS_FUZZ_FUZZ_H
#define SPINSHIM_TESTS_FUZZ_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)                                                        \
    do {                                                                          \
        if (!(condition)) {                                                       \
            (void)fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                              \
        }                                                                         \
    } while (0)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct profile;

/*
 * Writes the profile in the format that `choice` picks (all at once would be slow), checks what any
 * output must hold to, and frees it.
 */
void exercise(struct profile *profile, size_t choice);

/* A file in memory with this content. */
int memory_file(const void *data, size_t size);

#endif
