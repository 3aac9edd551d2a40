#include "tools/model/pool.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"

struct pool {
    size_t users;
    void *texts;
    void **blocks;
    size_t block_count;
};

struct pool *pool_new(void)
{
    return pool_share(allocate(1, sizeof(struct pool)));
}

struct pool *pool_share(struct pool *pool)
{
    pool->users++;
    return pool;
}

void pool_release(struct pool *pool)
{
    if (--pool->users > 0)
        return;
    tdestroy(pool->texts, free);
    for (size_t i = 0; i < pool->block_count; i++)
        free(pool->blocks[i]);
    free(pool->blocks);
    free(pool);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

const char *pool_text(struct pool *pool, const char *text)
{
    if (!text || !*text)
        return NULL;
    char **known = tfind(text, &pool->texts, compare_texts);
    if (known)
        return *known;
    char *valid = text_utf8(text);
    known = must(tsearch(valid, &pool->texts, compare_texts));
    if (*known != valid)
        free(valid);
    return *known;
}

const char *pool_take_text(struct pool *pool, char *text)
{
    const char *kept = pool_text(pool, text);
    free(text);
    return kept;
}

void *pool_adopt(struct pool *pool, void *memory)
{
    pool->blocks = grow(pool->blocks, pool->block_count, sizeof *pool->blocks);
    pool->blocks[pool->block_count++] = memory;
    return memory;
}
