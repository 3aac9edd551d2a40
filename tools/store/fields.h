/*
 * Reads checked values out of JSON. A wrong one is noted and read as nothing, so a caller takes
 * all that it needs and asks once, at the end, whether anything was wrong.
 */
#ifndef SPINSHIM_TOOLS_STORE_FIELDS_H
#define SPINSHIM_TOOLS_STORE_FIELDS_H

#include <jansson.h>

#include "tools/cli/errors.h"
#include "tools/model/model.h"

enum {
    /* A number with this many digits may be too large for jansson, and is parsed as a string. */
    LONG_NUMBER_DIGITS = 19
};

struct fields {
    struct pool *pool;
    size_t passed_over;      /* stacks and details with a role that this release does not know */
    char problem[ERROR_MAX]; /* the first; empty if there is none */
};

void field_refuse(struct fields *fields, const char *key, const char *complaint);

/* A number from 0 to `most`. */
uint64_t field_count(struct fields *fields, const json_t *object, const char *key, uint64_t most);

/* Likewise, but `fallback` if it is null or left out. */
uint64_t field_count_or(struct fields *fields, const json_t *object, const char *key, uint64_t most,
                        uint64_t fallback);

/* A sum, which may pass 64 bits. UNMEASURED if it is null or left out, unless it is `required`. */
total_t field_total(struct fields *fields, const json_t *object, const char *key, bool required);

/* NULL if it is null or left out. */
const char *field_text_or_null(struct fields *fields, const json_t *object, const char *key);

/* Never NULL. */
const char *field_text(struct fields *fields, const json_t *object, const char *key);

/* False if it is left out. */
bool field_flag(struct fields *fields, const json_t *object, const char *key);

/* An array of at most `most` items, or else NULL, which jansson treats as empty. */
const json_t *field_array(struct fields *fields, const json_t *object, const char *key,
                          size_t most);

/* Likewise of any length, and it may be left out. */
const json_t *field_array_or_null(struct fields *fields, const json_t *object, const char *key);

/* 64 bits, written as a signed decimal number in a string. 0 if it is null or left out. */
uint64_t field_word(struct fields *fields, const json_t *object, const char *key);

/* The index of a string among `names`, or `count` for one that a newer release may have written. */
unsigned field_choice(struct fields *fields, const json_t *value, const char *key,
                      const char *const names[], unsigned count);

/* Fills an empty profile from a whole saved document. */
void fields_read_profile(struct fields *fields, const json_t *root, struct profile *profile);

#endif
