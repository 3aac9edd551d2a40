/* pprof's format: a gzipped protocol buffer, with the two measures of Go's mutex profile. */
#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

#include "pprof.pb-c.h"
#include "tools/cli/memory.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/show/formats.h"
#include "tools/show/samples.h"
#include "tools/show/verdict.h"

enum {
    MAPPING_ID = 1,
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
    CHUNK_BYTES = 16384
};

/* Appends a new, empty message to a repeated field, and is its address. */
#define APPEND(parent, field, kind)                                                \
    ((parent)->field = grow((parent)->field, (parent)->n_##field, sizeof(void *)), \
     (parent)->field[(parent)->n_##field++] = new_message(&pprof__##kind##__descriptor))

struct builder {
    Pprof__Profile *message;
    json_t *string_indexes; /* two hash tables: from a text to its number */
    json_t *location_ids;
    uint64_t ns_per_unit;
};

static void *new_message(const ProtobufCMessageDescriptor *descriptor)
{
    void *message = allocate(1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

/* pprof prints names as they are, so they are made safe for a terminal here. */
static int64_t string_index(struct builder *builder, const char *text)
{
    Pprof__Profile *message = builder->message;
    struct safe_text safe = text_terminal(text);
    const json_t *known = json_object_get(builder->string_indexes, safe.text);
    if (known)
        return json_integer_value(known);
    (void)json_object_set_new(builder->string_indexes, safe.text, count_json(message->n_strings));
    message->strings = grow(message->strings, message->n_strings, sizeof *message->strings);
    message->strings[message->n_strings] = copy_text(safe.text);
    return (int64_t)message->n_strings++;
}

/* Each location has a function of its own, with the same id: pprof merges them by name. */
static uint64_t location_id(struct builder *builder, const struct frame *frame)
{
    int64_t name = string_index(builder, frame->label);
    int64_t file = string_index(builder, frame->file);
    char key[64];
    (void)snprintf(key, sizeof key, "%" PRId64 " %" PRId64 " %" PRIu32, name, file, frame->line);
    const json_t *known = json_object_get(builder->location_ids, key);
    if (known)
        return (uint64_t)json_integer_value(known);

    Pprof__Profile *message = builder->message;
    Pprof__Function *function = APPEND(message, functions, function);
    Pprof__Location *location = APPEND(message, locations, location);
    Pprof__Line *line = APPEND(location, lines, line);
    function->id = location->id = line->function_id = message->n_locations;
    function->name_index = name;
    function->file_index = file;
    location->mapping_id = MAPPING_ID;
    line->line = frame->line;
    (void)json_object_set_new(builder->location_ids, key, count_json(location->id));
    return location->id;
}

static int64_t signed_value(total_t value)
{
    return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static void add_label(struct builder *builder, Pprof__Sample *sample, const char *key,
                      const char *value)
{
    if (!value || !*value)
        return;
    Pprof__Label *label = APPEND(sample, labels, label);
    label->key_index = string_index(builder, key);
    label->value_index = string_index(builder, value);
}

static void add_sample(struct builder *builder, const struct sample *source)
{
    Pprof__Sample *sample = APPEND(builder->message, samples, sample);
    sample->n_location_ids = source->depth;
    sample->location_ids = allocate(source->depth, sizeof *sample->location_ids);
    for (size_t i = 0; i < source->depth; i++)
        sample->location_ids[i] = location_id(builder, &source->frames[i]);
    sample->n_values = 2;
    sample->values = allocate(sample->n_values, sizeof *sample->values);
    sample->values[0] = signed_value(source->count);
    sample->values[1] = signed_value(source->ns / builder->ns_per_unit);
    add_label(builder, sample, "kind", site_kind(source->site));
    add_label(builder, sample, "lock", source->site->lock_name);
}

static void add_measure(struct builder *builder, const char *name, const char *unit)
{
    Pprof__Measure *measure = APPEND(builder->message, measures, measure);
    measure->name_index = string_index(builder, name);
    measure->unit_index = string_index(builder, unit);
}

static void add_comment(struct builder *builder, const char *text)
{
    Pprof__Profile *message = builder->message;
    if (!text[0])
        return;
    message->comment_index =
        grow(message->comment_index, message->n_comment_index, sizeof *message->comment_index);
    message->comment_index[message->n_comment_index++] = string_index(builder, text);
}

static void describe(struct builder *builder, const struct profile *profile, enum view view)
{
    Pprof__Profile *message = builder->message;
    (void)string_index(builder, "");
    /* The last measure is the one that pprof shows first. */
    add_measure(builder, "contentions", "count");
    add_measure(builder, "delay", builder->ns_per_unit == 1 ? "nanoseconds" : "milliseconds");
    message->period_measure = allocate(1, sizeof *message->period_measure);
    *message->period_measure = *message->measures[0];
    message->period = 1;
    message->started_unix_ns = signed_value(profile->started_unix_ns);
    if (profile->duration_ns != UNMEASURED)
        message->duration_ns = signed_value(profile->duration_ns);

    /* The flags keep pprof from looking for the binary: all that can be named already is. */
    Pprof__Mapping *mapping = APPEND(message, mappings, mapping);
    mapping->id = MAPPING_ID;
    mapping->file_index = string_index(builder, profile->program);
    mapping->has_functions = mapping->has_files = mapping->has_lines = true;
    mapping->has_inlined_frames = true;

    char *comment =
        format_text("spinshim profile %s: %s, backend %s, %" PRIu64 " waits dropped", profile->name,
                    view_names[view], profile_backends(profile), profile->dropped);
    add_comment(builder, comment);
    free(comment);
    add_comment(builder, profile_verdict(profile).doubt);
    for (size_t i = 0; profile_caveat(profile, i).text[0]; i++)
        add_comment(builder, profile_caveat(profile, i).text);
}

static void write_gzipped(FILE *out, const Pprof__Profile *message)
{
    uint8_t *bytes = allocate(pprof__profile__get_packed_size(message), 1);
    z_stream stream = {.next_in = bytes, .avail_in = (uInt)pprof__profile__pack(message, bytes)};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        (void)must(NULL); /* with these arguments it can only lack memory */
    for (int status = Z_OK; status == Z_OK;) {
        uint8_t chunk[CHUNK_BYTES];
        stream.next_out = chunk;
        stream.avail_out = sizeof chunk;
        status = deflate(&stream, Z_FINISH);
        (void)fwrite(chunk, 1, sizeof chunk - stream.avail_out, out);
    }
    (void)deflateEnd(&stream);
    free(bytes);
}

bool pprof_write(FILE *out, const struct profile *profile, const struct format_options *options)
{
    const enum view view = options->view;
    struct samples samples = samples_of(profile, view);
    /* pprof adds up in 63 bits, so a larger total needs a larger unit. */
    struct builder builder = {new_message(&pprof__profile__descriptor), must(json_object()),
                              must(json_object()), samples.ns > INT64_MAX ? NS_PER_MS : 1};
    describe(&builder, profile, view);
    for (size_t i = 0; i < samples.count; i++)
        add_sample(&builder, &samples.items[i]);
    write_gzipped(out, builder.message);
    free(samples.items);
    json_decref(builder.string_indexes);
    json_decref(builder.location_ids);
    /* Every part came from malloc, as in a message that was unpacked. */
    pprof__profile__free_unpacked(builder.message, NULL);
    return true;
}
