#include "profile/reader_image.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool reader_fetch(struct reading *reading, void *into, size_t size, size_t offset)
{
    ssize_t got = pread(reading->file, into, size, (off_t)offset);
    if (got < 0)
        return FAIL(reading, "cannot read it: %s", strerror(errno));
    return (size_t)got == size || FAIL(reading, "the profile is truncated");
}

static void place_row(struct reading *reading, const struct schema_row *row)
{
#define EACH_NAMED(in_table, count, its_name) \
    for (unsigned i = 0; i < (count); i++)    \
        if (row->table == (in_table) && strcmp(row->name, its_name) == 0)
    if (row->table == SCHEMA_KIND && row->place < KINDS_MAX) {
        memcpy(reading->kind_names[row->place], row->name, sizeof row->name);
        EACH_NAMED(SCHEMA_KIND, KIND_COUNT, kind_names[i])
        reading->kinds[row->place] = (uint8_t)i;
    }
    EACH_NAMED(SCHEMA_FIGURE, FIGURE_COUNT, figure_table[i].name)
    reading->figure_places[i] = row->place;
    EACH_NAMED(SCHEMA_HISTOGRAM, HISTOGRAM_COUNT, histogram_names[i])
    reading->histogram_places[i] = row->place;
    EACH_NAMED(SCHEMA_CONTEXT, CONTEXT_COUNT, context_names[i])
    reading->context_places[i] = row->place;
    EACH_NAMED(SCHEMA_MEMBER + members[i].of, MEMBER_COUNT, members[i].name)
    reading->members[i] =
        (struct member){.offset = row->place, .size = row->size, .count = row->traits};
}

bool reader_fetch_schema(struct reading *reading)
{
    struct schema_row rows[SCHEMA_ROWS_MAX];
    const size_t count = reading->geometry.schema_rows;
    memset(reading->kinds, KIND_OTHER, sizeof reading->kinds);
    if (!reader_fetch(reading, rows, count * sizeof *rows, reading->geometry.schema))
        return false;
    for (struct schema_row *row = rows; row < rows + count; row++) {
        TERMINATE(row->name);
        place_row(reading, row);
    }
    reading->has_our_shapes = true;
    for (size_t i = 0; i < MEMBER_COUNT; i++) {
        const struct member *its = &reading->members[i];
        reading->has_our_shapes &= its->offset == members[i].offset &&
                                   its->size == members[i].size && its->count == members[i].count;
    }
    return true;
}

bool reader_fetch_image(struct reading *reading, struct image *image)
{
    uint32_t lines;
    if (!reader_fetch(reading, &lines, sizeof lines, offsetof(struct header, arena_used)))
        return false;
    const size_t room = reading->copy->header.summary.size - reading->geometry.arena;
    const size_t size = (size_t)lines * CACHE_LINE < room ? (size_t)lines * CACHE_LINE : room;
    char *bytes = realloc(image->bytes, size + 1);
    if (!bytes)
        return FAIL(reading, "out of memory");
    *image = (struct image){bytes, size, reading->geometry.arena};
    return reader_fetch(reading, bytes, size, image->offset);
}

void *reader_append(struct reading *reading, void *array, size_t *count, size_t size)
{
    char *items;
    memcpy(&items, array, sizeof items);
    if ((*count & (*count - 1)) == 0)
        items = reallocarray(items, *count ? 2 * *count : 1, size);
    reading->out_of_memory |= !items;
    if (!items)
        return NULL;
    memcpy(array, &items, sizeof items);
    return memset(items + (*count)++ * size, 0, size);
}

uint16_t reader_kind(const struct reading *reading, uint32_t kind)
{
    return kind < KINDS_MAX ? reading->kinds[kind] : KIND_OTHER;
}

static struct view view_on(const struct image *image, uint32_t line)
{
    struct view view = {.offset = (size_t)line * CACHE_LINE};
    const size_t at = view.offset - image->offset;
    if (at >= image->size)
        return view;
    memcpy(&view.entry, image->bytes + at, sizeof view.entry);
    const unsigned type = (uint8_t)(view.entry.head >> 24);
    const size_t lines = head_lines(view.entry.head);
    if (view.entry.head != entry_head(line, type, lines) || lines * CACHE_LINE > image->size - at)
        return view;
    const bool lives = view.entry.key != KEY_BUSY && view.entry.key != KEY_FREE &&
                       ref_line(view.entry.ref) == line;
    view.type = lives ? type : ENTRY_NONE;
    view.bytes = image->bytes + at;
    view.size = lines * CACHE_LINE;
    return view;
}

struct view view_of(const struct image *image, ref_t ref)
{
    const struct view view = view_on(image, ref_line(ref));
    return view.type != ENTRY_NONE && view.entry.ref == ref ? view : (struct view){0};
}

bool view_next(const struct image *image, enum entry_type type, struct view *view)
{
    size_t offset = view->offset ? view->offset + view->size : image->offset;
    for (; offset < image->offset + image->size; offset += view->size ? view->size : CACHE_LINE) {
        *view = view_on(image, (uint32_t)(offset / CACHE_LINE));
        if (view->size != 0 && view->type == type)
            return true;
    }
    return false;
}

void view_take(const struct view *view, size_t offset, void *into, size_t size)
{
    const size_t there = offset < view->size ? view->size - offset : 0;
    memset(into, 0, size);
    if (there > 0)
        memcpy(into, view->bytes + offset, there < size ? there : size);
}

/* NOLINTNEXTLINE(misc-no-recursion): our own table decides how deep it goes. */
void view_take_shape(const struct reading *reading, const struct view *view, size_t offset,
                     enum shape shape, void *into, size_t size)
{
    if (reading->has_our_shapes || shape == SHAPE_VALUE) {
        view_take(view, offset, into, size);
        return;
    }
    memset(into, 0, size);
    for (const struct member *ours = members; ours < members + MEMBER_COUNT; ours++) {
        const struct member *its = &reading->members[ours - members];
        const bool fits = ours->shape != SHAPE_VALUE || its->size == ours->size;
        for (size_t i = 0; ours->of == shape && fits && i < ours->count && i < its->count; i++)
            view_take_shape(reading, view, offset + its->offset + i * its->size, ours->shape,
                            (char *)into + ours->offset + i * ours->size, ours->size);
    }
}
