#include <stdlib.h>

#include "tools/cli/output.h"
#include "tools/commands/commands.h"
#include "tools/commands/reporting.h"
#include "tools/show/comparison.h"
#include "tools/target/target.h"

static int run(const struct arguments *arguments)
{
    char error[ERROR_MAX];
    struct comparison comparison = {0};
    struct output output;
    struct format_options options = chosen_options(arguments);
    bool as_json =
        argument_choice(arguments, "format", (const char *const[]){"text", "json", NULL});
    int status = EXIT_DONE;
    for (unsigned side = 0; side < SIDES && status == EXIT_DONE; side++) {
        struct profile *profile = profile_load(arguments->operands[side], PROFILE_NO_STACKS, error);
        if (profile)
            comparison.profiles[side] = profile_regroup(profile, GROUP_BY_FUNCTION);
        else
            status = fail("%s", error);
        profile_free(profile);
    }
    if (comparison.profiles[BEFORE] && comparison.profiles[AFTER]) {
        comparison_pair(&comparison);
        bool opened = output_open(&output, argument_text(arguments, "output"));
        if (opened)
            (as_json ? comparison_write_json : comparison_write_text)(output.stream, &comparison,
                                                                      &options);
        status = opened && output_close(&output) ? EXIT_DONE : EXIT_FAILED;
    }
    free(comparison.pairs);
    profile_free(comparison.profiles[BEFORE]);
    profile_free(comparison.profiles[AFTER]);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .synopsis = "BEFORE AFTER [--format text|json] [-o FILE] [--top N | --all]",
    .summary = "compare two profiles, largest change first",
    .details =
        "Each is a TARGET. Sites are paired by kind, function, file and lock name, so two\n"
        "builds can be compared. One pair of runs proves little: 'spinshim ab' repeats them.\n",
    .examples = "  spinshim diff before.json after.json\n"
                "  spinshim diff before.json postgres --format json\n",
    .options =
        (const struct command_option[]){
            {"format", 'f', "FORMAT", "text or json"},
            {"output", 'o', "FILE", "write to FILE instead of stdout"},
            TOP_OPTIONS,
            {0},
        },
    .operands_min = 2,
    .operands_max = 2,
    .run = run,
};
