#include "backends/catalogue.h"

#include "backends/arch/arch.h"

#define BACKEND_INFO(name, spins, summary) {#name, spins, summary},
const struct backend_info backend_catalogue[BACKEND_COUNT] = {BACKEND_TABLE(BACKEND_INFO)};

const struct option_info option_catalogue[OPTION_COUNT] = {
    [OPTION_ACQUIRE] =
        {"acquire", {NULL, "swap", "cas"}, "the atomic operation of an attempt", 8, 4},
    [OPTION_DELAY] =
        {"delay", {NULL, "pause", "none", "yield", "isb"}, "what one spin does", 12, 4},
    [OPTION_HINT] = {"hint", {NULL, "on", "off"}, "the lock hint bit of lwarx", 16, 4},
    [OPTION_BARRIER] = {"barrier",
                        {NULL, "lwsync", "isync", "sync"},
                        "the barrier after a successful attempt",
                        20,
                        2},
    [OPTION_UNLOCK] = {"unlock",
                       {NULL, "swap", "store"},
                       "how a private mutex is released; fixed at start-up",
                       22,
                       2},
};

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
