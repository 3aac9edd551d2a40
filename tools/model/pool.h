/* The strings and frames of a profile. Profiles that are made from one another share a pool. */
#ifndef SPINSHIM_TOOLS_MODEL_POOL_H
#define SPINSHIM_TOOLS_MODEL_POOL_H

#include <stddef.h>

struct pool *pool_new(void);
struct pool *pool_share(struct pool *pool);
void pool_release(struct pool *pool);

/* The pool's one copy of the text, as valid UTF-8. NULL for NULL or empty text. */
const char *pool_text(struct pool *pool, const char *text);

/* Likewise, and frees the text. */
const char *pool_take_text(struct pool *pool, char *text);

/* Takes over allocated memory, and returns it. */
void *pool_adopt(struct pool *pool, void *memory);

#endif
