#include "tools/history/packing.h"

#include <ctype.h>
#include <inttypes.h>
#include <zlib.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/model/assembly.h"
#include "tools/store/keys.h"

#define SET json_object_set_new_nocheck
#define NAME_OF(id, name, ...) name,

enum {
    TEXT_BYTES_MAX = 256 << 20,
    COLUMNS_MAX = 128
};

/* Each interval names its columns, so a later release may add to them and reorder them. */
static const char *const figure_columns[] = {FIGURE_TABLE(NAME_OF)};
static const char *const histogram_columns[] = {HISTOGRAM_TABLE(NAME_OF)};
static const char *const context_columns[] = {CONTEXT_TABLE(NAME_OF)};

_Static_assert(HISTOGRAM_BUCKETS == 200 && HISTOGRAM_STEPS == 5 && STACK_WAITER == 0 &&
                   STACK_HOLDER == 1,
               "histories hold the numbers of buckets and of roles");

struct packer {
    FILE *line;
    char *text;
    size_t length;
    json_t *shared;  /* the frames and threads' names, which lines refer to by number */
    json_t *numbers; /* of those, by a key */
};

static void put(struct packer *packer, total_t number)
{
    if (number < 10) /* as most are */
        (void)putc_unlocked('0' + (int)number, packer->line);
    else
        (void)fputs_unlocked(decimal(number).text, packer->line);
    (void)putc_unlocked(' ', packer->line);
}

static void end_line(struct packer *packer, json_t *object, const char *key)
{
    (void)fflush(packer->line);
    if (packer->length > 0)
        SET(object, key, json_stringn_nocheck(packer->text, packer->length - 1));
    rewind(packer->line);
}

/* Puts the number of a shared item. True if it is new, and the caller must add it. */
static bool put_shared(struct packer *packer, const char *key)
{
    const json_t *known = json_object_get(packer->numbers, key);
    const size_t number =
        known ? (size_t)json_integer_value(known) : json_array_size(packer->shared);
    if (!known)
        SET(packer->numbers, key, json_integer((json_int_t)number));
    put(packer, number);
    return !known;
}

static void put_stack(struct packer *packer, const struct profile_stack *stack)
{
    const total_t numbers[] = {stack->role, stack->samples, stack->count, stack->ns, stack->depth};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        put(packer, numbers[i]);
    for (const struct frame *frame = stack->frames; frame < stack->frames + stack->depth; frame++) {
        char key[96]; /* a pool has one copy of each text */
        (void)snprintf(key, sizeof key, "%p %p %" PRIx64 " %" PRIx32, (const void *)frame->label,
                       (const void *)frame->module, frame->address, frame->line);
        if (put_shared(packer, key))
            json_array_append_new(packer->shared,
                                  mapping_write(json_object(), frame_keys, frame, NULL));
    }
}

static void put_detail(struct packer *packer, const struct profile_detail *detail)
{
    put(packer, detail->role);
    put(packer, detail->count);
    put(packer, detail->ns);
    if (put_shared(packer, detail->thread_name ? detail->thread_name : ""))
        json_array_append_new(packer->shared, text_json(detail->thread_name));
    for (unsigned i = 0; i < CONTEXT_COUNT; i++)
        put(packer, detail->context[i]);
}

/* A key that is absent reads as null or false, and sites have many of those. */
static json_t *without_blanks(json_t *object)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(object, next, key, value)
    {
        if (json_is_null(value) || json_is_false(value))
            json_object_del(object, key);
    }
    return object;
}

static json_t *pack_site(struct packer *packer, const struct profile_site *site)
{
    json_t *object = without_blanks(mapping_write(json_object(), site_place_keys, site, NULL));
    put(packer, site->waits);
    put(packer, site->unrecorded);
    for (unsigned i = 0; i < FIGURE_COUNT; i++)
        put(packer, site->figures[i]);
    end_line(packer, object, "figures");
    for (unsigned id = 0; id < HISTOGRAM_COUNT; id++) {
        for (unsigned bucket = 0, last = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
            if (site->histograms[id][bucket] > 0) {
                put(packer, bucket - last);
                put(packer, site->histograms[id][bucket]);
                last = bucket;
            }
        }
        end_line(packer, object, histogram_columns[id]);
    }
    for (size_t i = 0; i < site->detail_count; i++)
        put_detail(packer, &site->details[i]);
    end_line(packer, object, "details");
    for (size_t i = 0; i < site->stack_count; i++)
        put_stack(packer, &site->stacks[i]);
    end_line(packer, object, "stacks");
    return object;
}

