/* The input is a saved profile. */
#include <jansson.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tools/cli/memory.h"
#include "tools/store/saved.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t size_max);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed);

static size_t pick(unsigned *seed, size_t count)
{
    return (size_t)rand_r(seed) % count;
}

static json_t *odd_value(unsigned *seed)
{
    static const char *const values[] = {"null",
                                         "true",
                                         "false",
                                         "0",
                                         "1",
                                         "-1",
                                         "9223372036854775807",
                                         "\"99999999999999999999999\"",
                                         "1e29",
                                         "\"latch\"",
                                         "\"unknown\"",
                                         "[]",
                                         "{}",
                                         "\"\"",
                                         "\"\\u001b[2J<\\\"\"",
                                         "\"lwlock\"",
                                         "\"cond\"",
                                         "\"holder\""};
    return json_loads(values[pick(seed, COUNT_OF(values))], JSON_DECODE_ANY, NULL);
}

static size_t child_count(const json_t *node)
{
    return json_array_size(node) + json_object_size(node);
}

/* Walks down at random, and there repeats an item of an array or replaces a member's value. */
static void change_tree(json_t *node, unsigned *seed)
{
    while (child_count(node) > 0) {
        size_t index = pick(seed, child_count(node));
        void *member = json_object_iter(node);
        for (size_t i = 0; member && i < index; i++)
            member = json_object_iter_next(node, member);
        json_t *child = member ? json_object_iter_value(member) : json_array_get(node, index);
        if (child_count(child) == 0 || pick(seed, 4) == 0) {
            if (member)
                json_object_iter_set_new(node, member, odd_value(seed));
            else
                json_array_append(node, child);
            return;
        }
        node = child;
    }
}

/* Changed bytes nearly always break the JSON, and so never get past the parser. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed)
{
    json_t *root = pick(&seed, 4) ? json_loadb((const char *)data, size, 0, NULL) : NULL;
    if (!root)
        return LLVMFuzzerMutate(data, size, size_max);
    /* Most of the reader is about sites, which are one key in thirty. */
    json_t *sites = json_object_get(root, "sites");
    change_tree(sites && pick(&seed, 2) ? sites : root, &seed);
    size = json_dumpb(root, (char *)data, size_max, JSON_COMPACT);
    json_decref(root);
    return size < size_max ? size : size_max;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char error[ERROR_MAX] = "";
    int file = memory_file(data, size);
    struct profile *profile = saved_read(file, error);
    REQUIRE(profile || error[0]);
    if (profile)
        exercise(profile, size);
    (void)close(file);
    return 0;
}
