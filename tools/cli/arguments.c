#include "tools/cli/arguments.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "backends/words.h"
#include "tools/cli/errors.h"
#include "tools/cli/memory.h"
#include "tools/cli/table.h"
#include "tools/cli/units.h"

enum {
    OPTIONS_MAX = 48,
    /* getopt_long() returns this plus the index for an option without a letter. */
    FIRST_LONG_CODE = 256
};

struct given_option {
    const char *name;
    const char *value;
};

struct syntax {
    struct option options[OPTIONS_MAX + 2];
    char letters[2 * (size_t)OPTIONS_MAX + sizeof "+:h"];
};

static void print_help(const struct command *command)
{
    printf("spinshim %s: %s\n\nUsage: spinshim %s %s\n", command->name, command->summary,
           command->name, command->synopsis);
    if (command->details)
        printf("\n%s", command->details);
    printf("\nOptions:\n");
    struct table table = table_start("ll", "");
    for (const struct command_option *option = command->options; option && option->name; option++) {
        char letter[] = {'-', option->letter, ',', '\0'};
        table_cell(&table, "%3s --%s %s", option->letter ? letter : "", option->name,
                   option->value ? option->value : "");
        table_cell(&table, "%s", option->help);
    }
    table_cell(&table, "-h, --help");
    table_cell(&table, "show this help");
    table_finish(&table, stdout, "  ");
    if (command->examples)
        printf("\nExamples:\n%s", command->examples);
}

static void describe_syntax(const struct command *command, struct syntax *syntax)
{
    char *end = stpcpy(syntax->letters, command->operands_max == OPERANDS_COMMAND ? "+:h" : ":h");
    syntax->options[0] = (struct option){"help", no_argument, NULL, 'h'};
    for (int i = 0; command->options && i < OPTIONS_MAX && command->options[i].name; i++) {
        const struct command_option *option = &command->options[i];
        syntax->options[i + 1] =
            (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                            option->letter ? option->letter : FIRST_LONG_CODE + i};
        if (option->letter) {
            *end++ = option->letter;
            end = stpcpy(end, option->value ? ":" : "");
        }
    }
}

static const char *option_name(const struct syntax *syntax, int code)
{
    const struct option *option = syntax->options;
    while (option->name && option->val != code)
        option++;
    return option->name;
}

_Noreturn static void refuse_option(const struct syntax *syntax, int code, const char *word)
{
    const char *name = option_name(syntax, optopt);
    if (name)
        usage_error("--%s %s", name, code == ':' ? "needs a value" : "takes no value");
    if (optopt)
        usage_error("unknown option '-%c'", optopt);
    usage_error("unknown option '%s'", word);
}

int command_run(const struct command *command, int count, char **words)
{
    struct syntax syntax = {0};
    struct arguments arguments = {.given = NULL};
    bool help = false;
    errors_name_command(command->name);
    describe_syntax(command, &syntax);
    for (int code; (code = getopt_long(count, words, syntax.letters, syntax.options, NULL)) >= 0;) {
        if (code == '?' || code == ':')
            refuse_option(&syntax, code, words[optind - 1]);
        help |= code == 'h';
        arguments.given = grow(arguments.given, arguments.given_count, sizeof *arguments.given);
        arguments.given[arguments.given_count++] =
            (struct given_option){option_name(&syntax, code), optarg ? optarg : ""};
    }
    arguments.operands = words + optind;
    arguments.operand_count = (size_t)(count - optind);
    int status = EXIT_DONE;
    if (help)
        print_help(command);
    else if (arguments.operand_count < command->operands_min)
        usage_error("too few arguments: spinshim %s %s", command->name, command->synopsis);
    else if (arguments.operand_count > command->operands_max)
        usage_error("unexpected argument '%s'", arguments.operands[command->operands_max]);
    else
        status = command->run(&arguments);
    free(arguments.given);
    return status;
}

const char *argument_name_at(const struct arguments *arguments, size_t index)
{
    return index < arguments->given_count ? arguments->given[index].name : NULL;
}

const char *argument_at(const struct arguments *arguments, const char *name, size_t index)
{
    for (size_t i = 0; i < arguments->given_count; i++) {
        if (strcmp(arguments->given[i].name, name) == 0 && index-- == 0)
            return arguments->given[i].value;
    }
    return NULL;
}

const char *argument_text(const struct arguments *arguments, const char *name)
{
    for (size_t i = arguments->given_count; i-- > 0;) {
        if (strcmp(arguments->given[i].name, name) == 0)
            return arguments->given[i].value;
    }
    return NULL;
}

uint64_t argument_count(const struct arguments *arguments, const char *name, uint64_t fallback,
                        uint64_t least, uint64_t most)
{
    const char *text = argument_text(arguments, name);
    uint64_t count = fallback;
    if (text && (!parse_count(text, &count) || count < least || count > most))
        usage_error("--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name,
                    least, most, text);
    return count;
}

uint64_t argument_duration(const struct arguments *arguments, const char *name,
                           uint64_t fallback_ns)
{
    const char *text = argument_text(arguments, name);
    uint64_t duration = fallback_ns;
    if (text && !parse_duration(text, &duration))
        usage_error("--%s takes a time such as 500ms, 10s or 2m, not '%s'", name, text);
    return duration;
}

size_t argument_choice(const struct arguments *arguments, const char *name,
                       const char *const choices[])
{
    const char *text = argument_text(arguments, name);
    char list[ERROR_MAX] = "";
    if (!text)
        return 0;
    for (size_t i = 0; choices[i]; i++) {
        if (strcasecmp(text, choices[i]) == 0)
            return i;
        text_append(list, sizeof list, "%s%s", i ? ", " : "", choices[i]);
    }
    usage_error("--%s cannot be '%s'; choose from %s", name, text, list);
}
