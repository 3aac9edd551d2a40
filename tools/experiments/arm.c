#include "tools/experiments/arm.h"

#include <stdlib.h>

#include "backends/words.h"
#include "profile/folder.h"
#include "tools/cli/memory.h"
#include "tools/cli/preload.h"
#include "tools/target/group.h"

struct arm arm_parse(const char *text)
{
    struct word word = word_of(text);
    struct arm arm = {.stock = word_is(word, "stock")};
    char error[SPEC_ERROR_MAX];
    if (word.length == 0)
        usage_error("a backend's name is empty; give stock or one from 'spinshim backends'");
    if (!arm.stock && !spec_parse(text, &arm.spec, error))
        usage_error("%s", error);
    if (!word_copy(word, arm.name, sizeof arm.name))
        spec_format(&arm.spec, arm.name);
    return arm;
}

struct frame_text arm_rule(const struct arm *arm)
{
    char backend[SPEC_TEXT_MAX];
    struct profile_rule rule = {
        .backend = backend, .kinds = switch_kinds(&arm->scope), .pattern = arm->scope.pattern};
    spec_format(&arm->spec, backend);
    return rule_text(&rule);
}

struct profile *arm_run(const struct arm *arm, const char *library, char *const command[],
                        uint64_t timeout_ns, unsigned flags, struct child *child)
{
    static uint64_t serial;
    char group[NAME_MAX_BYTES];
    group_format(group, ++serial);
    char *group_setting = format_text("SPINSHIM_GROUP=%s", group);
    const bool scoped = arm->scope.kinds || arm->scope.pattern;
    char *backend_setting = arm->stock ? NULL
                                       : format_text("SPINSHIM_%s=%s", scoped ? "RULES" : "BACKEND",
                                                     arm_rule(arm).text);
    /* An inherited choice would override the one that is being measured. */
    const char *const settings[] = {group_setting, "SPINSHIM_BACKEND", "SPINSHIM_RULES",
                                    backend_setting, NULL};
    char **environment = preload_environment(arm->stock ? NULL : library, settings);
    child_run(command, environment, timeout_ns, child);
    environment_free(environment);
    free(backend_setting);
    free(group_setting);

    /* Not collected during the run, which that would disturb. */
    struct profile *profile = group_finish(group_begin(group, flags | PROFILE_NO_STACKS));
    group_remove(group);
    return profile;
}

bool profiles_expected(void)
{
    return !word_is(word_of(getenv("SPINSHIM_PROFILE")), "off");
}
