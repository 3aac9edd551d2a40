/* What the readers of the segment's versions share. */
#ifndef SPINSHIM_PROFILE_READER_PARTS_H
#define SPINSHIM_PROFILE_READER_PARTS_H

#include <stdio.h>

#include "profile/reader.h"

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')
#define FAIL(reading, ...) ((void)snprintf((reading)->error, READER_ERROR_MAX, __VA_ARGS__), false)

struct reading {
    int file;
    char *error;
    struct segment_copy *copy;
    bool out_of_memory;
};

bool reader_fetch(struct reading *reading, void *into, size_t size, size_t offset);

/* Sets `taken_ns`. Call it just after the waits have been fetched. */
void reader_note_time(struct reading *reading);

/* Adds a zeroed item to one of the copy's arrays, and gives it; NULL if memory has run out. */
void *reader_append(struct reading *reading, void *array, size_t *count, size_t size);
#define APPEND(reading, array, count)                                        \
    reader_append(reading, &(reading)->copy->array, &(reading)->copy->count, \
                  sizeof *(reading)->copy->array)

/* Each gives NULL if there is none. */
struct tally *reader_add_tally(struct reading *reading, ref_t record, const struct site *site);
struct tally *reader_find_tally(const struct segment_copy *copy, ref_t record);
struct detail_copy *reader_find_detail(const struct segment_copy *copy, ref_t entry);

void reader_add_figure(struct tally *tally, unsigned figure, total_t value);

/* These take references as the segment has them, and pass over any that name nothing. */
void reader_add_finished(struct reading *reading, const struct finished_wait *wait);
void reader_add_stack(struct reading *reading, ref_t entry, const struct stack_entry *stack);

/* Adds a wait of the thread that was appended last. Its kind has this release's number. */
void reader_add_wait(struct reading *reading, const struct slot_wait *wait);

bool reader_read_arena(struct reading *reading);

#endif
