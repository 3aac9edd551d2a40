#include <string.h>
#include <unistd.h>

#include "tools/cli/units.h"
#include "tools/commands/commands.h"
#include "tools/commands/ranges.h"
#include "tools/commands/reporting.h"
#include "tools/history/history.h"
#include "tools/model/postgres.h"
#include "tools/show/verdict.h"
#include "tools/target/listing.h"

/* Under an exported LD_PRELOAD, the newest profile is often that of some passing `ls`. */
static void point_to_contention(void)
{
    char ignored[ERROR_MAX];
    struct listing listing;
    if (!listing_read(&listing, ignored))
        return;
    for (size_t i = 1; i < listing.count; i++) {
        if (listing.segments[i].summary.contended) {
            (void)fflush(stdout);
            complain(
                "that is the newest profile; for one with contention, run 'spinshim report %s'",
                listing.segments[i].summary.name);
            break;
        }
    }
    listing_free(&listing);
}

static void warn_of_gaps(const struct profile *profile)
{
    warn_of_failed_hooks(profile);
    if (profile->dropped > 0)
        complain("the profile is full, and lacks %s dropped wait%s",
                 human_count(profile->dropped).text, plural(profile->dropped));
    for (size_t i = 0; i < profile->warning_count; i++)
        complain("%s", profile->warnings[i].text);
    if (profile->server.problem)
        complain("%s", profile->server.problem);
    if (profile_verdict(profile).doubt[0])
        complain("%s", profile_verdict(profile).doubt);
}

static bool tells_of_gaps(const struct format *format)
{
    return strcmp(format->name, "text") == 0 || strcmp(format->name, "json") == 0 ||
           strcmp(format->name, "html") == 0;
}

static enum report_by chosen_rows(const struct arguments *arguments, const struct format *format)
{
    const enum report_by by = (enum report_by)argument_choice(
        arguments, "by", (const char *const[]){"site", "query", "relation", NULL});
    if (by != BY_SITE && !tells_of_gaps(format) && strcmp(format->name, "csv") != 0)
        usage_error("--by works with the formats text, csv, json and html, not %s", format->name);
    return by;
}

static enum view chosen_view(const struct arguments *arguments, const struct format *format)
{
    if (argument_text(arguments, "view") && strcmp(format->name, "folded") != 0 &&
        strcmp(format->name, "pprof") != 0)
        usage_error("--view works with the formats folded and pprof, not %s", format->name);
    return (enum view)argument_choice(arguments, "view", view_names);
}

static bool has_rows(const struct profile *profile, enum report_by by)
{
    if (by == BY_SITE || profile_is_postgres(profile))
        return true;
    complain("'%s' is not a profile of PostgreSQL, so it has no queries or relations",
             profile->name);
    return false;
}

static int run(const struct arguments *arguments)
{
    const struct format *format = chosen_format(arguments, "text");
    struct format_options options = chosen_options(arguments);
    const char *path = argument_text(arguments, "output");
    if (format->binary && !path && isatty(STDOUT_FILENO))
        usage_error("%s is a binary format; give -o FILE, or redirect the output", format->name);
    options.by = chosen_rows(arguments, format);
    options.view = chosen_view(arguments, format);
    struct profile *profile = chosen_profile(arguments);
    char ignored[ERROR_MAX];
    if (profile && asks_for_range(arguments))
        options.history = history_open(argument_text(arguments, "history"), ignored);
    bool written =
        profile && has_rows(profile, options.by) && write_profile(profile, format, &options, path);
    if (written && !path && !profile->saved && !profile->window &&
        (profile->running || profile->waits == 0) && strcmp(format->name, "text") == 0)
        point_to_earlier(profile);
    if (written && arguments->operand_count == 0 && profile->waits == 0 && !profile->window &&
        profile->ongoing_count == 0 && strcmp(format->name, "text") == 0)
        point_to_contention();
    if (written && !tells_of_gaps(format))
        warn_of_gaps(profile);
    history_close(options.history);
    profile_free(profile);
    return written ? EXIT_DONE : EXIT_FAILED;
}

const struct command report_command = {
    .name = "report",
    .synopsis = "[TARGET] [--format FORMAT] [-o FILE] [--interval TIME | --since WHEN] [--by WHAT]",
    .summary = "show which locks a program has waited on",
    .details = "TARGET is a profile's name, the pid of any process in it, or a saved file.\n"
               "Left out, it is the newest profile. Text shows the ten worst sites.\n",
    .examples = "  spinshim report\n"
                "  spinshim report postgres --interval 10s\n"
                "  spinshim report postgres --interval 10s --by query\n"
                "  spinshim report postgres --since 03:10 --until 03:20\n"
                "  spinshim report 4242 --format json -o profile.json\n",
    .options =
        (const struct command_option[]){
            FORMAT_OPTION,
            {"output", 'o', "FILE", "write to FILE instead of stdout"},
            INTERVAL_OPTION,
            RANGE_OPTIONS,
            {"by", 0, "WHAT", "one of: site query relation; the last two for PostgreSQL"},
            {"view", 0, "VIEW", "for folded and pprof, one of: waiters holders idle unknown"},
            TOP_OPTIONS,
            CONNECT_OPTION,
            {0},
        },
    .operands_max = 1,
    .run = run,
};