static json_t *columns_json(const char *const *names, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_string(names[i]));
    return list;
}

json_t *profile_pack(const struct profile *profile)
{
    struct profile rest = *profile;
    rest.site_count = rest.holder_count = rest.lock_count = rest.name_count = 0;
    rest.names = allocate(profile->name_count, sizeof *rest.names);
    for (size_t i = 0; i < profile->name_count; i++) {
        if (profile->names[i].kind != NAME_QUERY)
            rest.names[rest.name_count++] = profile->names[i];
    }
    json_t *root = mapping_write(json_object(), profile_keys, &rest, &rest);
    json_t *sites = json_array();
    struct packer packer = {.shared = json_array(), .numbers = json_object()};
    packer.line = must(open_memstream(&packer.text, &packer.length));
    for (size_t i = 0; i < profile->site_count; i++)
        json_array_append_new(sites, pack_site(&packer, &profile->sites[i]));
    SET(root, "packed",
        json_pack("{so so so so}", "figures", columns_json(figure_columns, FIGURE_COUNT),
                  "contexts", columns_json(context_columns, CONTEXT_COUNT), "shared", packer.shared,
                  "sites", sites));

    char *text = must(json_dumps(root, JSON_COMPACT));
    const size_t size = strlen(text);
    uLongf stored = compressBound(size);
    char *blob = allocate(stored, 1);
    const int code = compress2((Bytef *)blob, &stored, (const Bytef *)text, size, Z_BEST_SPEED);
    json_t *row =
        json_pack("{sI sI so}", "size", (json_int_t)size, "stored", (json_int_t)stored, "profile",
                  json_stringn_nocheck(must(code == Z_OK ? blob : NULL), stored));
    (void)fclose(packer.line);
    json_decref(packer.numbers);
    json_decref(root);
    free(packer.text);
    free(rest.names);
    free(text);
    free(blob);
    return row;
}

/* Where each stored column belongs in this release; `count` of ours for one that it lacks. */
struct columns {
    size_t count;
    size_t places[COLUMNS_MAX];
};

struct unpacker {
    struct loading loading;
    const char *line;
    const json_t *shared;
    struct frame *frames; /* those among `shared` that have been read */
    struct columns figures;
    struct columns contexts;
};

static struct columns columns_from(const json_t *list, const char *const *names, size_t count)
{
    struct columns columns = {0};
    for (; columns.count < json_array_size(list) && columns.count < COLUMNS_MAX; columns.count++) {
        const char *name = json_string_value(json_array_get(list, columns.count));
        size_t *place = &columns.places[columns.count];
        while (*place < count && order_texts(name, names[*place]) != 0)
            ++*place;
    }
    return columns;
}

static void begin_line(struct unpacker *unpacker, const json_t *object, const char *key)
{
    const char *line = json_string_value(json_object_get(object, key));
    unpacker->line = line ? line : "";
}

static total_t take(struct unpacker *unpacker, total_t most)
{
    const char *start = unpacker->line;
    total_t number = 0;
    for (; isdigit((unsigned char)*unpacker->line); unpacker->line++)
        number = number * 10 + (unsigned)(*unpacker->line - '0');
    if (unpacker->line == start || number > most) {
        load_refuse(&unpacker->loading, "packed", "has a wrong number");
        unpacker->line = "";
        return 0;
    }
    unpacker->line += *unpacker->line == ' ';
    return number;
}

#define ANY_TOTAL (~(total_t)0)
#define TAKE_WORD(unpacker) ((uint64_t)take(unpacker, UINT64_MAX))

static size_t take_shared(struct unpacker *unpacker)
{
    return (size_t)take(unpacker, json_array_size(unpacker->shared));
}

static void take_figures(struct unpacker *unpacker, struct profile_site *site)
{
    site->waits = TAKE_WORD(unpacker);
    const total_t unrecorded = TAKE_WORD(unpacker);
    site->unrecorded = UINT64_MAX >> (64 - FIGURE_COUNT);
    for (size_t i = 0; i < unpacker->figures.count; i++) {
        const size_t figure = unpacker->figures.places[i];
        const total_t value = take(unpacker, ANY_TOTAL);
        if (figure < FIGURE_COUNT && !(unrecorded >> i & 1)) {
            site->figures[figure] = value;
            site->unrecorded &= ~(UINT64_C(1) << figure);
        }
    }
}

