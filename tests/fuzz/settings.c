/* The input is the value of every variable at once, and a backend by itself. */
#include <string.h>

#include "backends/catalogue.h"
#include "interpose/record/settings.h"
#include "profile/control.h"
#include "tests/fuzz/fuzz.h"

static char *value;

static const char *look_up(const char *name)
{
    (void)name;
    return value;
}

static void check_complaint(const char *name, const char *cause)
{
    REQUIRE(name[0] && cause[0] && strlen(cause) < SPEC_ERROR_MAX);
}

static void check_spec(const struct backend_spec *spec)
{
    char text[SPEC_TEXT_MAX];
    char error[SPEC_ERROR_MAX];
    struct backend_spec again;
    REQUIRE(spec_unpack(spec_pack(spec), &again));
    spec_format(&again, text);
    REQUIRE(spec_parse(text, &again, error) && spec_pack(&again) == spec_pack(spec));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char error[SPEC_ERROR_MAX] = "";
    struct backend_spec spec;
    struct settings settings;
    value = strndup((const char *)data, size);
    REQUIRE(value);
    if (spec_parse(value, &spec, error))
        check_spec(&spec);
    else
        check_complaint("backend", error);

    settings_parse(&settings, look_up, check_complaint);
    const struct control *control = &settings.control;
    REQUIRE(control->rule_count >= 1 && control->rule_count <= RULES_MAX);
    REQUIRE((control->rules[0].kinds & KINDS_BY_DEFAULT) == KINDS_BY_DEFAULT &&
            !control->rules[0].pattern[0]);
    for (uint32_t i = 0; i < control->rule_count; i++) {
        REQUIRE(spec_unpack(control->rules[i].spec, &spec));
        check_spec(&spec);
        (void)pattern_matches(control->rules[i].pattern, value);
    }
    REQUIRE(settings.mebibytes >= SEGMENT_MIB_MIN && settings.mebibytes <= SEGMENT_MIB_MAX);
    REQUIRE(settings.perf.event_count <= COUNTERS_MAX && strlen(settings.name) < NAME_MAX_BYTES);
    free(value);
    return 0;
}
