#include "tools/store/mapping.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"
#include "tools/model/pool.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a number is its low bytes, copied");

/* NOLINTBEGIN(misc-no-recursion): it goes as deep as the tables do, whatever the input is. */

static bool is_row(const struct key *key)
{
    return key->type != VALUE_NONE || key->write || key->read;
}

json_t *figure_json(total_t figure)
{
    return figure == UNMEASURED ? json_null() : count_json(figure);
}

json_t *word_json(uint64_t word)
{
    return json_sprintf("%" PRId64, (int64_t)word);
}

static json_t *list_json(const struct key *key, const char *item, const struct profile *profile)
{
    const char *items = key->in_place ? item + key->offset : *(char *const *)(item + key->offset);
    json_t *list = json_array();
    for (size_t i = 0; i < *(const size_t *)(item + key->count_offset); i++)
        json_array_append_new(
            list, mapping_write(json_object(), key->keys, items + i * key->size, profile));
    return list;
}

/* NULL if the key is left out. */
static json_t *scalar_json(const struct key *key, const void *member)
{
    total_t number = 0;
    memcpy(&number, member, key->size);
    if (number == 0 && key->traits & ABSENT_IF_ZERO)
        return NULL;
    if (key->type == VALUE_FLAG)
        return json_boolean(number);
    if (key->type == VALUE_TEXT)
        return text_json(*(const char *const *)member);
    if (key->type == VALUE_CHOICE)
        return text_json(number < key->most ? key->names[number] : NULL);
    if (key->type == VALUE_INT32 && number > INT32_MAX)
        number = 0;
    if (number == 0 && key->traits & (NULL_IF_ZERO | WORD))
        return json_null();
    if (key->traits & WORD)
        return word_json((uint64_t)number);
    if (key->traits & ADDRESS)
        return json_sprintf("0x%" PRIx64, (uint64_t)number);
    return key->traits & MEASURED ? figure_json(number) : count_json(number);
}

json_t *mapping_write(json_t *object, const struct key *keys, const void *item,
                      const struct profile *profile)
{
    for (const struct key *key = keys; is_row(key); key++) {
        const void *member = (const char *)item + key->offset;
        json_t *value = NULL;
        if (key->write)
            key->write(object, item, profile);
        else if (key->type == VALUE_OBJECT)
            value = mapping_write(key->name ? json_object() : object, key->keys, member, profile);
        else if (key->type == VALUE_LIST)
            value = list_json(key, item, profile);
        else if (key->type != VALUE_NONE)
            value = scalar_json(key, member);
        if (value && key->name)
            json_object_set_new_nocheck(object, key->name, value);
    }
    return object;
}

void load_refuse(struct loading *loading, const char *name, const char *complaint)
{
    if (!loading->problem[0])
        set_error(loading->problem, "\"%s\" %s", name, complaint);
}

static bool is_absent(const json_t *value, unsigned traits)
{
    return (!value || json_is_null(value)) && !(traits & REQUIRED);
}

static bool number_of(const json_t *value, total_t *number)
{
    /* Far beyond any true total, and low enough that the sum over all sites cannot wrap. */
    static const size_t digits_max = 30;
    const char *digits = json_string_value(value);
    size_t length = json_string_length(value);
    double real = json_real_value(value);
    *number = 0;
    if (json_is_integer(value) && json_integer_value(value) >= 0) {
        *number = (total_t)json_integer_value(value);
        return true;
    }
    if (real >= 0x1p53 && real < 1e30) { /* as jq and JavaScript rewrite a large number */
        *number = (total_t)real;
        return true;
    }
    if (length > 0 && digits[0] == '\0') { /* the mark of count_json() */
        digits++;
        length--;
    }
    if (length < LONG_NUMBER_DIGITS || length > digits_max || strspn(digits, "0123456789") < length)
        return false;
    for (size_t i = 0; i < length; i++)
        *number = *number * 10 + (unsigned)(digits[i] - '0');
    return true;
}

static uint64_t load_word(struct loading *loading, const json_t *value, const char *name, bool hex)
{
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    char *end;
    errno = 0;
    uint64_t word = hex ? strtoull(text, &end, 16) : (uint64_t)strtoll(text, &end, 10);
    if (end == text || *end || errno != 0)
        load_refuse(loading, name, "is not a string that holds a 64-bit number");
    return word;
}

