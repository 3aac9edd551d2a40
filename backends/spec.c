/* A backend with its options, as text and packed into a word. */
#include "backends/arch/arch.h"
#include "backends/catalogue.h"
#include "backends/words.h"

#define COMPLAIN(...) text_append(error, SPEC_ERROR_MAX, __VA_ARGS__)

static bool parse_name(struct word name, struct backend_spec *spec, char *error)
{
    for (unsigned i = 0; i < BACKEND_COUNT; i++) {
        if (word_is(name, backend_catalogue[i].name)) {
            spec->backend = (uint8_t)i;
            spec->spins = backend_catalogue[i].default_spins;
            return true;
        }
    }
    COMPLAIN("unknown backend \"%.*s\"; choose from", WORD_ARGS(name));
    for (unsigned i = 0; i < BACKEND_COUNT; i++)
        COMPLAIN("%s %s", i ? "," : "", backend_catalogue[i].name);
    return false;
}

static bool parse_value(enum option_id id, struct word value, struct backend_spec *spec,
                        char *error)
{
    const struct option_info *option = &option_catalogue[id];
    for (unsigned i = 1; i < OPTION_VALUES_MAX && option->values[i]; i++) {
        if (!word_is(value, option->values[i]))
            continue;
        const char *obstacle = option_obstacle(id, i);
        if (obstacle)
            COMPLAIN("%s=%s cannot apply: %s", option->name, option->values[i], obstacle);
        spec->option[id] = (uint8_t)i;
        return !obstacle;
    }
    COMPLAIN("unknown value \"%.*s\" for %s; choose from", WORD_ARGS(value), option->name);
    for (unsigned i = 1; i < OPTION_VALUES_MAX && option->values[i]; i++)
        COMPLAIN("%s %s", i > 1 ? "," : "", option->values[i]);
    return false;
}

static bool parse_option(struct word key, struct word value, struct backend_spec *spec, char *error)
{
    if (spec->backend == BACKEND_native) {
        COMPLAIN("option \"%.*s\" cannot apply: native runs the host's own code", WORD_ARGS(key));
        return false;
    }
    if (word_is(key, "spins")) {
        if (word_number(value, SPINS_MAX, &spec->spins))
            return true;
        COMPLAIN("spins is \"%.*s\"; give a whole number from 0 to %d", WORD_ARGS(value),
                 SPINS_MAX);
        return false;
    }
    for (unsigned i = 0; i < OPTION_COUNT; i++) {
        if (word_is(key, option_catalogue[i].name))
            return parse_value((enum option_id)i, value, spec, error);
    }
    COMPLAIN("unknown option \"%.*s\"; choose from spins", WORD_ARGS(key));
    for (unsigned i = 0; i < OPTION_COUNT; i++)
        COMPLAIN(", %s", option_catalogue[i].name);
    return false;
}

bool spec_parse(const char *text, struct backend_spec *spec, char error[SPEC_ERROR_MAX])
{
    struct backend_spec found = {0};
    struct word rest = word_of(text);
    error[0] = '\0';
    if (rest.length > 0 && !parse_name(word_cut(&rest, ":"), &found, error))
        return false;
    while (rest.length > 0) {
        struct word value = word_cut(&rest, ",");
        if (value.length == 0)
            continue;
        struct word key = word_cut(&value, "=");
        if (!parse_option(key, value, &found, error))
            return false;
    }
    *spec = found;
    return true;
}

bool spec_parse_rule(const char *text, struct backend_spec *spec, char error[SPEC_ERROR_MAX])
{
    if (!spec_parse(text, spec, error))
        return false;
    if (spec->option[OPTION_UNLOCK] != UNLOCK_DEFAULT)
        COMPLAIN("unlock holds for the whole program from its start, so only SPINSHIM_BACKEND or "
                 "'run -b' can set it");
    return !error[0];
}

void spec_format(const struct backend_spec *spec, char text[SPEC_TEXT_MAX])
{
    const struct backend_info *backend = &backend_catalogue[spec->backend];
    char separator = ':';
    text[0] = '\0';
    text_append(text, SPEC_TEXT_MAX, "%s", backend->name);
    for (unsigned i = 0; i < OPTION_COUNT; i++) {
        if (spec->option[i] == 0)
            continue;
        text_append(text, SPEC_TEXT_MAX, "%c%s=%s", separator, option_catalogue[i].name,
                    option_catalogue[i].values[spec->option[i]]);
        separator = ',';
    }
    if (spec->spins != backend->default_spins)
        text_append(text, SPEC_TEXT_MAX, "%cspins=%u", separator, spec->spins);
}

const char *option_obstacle(enum option_id option, unsigned value)
{
    if (!ARCH_IS_POWER && value != 0 && (option == OPTION_HINT || option == OPTION_BARRIER))
        return "it needs a POWER CPU, and this is " ARCH_NAME;
    if (!ARCH_HAS_ISB && option == OPTION_DELAY && value == DELAY_ISB)
        return "it needs an aarch64 CPU, and this is " ARCH_NAME;
    return NULL;
}

/* Bits 0-7 backend, 8-23 options, 24-43 spins, 44-63 check. */
enum {
    OPTION_SHIFT = 8,
    SPINS_SHIFT = 24,
    CHECK_SHIFT = 44
};

static uint64_t with_check(uint64_t fields)
{
    uint64_t check = ((fields + 1) * UINT64_C(0x9e3779b97f4a7c15)) >> CHECK_SHIFT;
    return fields | check << CHECK_SHIFT;
}

uint64_t spec_pack(const struct backend_spec *spec)
{
    uint64_t fields = spec->backend | (uint64_t)spec->spins << SPINS_SHIFT;
    for (unsigned i = 0; i < OPTION_COUNT; i++)
        fields |= (uint64_t)spec->option[i] << option_catalogue[i].shift;
    return with_check(fields);
}

static bool unpack_options(uint64_t fields, struct backend_spec *spec)
{
    for (unsigned i = 0; i < OPTION_COUNT; i++) {
        const struct option_info *option = &option_catalogue[i];
        const unsigned value = (unsigned)(fields >> option->shift) & ((1U << option->bits) - 1);
        if (value != 0 && (value >= OPTION_VALUES_MAX || !option->values[value] ||
                           option_obstacle((enum option_id)i, value)))
            return false;
        spec->option[i] = (uint8_t)value;
    }
    return true;
}

bool spec_unpack(uint64_t word, struct backend_spec *spec)
{
    /* Every contended wait comes here. Copying a row is quicker than storing single bytes. */
#define PLAIN_SPEC(name, spins, summary) {.backend = BACKEND_##name},
    static const struct backend_spec plain[BACKEND_COUNT] = {BACKEND_TABLE(PLAIN_SPEC)};
    const uint64_t fields = word & ((UINT64_C(1) << CHECK_SHIFT) - 1);
    const uint32_t spins = (uint32_t)(fields >> SPINS_SHIFT);
    if (with_check(fields) != word || (uint8_t)fields >= BACKEND_COUNT || spins > SPINS_MAX)
        return false;
    struct backend_spec found = plain[(uint8_t)fields];
    if ((uint16_t)(fields >> OPTION_SHIFT) != 0 && !unpack_options(fields, &found))
        return false;
    *spec = found;
    spec->spins = spins;
    return true;
}
