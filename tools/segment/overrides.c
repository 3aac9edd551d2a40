#include "tools/segment/overrides.h"

#include <stdlib.h>
#include <string.h>

#include "tools/cli/errors.h"
#include "tools/cli/memory.h"
#include "tools/symbols/names.h"

static const char *const variables[CLASS_COUNT] = {
    [CLASS_CONTENTION] = "SPINSHIM_CONTENTION", [CLASS_IDLE] = "SPINSHIM_IDLE"};

static struct override {
    enum wait_class class;
    char *pattern;
    bool used;
} * overrides;
static size_t override_count;

static void read_overrides(void)
{
    static bool read;
    for (unsigned i = 0; !read && i < CLASS_COUNT; i++) {
        const char *list = variables[i] ? getenv(variables[i]) : NULL;
        for (char *pattern; list && (pattern = next_pattern(&list));) {
            /* A site that is pasted from a report ends in "(PLACE)" or in "under CALLER". */
            const bool is_under = strcmp(pattern, "under") == 0;
            if (is_under)
                free(next_pattern(&list));
            if (is_under || (pattern[0] == '(' && pattern[strlen(pattern) - 1] == ')')) {
                free(pattern);
                continue;
            }
            overrides = grow(overrides, override_count, sizeof *overrides);
            overrides[override_count++] = (struct override){(enum wait_class)i, pattern, false};
        }
    }
    read = true;
}

enum wait_class override_for(const struct frame *frame)
{
    enum wait_class class = CLASS_UNKNOWN;
    read_overrides();
    for (size_t i = override_count; i-- > 0;) {
        if (name_is_listed(frame->label, overrides[i].pattern) ||
            name_is_listed(frame_location(frame).text, overrides[i].pattern)) {
            overrides[i].used = true;
            class = overrides[i].class;
        }
    }
    return class;
}

void complain_of_unused_overrides(const struct profile *profile)
{
    read_overrides();
    for (size_t i = 0; i < override_count; i++) {
        if (!overrides[i].used)
            complain("%s: '%s' matches no site%s", variables[overrides[i].class],
                     overrides[i].pattern,
                     profile->saved ? ", since a saved profile keeps the classes that it had"
                                    : "; give a function, FILE:LINE or MODULE+0xOFFSET as the "
                                      "report shows it");
    }
}
