/* Pieces for comparison functions. */
#ifndef SPINSHIM_TOOLS_CLI_ORDER_H
#define SPINSHIM_TOOLS_CLI_ORDER_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "profile/schema.h"

static inline int order_numbers(total_t a, total_t b)
{
    return (a > b) - (a < b);
}

/* NULL comes last. */
static inline int order_texts(const char *a, const char *b)
{
    if (a == b)
        return 0;
    return a && b ? strcmp(a, b) : (a == NULL) - (b == NULL);
}

/* The first of its arguments that is not 0. */
#define FIRST_DIFFERENCE(...) \
    first_difference((const int[]){__VA_ARGS__}, sizeof((const int[]){__VA_ARGS__}) / sizeof(int))

static inline int first_difference(const int *orders, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (orders[i] != 0)
            return orders[i];
    }
    return 0;
}

/* qsort(), which may not be given NULL even when there is nothing to sort. */
static inline void sort(void *items, size_t count, size_t size,
                        int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}

/* The index of the first of the sorted items that does not come before `key`. */
static inline size_t first_not_before(const void *key, const void *items, size_t count, size_t size,
                                      int (*compare)(const void *, const void *))
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (compare((const char *)items + middle * size, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#endif
