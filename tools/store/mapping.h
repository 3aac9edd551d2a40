/*
 * Writes a structure as a JSON object, and reads it back, from one table of keys. A table ends
 * with {0}, and its rows are taken in order. tools/store/keys.c has the tables of a profile.
 */
#ifndef SPINSHIM_TOOLS_STORE_MAPPING_H
#define SPINSHIM_TOOLS_STORE_MAPPING_H

#include <jansson.h>
#include <stddef.h>

#include "tools/cli/errors.h"
#include "tools/model/model.h"

enum {
    /* A number with this many digits may be too large for jansson, and is parsed as a string. */
    LONG_NUMBER_DIGITS = 19
};

/* A wrong value is noted and read as nothing, so the caller asks once, at the end. */
struct loading {
    struct profile *profile; /* its pool gets the texts */
    bool skip;               /* set by a row to leave the item that is being read out of its list */
    size_t passed_over;      /* items left out for a choice that this release does not know */
    char problem[ERROR_MAX]; /* the first; empty if there is none */
};

enum key_type {
    VALUE_NONE,
    VALUE_FLAG,
    VALUE_TEXT,
    VALUE_INT32, /* never negative */
    VALUE_UNSIGNED,
    VALUE_CHOICE,
    VALUE_OBJECT,
    VALUE_LIST
};

enum key_trait {
    REQUIRED = 1,     /* without this, a key that is null or absent is read as 0 */
    NULL_IF_ZERO = 2, /* texts always are */
    MEASURED = 4,     /* UNMEASURED is null, both ways */
    ABSENT_IF_ZERO = 8,
    WORD = 16,      /* 64 bits as a signed decimal number in a string, or null for 0 */
    ADDRESS = 32,   /* 64 bits as a hexadecimal number in a string */
    DERIVED = 64,   /* it is not read, because profile_finish() works it out */
    ESSENTIAL = 128 /* an item with an unknown choice is passed over */
};

struct key {
    const char *name; /* NULL for an object whose keys go into its parent's */
    enum key_type type;
    unsigned traits;
    size_t offset;
    size_t size;              /* of the value, or of a list's item */
    uint64_t most;            /* of a number, or of a list's items; 0 for whatever fits */
    const char *const *names; /* of a choice, `most` of them; a NULL among them is null */
    unsigned otherwise;       /* the choice for an absent or unknown name */
    const struct key *keys;   /* of an object, or of a list's items */
    size_t count_offset;      /* of a list's size_t */
    bool in_place;            /* the list is an array, and not a pointer for grow() */
    /* For what no type covers. Either may be NULL. */
    void (*write)(json_t *object, const void *item, const struct profile *profile);
    void (*read)(struct loading *loading, const json_t *object, void *item);
};

/* Each row takes the structure's tag, the key, the member, and then any fields of `struct key`. */
/* clang-format off */
#define MEMBER(tag, member) (((struct tag *)0)->member)
#define KEY_AT(tag, key, member) .name = (key), .offset = offsetof(struct tag, member)
#define KEY(tag, key, member, ...) \
    {KEY_AT(tag, key, member), .size = sizeof MEMBER(tag, member), \
     .type = _Generic(MEMBER(tag, member), bool: VALUE_FLAG, const char *: VALUE_TEXT, \
                      int32_t: VALUE_INT32, uint32_t: VALUE_UNSIGNED, uint64_t: VALUE_UNSIGNED, \
                      int64_t: VALUE_UNSIGNED, total_t: VALUE_UNSIGNED), .traits = __VA_ARGS__}
#define CHOICE(tag, key, member, choices, ...) \
    {KEY_AT(tag, key, member), .size = sizeof MEMBER(tag, member), .type = VALUE_CHOICE, \
     .names = (choices), .most = sizeof(choices) / sizeof *(choices), .traits = __VA_ARGS__}
#define OBJECT(tag, key, member, table) \
    {KEY_AT(tag, key, member), .type = VALUE_OBJECT, .keys = (table)}
#define LIST(tag, key, member, count, table, ...) \
    {KEY_AT(tag, key, member), .size = sizeof *MEMBER(tag, member), .type = VALUE_LIST, \
     .count_offset = offsetof(struct tag, count), .keys = (table), .traits = __VA_ARGS__}
#define ARRAY(tag, key, member, count, table, traits) \
    LIST(tag, key, member, count, table, traits, .in_place = true, \
         .most = sizeof MEMBER(tag, member) / sizeof *MEMBER(tag, member))
/* clang-format on */

/* Adds the item's keys to `object`, and returns that. `profile` is the one that it belongs to. */
json_t *mapping_write(json_t *object, const struct key *keys, const void *item,
                      const struct profile *profile);

/* Fills a zeroed item. Its lists must be freed even if there was a problem. */
void mapping_read(struct loading *loading, const json_t *object, const struct key *keys,
                  void *item);

/* Null for UNMEASURED. */
json_t *figure_json(total_t figure);

/* A string, because 64 bits do not survive every JSON reader. */
json_t *word_json(uint64_t word);

/* The rest is for rows that have functions of their own. */

void load_refuse(struct loading *loading, const char *name, const char *complaint);

/* A flag or a number of at most `most`, as a row with these traits would read it. */
bool load_flag(struct loading *loading, const json_t *object, const char *name);
total_t load_number(struct loading *loading, const json_t *object, const char *name,
                    unsigned traits, total_t most);

/* An array of at most `most` items, or else NULL, which jansson treats as empty. */
const json_t *load_array(struct loading *loading, const json_t *object, const char *name,
                         size_t most);

/* The choice that `value` names. */
unsigned load_choice(struct loading *loading, const json_t *value, const struct key *key);

#endif
