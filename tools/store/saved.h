/* A saved profile is the JSON report with every site in it. docs/formats.md describes it. */
#ifndef SPINSHIM_TOOLS_STORE_SAVED_H
#define SPINSHIM_TOOLS_STORE_SAVED_H

#include <jansson.h>

#include "tools/cli/errors.h"
#include "tools/model/model.h"

#define SAVED_TYPE "spinshim profile"

enum {
    /* New keys leave it alone; it changes when an old reader would misread a file. */
    SAVED_FORMAT = 1,
    /* Parsing takes about ten times a file's size in memory. */
    SAVED_MIB_MAX = 256
};

/* A new object. To keep it as text, use text_write_json(), or load it with JSON_ALLOW_NUL. */
json_t *saved_to_json(const struct profile *profile);

/* NULL on failure. */
struct profile *saved_from_json(const json_t *root, char error[ERROR_MAX]);

/* Whether the file starts as a JSON object does. */
bool saved_recognise(int file);

/* NULL on failure. */
struct profile *saved_read(int file, char error[ERROR_MAX]);

#endif
