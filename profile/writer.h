/*
 * The library's side of the segment. Nothing here takes a lock, allocates memory, changes errno
 * (except segment_create) or trusts a number that it reads from the segment.
 */
#ifndef SPINSHIM_PROFILE_WRITER_H
#define SPINSHIM_PROFILE_WRITER_H

#include <limits.h>
#include <sys/types.h>

#include "profile/layout.h"

struct span {
    uintptr_t start;
    size_t size;
};

enum {
    SPANS_MAX = 16
};

/* Private to the process, so that no write to the segment can move a part of it. */
struct segment {
    struct header *header; /* NULL when there is no profile */
    size_t size;
    struct geometry geometry;
    size_t page_size;
    char folder[PATH_MAX];
    char file_name[48];
    ino_t inode;
    pid_t server;           /* whose processes join the profile one by one; 0 if they inherit it */
    bool joined;            /* another process made it */
    uint64_t folder_blocks; /* its size, by which it is known again after a chroot */
    size_t unchecked_size;  /* how far the segment may grow if the folder cannot be asked */
    bool roomy;             /* so much was free at start-up that the folder is never asked */
    struct span spans[SPANS_MAX]; /* the library, and what its start-up has mapped */

    /* The caller of segment_create() sets these three first. */
    uint64_t (*now)(void);         /* for lock paths, where an interposed clock might take a lock */
    bool (*may_call)(long number); /* false if a seccomp filter might object */
    long (*call)(long, long, long, long, long, long, long); /* returns -errno on failure */
};

extern struct segment segment;

/* Makes and maps a new file, and keeps no descriptor. Returns 0 or an errno. */
int segment_create(const char *folder, uint32_t mebibytes);

/*
 * Maps the profile that other processes of `segment.server` have, or else makes it. They must take
 * turns, until segment_publish(). One with another `key` is left to the processes that have it.
 */
int segment_join(const char *folder, uint32_t mebibytes, uint64_t key);

/* A descriptor for writing, or -1 with errno set. */
int segment_reopen(void);

/*
 * Zeroed memory for all the program's processes, at start-up; NULL if there is none. It lies apart
 * from the segment, which others may write, unless the segment is all that the processes share.
 */
void *common_memory(const char *name, size_t size);

/* At start-up: a mapping that is not the host's, and must not count against its limits. */
void segment_add_span(const void *start, size_t size);

/* Lets readers see the segment, once the header is filled in. */
void segment_publish(void);

/*
 * Gives the range real pages, so that touching it cannot raise SIGBUS. False if there are none, or
 * if the host would be left with too little of the folder. The arena must grow from front to back.
 */
bool segment_grow(size_t offset, size_t size);

/* Likewise, for a part of the header: it asks only whether there are pages. */
bool segment_commit(size_t offset, size_t size);

/* Copies the rules in use into a new header. False if there is no room for them. */
bool segment_set_control(const struct control *control);

/* The texts are cut to fit. These do nothing without a segment. */
void note_hook(const char *name, enum note_state state, const char *reason);
void note_counter(unsigned counter, const char *name, enum note_state state, const char *reason);

/* Leaves alone whatever another process of the same profile has found out about the counter. */
void note_counter_untried(unsigned counter, const char *name);

static inline bool counter_is_on(unsigned counter)
{
    return atomic_load_explicit(&segment.header->counters_on, memory_order_relaxed) >> counter & 1;
}

void text_copy(char *buffer, size_t size, const char *text);

#endif
