#include "tools/read/fields.h"

#include <string.h>

#include "tools/read/pool.h"

void field_refuse(struct fields *fields, const char *key, const char *complaint)
{
    if (!fields->problem[0])
        set_error(fields->problem, "\"%s\" %s", key, complaint);
}

static bool is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

uint64_t field_count(struct fields *fields, const json_t *object, const char *key, uint64_t most)
{
    const json_t *value = json_object_get(object, key);
    json_int_t number = json_integer_value(value);
    if (json_is_integer(value) && number >= 0 && (uint64_t)number <= most)
        return (uint64_t)number;
    field_refuse(fields, key, value ? "is not a whole number in range" : "is missing");
    return 0;
}

uint64_t field_count_or(struct fields *fields, const json_t *object, const char *key, uint64_t most,
                        uint64_t fallback)
{
    return is_absent(json_object_get(object, key)) ? fallback
                                                   : field_count(fields, object, key, most);
}

const char *field_text_or_null(struct fields *fields, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (!is_absent(value) && !json_is_string(value))
        field_refuse(fields, key, "is not a string");
    return pool_text(fields->pool, json_string_value(value));
}

const char *field_text(struct fields *fields, const json_t *object, const char *key)
{
    const char *text = field_text_or_null(fields, object, key);
    if (!text)
        field_refuse(fields, key, "is missing or empty");
    return text ? text : "";
}

bool field_flag(struct fields *fields, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (value && !json_is_boolean(value))
        field_refuse(fields, key, "is neither true nor false");
    return json_is_true(value);
}

const json_t *field_array(struct fields *fields, const json_t *object, const char *key, size_t most)
{
    const json_t *value = json_object_get(object, key);
    if (json_is_array(value) && json_array_size(value) <= most)
        return value;
    field_refuse(fields, key, json_is_array(value) ? "has too many items" : "is not an array");
    return NULL;
}

unsigned field_choice(struct fields *fields, const json_t *value, const char *key,
                      const char *const names[], unsigned count)
{
    for (unsigned i = 0; i < count && json_is_string(value); i++) {
        if (strcmp(json_string_value(value), names[i]) == 0)
            return i;
    }
    field_refuse(fields, key, "has an unknown value");
    return 0;
}
