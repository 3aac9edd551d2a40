/* A saved profile is the JSON report with every site in it. docs/formats.md describes it. */
#ifndef SPINSHIM_TOOLS_STORE_SAVED_H
#define SPINSHIM_TOOLS_STORE_SAVED_H

#include "tools/cli/errors.h"
#include "tools/model/model.h"

#define SAVED_TYPE "spinshim profile"

enum {
    /* New keys leave it alone; it changes when an old reader would misread a file. */
    SAVED_FORMAT = 1,
    /* Parsing takes about ten times a file's size in memory. */
    SAVED_MIB_MAX = 256
};

extern const char *const role_names[STACK_HOLDER + 1];

/* A site's key for a histogram: "wait_histogram". */
struct frame_text histogram_key(enum histogram_id id);

/* Whether the file starts as a JSON object does. */
bool saved_recognise(int file);

/* NULL on failure. */
struct profile *saved_read(int file, char error[ERROR_MAX]);

#endif
