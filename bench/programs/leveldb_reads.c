/*
 * leveldb_reads FOLDER THREADS MS: the `readrandom` of LevelDB's db_bench, which distributions do
 * not package. Every read takes the database's one mutex twice. An empty folder is filled first.
 */
#include <leveldb/c.h>

#include "bench/programs/crowd.h"

enum {
    KEYS = 20000,
    KEY_BYTES = 16,
    VALUE_BYTES = 100,
    /* A prime, so that each thread visits every key, in no order that a cache could use. */
    STRIDE = 7919
};

static leveldb_t *database;
static leveldb_readoptions_t *reading;

static void check(const char *problem)
{
    if (problem)
        errx(1, "LevelDB: %s", problem);
}

static void spell_key(char key[KEY_BYTES + 1], uint64_t number)
{
    snprintf(key, KEY_BYTES + 1, "%0*u", KEY_BYTES, (unsigned)(number % KEYS));
}

static bool has_key(uint64_t number)
{
    char key[KEY_BYTES + 1];
    char *problem = NULL;
    size_t size = 0;
    spell_key(key, number);
    leveldb_free(leveldb_get(database, reading, key, KEY_BYTES, &size, &problem));
    check(problem);
    return size == VALUE_BYTES;
}

static void read_one(struct member *member)
{
    if (!has_key((member->calls + (uint64_t)member->number * KEYS / 7) * STRIDE))
        errx(1, "a key is missing");
}

static void fill(void)
{
    static const char value[VALUE_BYTES];
    leveldb_writeoptions_t *writing = leveldb_writeoptions_create();
    for (unsigned i = 0; i < KEYS; i++) {
        char key[KEY_BYTES + 1];
        char *problem = NULL;
        spell_key(key, i);
        leveldb_put(database, writing, key, KEY_BYTES, value, sizeof value, &problem);
        check(problem);
    }
    leveldb_writeoptions_destroy(writing);
    leveldb_compact_range(database, NULL, 0, NULL, 0);
}

int main(int argc, char **argv)
{
    char *problem = NULL;
    if (argc != 4)
        errx(2, "usage: leveldb_reads FOLDER THREADS MS");
    leveldb_options_t *options = leveldb_options_create();
    leveldb_options_set_create_if_missing(options, 1);
    database = leveldb_open(options, argv[1], &problem);
    leveldb_options_destroy(options);
    check(problem);
    reading = leveldb_readoptions_create();
    if (!has_key(KEYS - 1))
        fill();
    run_crowd(NULL, read_one, NULL, argv[2], argv[3]);
    leveldb_close(database);
    return 0;
}
