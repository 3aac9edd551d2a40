#include "tools/store/fields.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tools/model/pool.h"

void field_refuse(struct fields *fields, const char *key, const char *complaint)
{
    if (!fields->problem[0])
        set_error(fields->problem, "\"%s\" %s", key, complaint);
}

static bool is_absent(const json_t *value)
{
    return !value || json_is_null(value);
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
    if (length < LONG_NUMBER_DIGITS || length > digits_max || strspn(digits, "0123456789") < length)
        return false;
    for (size_t i = 0; i < length; i++)
        *number = *number * 10 + (unsigned)(digits[i] - '0');
    return true;
}

static total_t read_number(struct fields *fields, const json_t *value, const char *key,
                           total_t most)
{
    total_t number;
    if (number_of(value, &number) && number <= most)
        return number;
    field_refuse(fields, key, value ? "is not a whole number in range" : "is missing");
    return 0;
}

uint64_t field_count(struct fields *fields, const json_t *object, const char *key, uint64_t most)
{
    return (uint64_t)read_number(fields, json_object_get(object, key), key, most);
}

total_t field_total(struct fields *fields, const json_t *object, const char *key, bool required)
{
    const json_t *value = json_object_get(object, key);
    if (is_absent(value) && !required)
        return UNMEASURED;
    total_t total = read_number(fields, value, key, ~(total_t)0);
    return total == UNMEASURED ? total - 1 : total;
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

const json_t *field_array_or_null(struct fields *fields, const json_t *object, const char *key)
{
    return is_absent(json_object_get(object, key)) ? NULL
                                                   : field_array(fields, object, key, SIZE_MAX);
}

uint64_t field_word(struct fields *fields, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (is_absent(value))
        return 0;
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    char *end;
    errno = 0;
    long long word = strtoll(text, &end, 10);
    if (end == text || *end || errno != 0)
        field_refuse(fields, key, "is not a string that holds a 64-bit number");
    return (uint64_t)word;
}

unsigned field_choice(struct fields *fields, const json_t *value, const char *key,
                      const char *const names[], unsigned count)
{
    for (unsigned i = 0; i < count && json_is_string(value); i++) {
        if (strcasecmp(json_string_value(value), names[i]) == 0)
            return i;
    }
    if (!json_is_string(value))
        field_refuse(fields, key, value ? "is not a string" : "is missing");
    return count;
}
