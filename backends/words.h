/* Cutting and joining the words of a setting, without allocating and whatever the locale. */
#ifndef SPINSHIM_BACKENDS_WORDS_H
#define SPINSHIM_BACKENDS_WORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A piece of someone else's string. */
struct word {
    const char *start;
    size_t length;
};

/* All of `text`, less the white space around it. NULL counts as empty. */
struct word word_of(const char *text);

/* Takes from `rest` what stands before the first of `separators`. Both parts are trimmed. */
struct word word_cut(struct word *rest, const char *separators);

/* Compares with a lower-case name, ignoring the word's case. */
bool word_is(struct word word, const char *name);

/* Reads a decimal number of at most `limit`. */
bool word_number(struct word word, uint32_t limit, uint32_t *number);

/* Copies the word as a string; false, and an empty string, if it does not fit. */
bool word_copy(struct word word, char *buffer, size_t size);

/* The arguments for "%.*s", cut so that the rest of a message still fits. */
#define WORD_ARGS(word) (int)((word).length < 48 ? (word).length : 48), (word).start

/* Appends to a string, cutting what does not fit. */
__attribute__((format(printf, 3, 4))) void text_append(char *buffer, size_t size,
                                                       const char *format, ...);

#endif