total_t load_number(struct loading *loading, const json_t *object, const char *name,
                    unsigned traits, total_t most)
{
    const json_t *value = json_object_get(object, name);
    total_t number;
    if (is_absent(value, traits))
        return traits & MEASURED ? UNMEASURED : 0;
    if (traits & (WORD | ADDRESS))
        return load_word(loading, value, name, traits & ADDRESS);
    if (number_of(value, &number) && number <= most) /* a sum may pass through UNMEASURED */
        return number == UNMEASURED && most > UNMEASURED ? number - 1 : number;
    load_refuse(loading, name, value ? "is not a whole number in range" : "is missing");
    return 0;
}

bool load_flag(struct loading *loading, const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    if (value && !json_is_boolean(value))
        load_refuse(loading, name, "is neither true nor false");
    return json_is_true(value);
}

const json_t *load_array(struct loading *loading, const json_t *object, const char *name,
                         size_t most)
{
    const json_t *value = json_object_get(object, name);
    if (json_is_array(value) && json_array_size(value) <= most)
        return value;
    load_refuse(loading, name, json_is_array(value) ? "has too many items" : "is not an array");
    return NULL;
}

unsigned load_choice(struct loading *loading, const json_t *value, const struct key *key)
{
    for (unsigned i = 0; i < key->most && json_is_string(value); i++) {
        if (key->names[i] && strcasecmp(json_string_value(value), key->names[i]) == 0)
            return i;
    }
    if (!json_is_string(value) && !is_absent(value, key->traits))
        load_refuse(loading, key->name, value ? "is not a string" : "is missing");
    if (key->traits & ESSENTIAL) {
        loading->skip = true;
        loading->passed_over++;
    }
    return key->otherwise;
}

static const char *load_text(struct loading *loading, const json_t *value, const struct key *key)
{
    const char *text = pool_text(loading->profile->pool, json_string_value(value));
    if (!json_is_string(value) && !is_absent(value, 0))
        load_refuse(loading, key->name, "is not a string");
    if (text || !(key->traits & REQUIRED))
        return text;
    load_refuse(loading, key->name, "is missing or empty");
    return "";
}

static void load_list(struct loading *loading, const json_t *object, const struct key *key,
                      char *item)
{
    if (is_absent(json_object_get(object, key->name), key->traits))
        return;
    const json_t *list = load_array(loading, object, key->name, key->most ? key->most : SIZE_MAX);
    size_t *count = (size_t *)(item + key->count_offset);
    char *member = item + key->offset;
    for (size_t i = 0; i < json_array_size(list) && !loading->problem[0]; i++) {
        char *items = member;
        if (!key->in_place)
            items = *(char **)member = grow(*(char **)member, *count, key->size);
        mapping_read(loading, json_array_get(list, i), key->keys,
                     memset(items + *count * key->size, 0, key->size));
        *count += !loading->skip;
        loading->skip = false;
    }
}

static total_t load_scalar(struct loading *loading, const json_t *object, const struct key *key)
{
    size_t bits = key->size * 8 - (key->type == VALUE_INT32);
    if (key->type == VALUE_FLAG)
        return load_flag(loading, object, key->name);
    if (key->type == VALUE_CHOICE)
        return load_choice(loading, json_object_get(object, key->name), key);
    return load_number(loading, object, key->name, key->traits,
                       key->most ? key->most : ~(total_t)0 >> (sizeof(total_t) * 8 - bits));
}

void mapping_read(struct loading *loading, const json_t *object, const struct key *keys, void *item)
{
    for (const struct key *key = keys; is_row(key) && !loading->skip; key++) {
        void *member = (char *)item + key->offset;
        const json_t *value = key->name ? json_object_get(object, key->name) : object;
        if (key->read)
            key->read(loading, object, item);
        else if (key->type == VALUE_NONE || key->traits & DERIVED)
            continue;
        else if (key->type == VALUE_OBJECT)
            mapping_read(loading, value, key->keys, member);
        else if (key->type == VALUE_LIST)
            load_list(loading, object, key, item);
        else if (key->type == VALUE_TEXT)
            *(const char **)member = load_text(loading, value, key);
        else
            memcpy(member, &(total_t){load_scalar(loading, object, key)}, key->size);
    }
}

/* NOLINTEND(misc-no-recursion) */