static void take_detail(struct unpacker *unpacker, struct profile_detail *detail)
{
    detail->role = (enum stack_role)take(unpacker, STACK_HOLDER);
    detail->count = TAKE_WORD(unpacker);
    detail->ns = take(unpacker, ANY_TOTAL);
    detail->thread_name =
        pool_text(unpacker->loading.profile->pool,
                  json_string_value(json_array_get(unpacker->shared, take_shared(unpacker))));
    for (size_t i = 0; i < unpacker->contexts.count; i++) {
        const uint64_t word = TAKE_WORD(unpacker);
        if (unpacker->contexts.places[i] < CONTEXT_COUNT)
            detail->context[unpacker->contexts.places[i]] = word;
    }
}

static void take_stack(struct unpacker *unpacker, struct profile_stack *stack)
{
    stack->role = (enum stack_role)take(unpacker, STACK_HOLDER);
    stack->samples = TAKE_WORD(unpacker);
    stack->count = TAKE_WORD(unpacker);
    stack->ns = take(unpacker, ANY_TOTAL);
    stack->depth = (size_t)take(unpacker, UINT16_MAX);
    if (stack->depth == 0)
        load_refuse(&unpacker->loading, "packed", "has an empty stack");
    struct frame *frames = allocate(stack->depth, sizeof *frames);
    stack->frames = pool_adopt(unpacker->loading.profile->pool, frames);
    for (size_t i = 0; i < stack->depth; i++) {
        const size_t number = take_shared(unpacker);
        if (!unpacker->frames[number].label)
            mapping_read(&unpacker->loading, json_array_get(unpacker->shared, number), frame_keys,
                         &unpacker->frames[number]);
        frames[i] = unpacker->frames[number];
    }
}

static void unpack_site(struct unpacker *unpacker, const json_t *object, struct profile_site *site)
{
    mapping_read(&unpacker->loading, object, site_place_keys, site);
    begin_line(unpacker, object, "figures");
    take_figures(unpacker, site);
    for (unsigned id = 0; id < HISTOGRAM_COUNT; id++) {
        begin_line(unpacker, object, histogram_columns[id]);
        for (unsigned bucket = 0; *unpacker->line;) {
            bucket += (unsigned)take(unpacker, HISTOGRAM_BUCKETS - 1 - bucket);
            site->histograms[id][bucket] = TAKE_WORD(unpacker);
        }
    }
    for (begin_line(unpacker, object, "details"); *unpacker->line;)
        take_detail(unpacker, site_add_detail(site));
    for (begin_line(unpacker, object, "stacks"); *unpacker->line;)
        take_stack(unpacker, site_add_stack(site));
}

static json_t *inflated(const json_t *row)
{
    const json_t *blob = json_object_get(row, "profile");
    uLongf size = (uLongf)json_integer_value(json_object_get(row, "size"));
    if (!json_is_string(blob) || size > TEXT_BYTES_MAX)
        return NULL;
    char *text = allocate(size + 1, 1);
    const int code = uncompress((Bytef *)text, &size, (const Bytef *)json_string_value(blob),
                                json_string_length(blob));
    json_t *root = code == Z_OK ? json_loadb(text, size, JSON_ALLOW_NUL, NULL) : NULL;
    free(text);
    return root;
}

struct profile *profile_unpack(const json_t *row, struct pool *pool)
{
    struct profile *profile = profile_new();
    pool_release(profile->pool);
    profile->pool = pool_share(pool);
    json_t *root = inflated(row);
    const json_t *packed = json_object_get(root, "packed");
    const json_t *sites = json_object_get(packed, "sites");
    struct unpacker unpacker = {
        .loading.profile = profile,
        .shared = json_object_get(packed, "shared"),
        .figures = columns_from(json_object_get(packed, "figures"), figure_columns, FIGURE_COUNT),
        .contexts =
            columns_from(json_object_get(packed, "contexts"), context_columns, CONTEXT_COUNT)};
    unpacker.frames = allocate(json_array_size(unpacker.shared) + 1, sizeof *unpacker.frames);
    mapping_read(&unpacker.loading, root, profile_keys, profile);
    for (size_t i = 0; i < json_array_size(sites) && !unpacker.loading.problem[0]; i++)
        unpack_site(&unpacker, json_array_get(sites, i), profile_add_site(profile));
    free(unpacker.frames);
    json_decref(root);
    if (!unpacker.loading.problem[0])
        return profile;
    profile_free(profile);
    return NULL;
}
