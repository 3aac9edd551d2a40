#include "tools/target/scope.h"

#include <stdio.h>
#include <string.h>

static uint32_t kind_bit(const char *word)
{
    unsigned kind = 0;
    while (kind < KIND_COUNT && strcasecmp(word, kind_names[kind]) != 0)
        kind++;
    if (kind == KIND_COUNT)
        usage_error("--kind cannot be '%s'; choose from " KIND_CHOICES, word);
    if (!(KINDS_SWITCHABLE & 1U << kind))
        usage_error("%s waits are only timed, so they have no backend; choose from " KIND_CHOICES,
                    kind_names[kind]);
    return 1U << kind;
}

static uint32_t chosen_kinds(const struct arguments *arguments)
{
    uint32_t kinds = 0;
    const char *given;
    for (size_t i = 0; (given = argument_at(arguments, "kind", i)); i++) {
        char list[ERROR_MAX];
        char *rest;
        (void)snprintf(list, sizeof list, "%s", given);
        char *word = strtok_r(list, ", ", &rest);
        do
            kinds |= kind_bit(word ? word : "");
        while ((word = strtok_r(NULL, ", ", &rest)));
    }
    return kinds;
}

struct switch_request scope_parse(const struct arguments *arguments)
{
    const char *pattern = argument_text(arguments, "site");
    /* An unset shell variable must not quietly mean every site. */
    if (pattern && (!pattern[0] || strlen(pattern) >= RULE_PATTERN_MAX))
        usage_error("--site takes a pattern of 1 to %d bytes", RULE_PATTERN_MAX - 1);
    if (argument_at(arguments, "site", 1))
        usage_error("a rule has one --site; 'spinshim set' can add a rule for each");
    return (struct switch_request){.kinds = chosen_kinds(arguments), .pattern = pattern};
}
