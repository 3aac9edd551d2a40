/* The segments in the folder. */
#ifndef SPINSHIM_TOOLS_TARGET_LISTING_H
#define SPINSHIM_TOOLS_TARGET_LISTING_H

#include "profile/folder.h"
#include "tools/segment/snapshot.h"

/* SPINSHIM_DIR, or the default. */
const char *segment_folder(void);

struct listed_segment {
    char *path;
    struct stat status;
    bool running;
    bool readable; /* else `summary` holds only the file's time and the pid in its name */
    struct summary summary;
};

struct listing {
    struct listed_segment *segments; /* newest first */
    size_t count;
};

/* Leaves out files that are still being made. */
bool listing_read(struct listing *listing, char error[ERROR_MAX]);
void listing_free(struct listing *listing);

enum match {
    MATCH_NAME, /* the profile's, or its file's */
    MATCH_PID,
    MATCH_PROGRAM,
    MATCH_ANY /* that is readable; the name is not used */
};

bool listed_matches(const struct listed_segment *segment, const char *name, enum match match);

/* Of those that match: a running one, then one with contention, then the newest. Else NULL. */
const struct listed_segment *listing_find(const struct listing *listing, const char *name,
                                          enum match match);

/* The owner's name, or else number, to free. */
char *listed_owner(const struct listed_segment *segment);

/* A descriptor, or -1 with errno set if the file has gone or been replaced. */
int listed_open(const struct listed_segment *segment);

/* NULL if it has gone or is damaged. */
struct snapshot *listed_snapshot(const struct listed_segment *segment);

/*
 * Visits the profile of each readable segment, newest first, and frees it after the visit. Damaged
 * ones are passed over. False if the folder cannot be read.
 */
bool profiles_visit(unsigned flags,
                    void (*visit)(const struct profile *, const char *file_name, void *),
                    void *context, char error[ERROR_MAX]);

#endif
