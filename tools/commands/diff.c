#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/output.h"
#include "tools/commands/commands.h"
#include "tools/commands/ranges.h"
#include "tools/commands/reporting.h"
#include "tools/segment/overrides.h"
#include "tools/show/comparison.h"
#include "tools/target/target.h"

/* Infinite if it was not given. */
static double allowed_growth(const struct arguments *arguments)
{
    const char *text = argument_text(arguments, "fail-above");
    char *end;
    if (!text)
        return INFINITY;
    const double percent = strtod(text, &end);
    const bool has_number = end != text;
    end += strspn(end, " ");
    if (!has_number || !isfinite(percent) || percent < 0 || (*end && strcmp(end, "%") != 0))
        usage_error("--fail-above needs a percentage, such as 20%%, not '%s'", text);
    return percent / 100;
}

/* Each --since begins a range. With fewer --until, the first range ends where the second begins. */
static struct period range_of(const struct arguments *arguments, enum side side)
{
    const char *until[SIDES] = {argument_at(arguments, "until", 0),
                                argument_at(arguments, "until", 1)};
    if (!argument_at(arguments, "since", AFTER) || argument_at(arguments, "since", SIDES) ||
        argument_at(arguments, "until", SIDES))
        usage_error("give --since twice, once for each range, and --until after either");
    size_t begun = 0;
    for (size_t i = 0; until[BEFORE] && strcmp(argument_name_at(arguments, i), "until") != 0; i++)
        begun += strcmp(argument_name_at(arguments, i), "since") == 0;
    if (!until[AFTER] && begun != 1) {
        until[AFTER] = until[BEFORE];
        until[BEFORE] = argument_at(arguments, "since", AFTER);
    }
    return chosen_range(argument_at(arguments, "since", side), until[side]);
}

/* Grouped by function. Complains if it returns NULL. */
static struct profile *side_of(const struct arguments *arguments, enum side side)
{
    char error[ERROR_MAX];
    struct profile *profile;
    if (asks_for_range(arguments))
        profile = range_profile(arguments,
                                arguments->operands[side < arguments->operand_count ? side : 0],
                                range_of(arguments, side));
    else if (arguments->operand_count < SIDES)
        usage_error("too few arguments: give two profiles, or two ranges with --since");
    else if (!(profile = profile_load(arguments->operands[side], PROFILE_NO_STACKS, error)))
        complain("%s", error);
    struct profile *grouped = profile ? profile_regroup(profile, GROUP_BY_FUNCTION) : NULL;
    profile_free(profile);
    return grouped;
}

/* False, after complaining, if a rate is needed and a side has none. */
static bool choose_measure(struct comparison *comparison)
{
    struct profile *const *profiles = comparison->profiles;
    comparison->by_rate =
        profiles[BEFORE]->timeline.range.until_us || profiles[AFTER]->timeline.range.until_us;
    for (unsigned side = 0; comparison->by_rate && side < SIDES; side++) {
        if (profiles[side]->duration_ns == 0 || profiles[side]->duration_ns == UNMEASURED) {
            complain("no time of '%s' was recorded on the %s side, so it has no rate to compare",
                     profiles[side]->name, side == BEFORE ? "first" : "second");
            return false;
        }
    }
    return true;
}

static int judge(const struct comparison *comparison, double allowed)
{
    const double growth = comparison_growth(comparison);
    if (growth <= allowed)
        return EXIT_DONE;
    if (isinf(growth))
        return fail("there was no waiting before, and now there is");
    return fail("the waiting grew by %.1f%%, which is above %g%%", 100 * growth, 100 * allowed);
}

static int run(const struct arguments *arguments)
{
    struct comparison comparison = {0};
    struct output output;
    struct format_options options = chosen_options(arguments);
    bool as_json =
        argument_choice(arguments, "format", (const char *const[]){"text", "json", NULL});
    const double allowed = allowed_growth(arguments);
    int status = EXIT_FAILED;
    comparison.profiles[BEFORE] = side_of(arguments, BEFORE);
    comparison.profiles[AFTER] = comparison.profiles[BEFORE] ? side_of(arguments, AFTER) : NULL;
    if (comparison.profiles[AFTER] && choose_measure(&comparison)) {
        complain_of_unused_overrides(comparison.profiles[AFTER]);
        comparison_pair(&comparison);
        bool opened = output_open(&output, argument_text(arguments, "output"));
        if (opened)
            (as_json ? comparison_write_json : comparison_write_text)(output.stream, &comparison,
                                                                      &options);
        status = opened && output_close(&output) ? judge(&comparison, allowed) : EXIT_FAILED;
    }
    free(comparison.pairs);
    profile_free(comparison.profiles[BEFORE]);
    profile_free(comparison.profiles[AFTER]);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .synopsis = "BEFORE AFTER [--format text|json] [-o FILE] [--fail-above PERCENT]",
    .summary = "compare two profiles, largest change first",
    .details =
        "Each is a TARGET. Sites are paired by kind, function, file and lock name, so two\n"
        "builds can be compared. One pair of runs proves little: 'spinshim ab' repeats them.\n"
        "Given twice, --since and --until choose two ranges of a history, to compare by rate.\n",
    .examples =
        "  spinshim diff before.json after.json\n"
        "  spinshim diff before.json postgres --format json\n"
        "  spinshim diff postgres --since 02:00 --until 03:00 --since 03:10 --until 03:20\n",
    .options =
        (const struct command_option[]){
            {"format", 'f', "FORMAT", "text or json"},
            {"output", 'o', "FILE", "write to FILE instead of stdout"},
            TOP_OPTIONS,
            {"fail-above", 0, "PERCENT", "exit with 1 if the waiting grew by more, such as 20%"},
            RANGE_OPTIONS,
            {0},
        },
    .operands_max = 2,
    .run = run,
};
