/*
 * The library's side of the segment. Nothing here takes a lock, allocates memory, changes errno
 * (bar segment_create) or trusts a number that it reads from the segment.
 */
#ifndef SPINSHIM_PROFILE_WRITER_H
#define SPINSHIM_PROFILE_WRITER_H

#include "profile/layout.h"

/* Private to the process, so that no write to the segment can move a table. */
struct segment {
    struct header *header; /* NULL when there is no profile */
    struct geometry geometry;
    size_t page_size;
    uint64_t (*now)(void); /* for lock paths, where an interposed clock might take a lock */
    uint32_t (*cpu)(void);
};

extern struct segment segment;

/* Makes and maps a new file, and keeps no descriptor. Returns 0 or an errno. */
int segment_create(const char *folder, uint32_t mebibytes);

/* Lets readers see the segment, once the header is filled in. */
void segment_publish(void);

/* Gives the range real pages, so that touching it cannot raise SIGBUS; false if there are none. */
bool segment_commit(size_t offset, size_t size);

/* Sets a note; the texts are cut to fit. */
void note_set(struct note *note, const char *name, enum note_state state, const char *reason);
void note_hook(const char *name, enum note_state state, const char *reason);
void text_copy(char *buffer, size_t size, const char *text);

static inline uint64_t key_mix(uint64_t key, uint64_t value)
{
    key = (key ^ value) * UINT64_C(0xbf58476d1ce4e5b9);
    key = (key ^ key >> 31) * UINT64_C(0x94d049bb133111eb);
    return (key ^ key >> 29) | 1; /* a key is never 0 */
}

/* Entries are numbered from 1, and 0 means none. */
static inline void *table_entry(enum table_id id, uint32_t number)
{
    const struct table_geometry *table = &segment.geometry.tables[id];
    return (char *)segment.header + table->offset + (number - 1) * table->entry_size;
}

uint32_t table_find(enum table_id id, uint64_t key);

/*
 * A zeroed entry; 0 if there is no room, or if somebody has published `key` meanwhile. `key` is 0
 * for an entry that goes in no index. This may make a system call.
 */
uint32_t table_reserve(enum table_id id, uint64_t key);

/* Returns the entry to use from now on: this one, or one that got there first with the same key. */
uint32_t table_publish(enum table_id id, uint32_t number, uint64_t key);

/* Whether more than so many quarters of the table are in use. */
bool table_is_over(enum table_id id, unsigned quarters);

#endif
