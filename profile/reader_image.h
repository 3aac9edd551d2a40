/* A segment's bytes as the reader holds them, and how the segment's schema says to take them. */
#ifndef SPINSHIM_PROFILE_READER_IMAGE_H
#define SPINSHIM_PROFILE_READER_IMAGE_H

#include "profile/interval.h"
#include "profile/shapes.h"

enum {
    KINDS_MAX = 32
};

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')
#define FAIL(reading, ...) ((void)snprintf((reading)->error, READER_ERROR_MAX, __VA_ARGS__), false)

/* The arena's used part, as it was at one moment. */
struct image {
    char *bytes;
    size_t size;
    size_t offset; /* in the segment */
};

/* An entry in an image. A size of 0 means that there is none. */
struct view {
    struct arena_entry entry;
    unsigned type; /* ENTRY_NONE if it is free, or not published yet */
    const char *bytes;
    size_t size;
    size_t offset; /* in the segment */
};

struct reading {
    int file;
    char *error;
    struct lookout lookout;
    struct segment_copy *copy;
    bool out_of_memory;
    struct geometry geometry;
    struct image figures;
    struct image latest; /* taken after `figures`; it has the slots, and says which entries live */

    /* From the schema. A place or a count is 0 for what the library does not have. */
    uint8_t kinds[KINDS_MAX];
    char kind_names[KINDS_MAX][sizeof((struct schema_row *)NULL)->name];
    uint32_t figure_places[FIGURE_COUNT];
    uint32_t histogram_places[HISTOGRAM_COUNT];
    uint32_t context_places[CONTEXT_COUNT];
    struct member members[MEMBER_COUNT];
    bool has_our_shapes;
};

bool reader_fetch(struct reading *reading, void *into, size_t size, size_t offset);
bool reader_fetch_schema(struct reading *reading);
bool reader_fetch_image(struct reading *reading, struct image *image);

/* Adds a zeroed item to one of the copy's arrays, and gives it; NULL if memory has run out. */
void *reader_append(struct reading *reading, void *array, size_t *count, size_t size);
#define APPEND(reading, array, count)                                        \
    reader_append(reading, &(reading)->copy->array, &(reading)->copy->count, \
                  sizeof *(reading)->copy->array)

/* This release's number for a kind. */
uint16_t reader_kind(const struct reading *reading, uint32_t kind);

/* That life of the entry, or an empty view. */
struct view view_of(const struct image *image, ref_t ref);

/* Moves on to the next entry of a type. Start with a zeroed view. */
bool view_next(const struct image *image, enum entry_type type, struct view *view);

/* Copies a part of an entry. What lies beyond the entry's end reads as zeroes. */
void view_take(const struct view *view, size_t offset, void *into, size_t size);

/* Likewise for a struct of profile/shapes.h, however the library lays it out. */
void view_take_shape(const struct reading *reading, const struct view *view, size_t offset,
                     enum shape shape, void *into, size_t size);

static inline total_t total_of(const struct sum *sum)
{
    return (total_t)sum->carries << 64 | sum->low;
}

#endif
