#include "tools/commands/ranges.h"

#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/history/history.h"
#include "tools/model/period.h"
#include "tools/target/listing.h"

bool asks_for_range(const struct arguments *arguments)
{
    return argument_text(arguments, "since") || argument_text(arguments, "until") ||
           argument_text(arguments, "history");
}

struct period chosen_range(const char *since, const char *until)
{
    char error[ERROR_MAX];
    struct period range;
    if (!parse_range(since, until, "--", &range, error))
        usage_error("%s", error);
    return range;
}

struct profile *range_profile(const struct arguments *arguments, const char *name,
                              struct period range)
{
    char error[ERROR_MAX];
    const char *path = argument_text(arguments, "history");
    struct history *history = history_open(path, error);
    struct profile *profile = history ? history_profile(history, name, range, error) : NULL;
    if (!history && !path)
        complain("%s; root's is written by 'systemctl enable --now spinshim', and your own by "
                 "'spinshim serve --history FILE'",
                 error);
    else if (!profile)
        complain("%s", error);
    history_close(history);
    return profile;
}

static void point_to_history(const char *name, uint64_t started_us)
{
    char ignored[ERROR_MAX];
    struct history *history = history_open(NULL, ignored);
    if (!history)
        return;
    for (const struct history_program *known = history_programs(history); known->name; known++) {
        if (strcmp(known->name, name) == 0 && known->first_started_us + US_PER_SECOND < started_us)
            printf("\nThe history has earlier runs: spinshim report %s --since 24h\n",
                   text_terminal(name).text);
    }
    history_close(history);
}

void point_to_earlier(const struct profile *profile)
{
    char ignored[ERROR_MAX];
    struct listing listing;
    char *usual = format_text("%s.", profile->program);
    const bool named = strncmp(profile->name, usual, strlen(usual)) != 0;
    free(usual);
    point_to_history(named ? profile->name : profile->program,
                     profile->started_unix_ns / NS_PER_US);
    if (!listing_read(&listing, ignored))
        return;
    for (const struct listed_segment *other = listing.segments;
         other < listing.segments + listing.count; other++) {
        if (!other->running && other->summary.contended &&
            other->summary.started_unix_ns < profile->started_unix_ns &&
            listed_matches(other, profile->program, MATCH_PROGRAM) &&
            (!named || listed_matches(other, profile->name, MATCH_NAME))) {
            printf("\nThis began at %s. An earlier run had contention: spinshim report %s\n",
                   clock_time(profile->started_unix_ns / NS_PER_US).text,
                   text_terminal(basename(other->path)).text);
            break;
        }
    }
    listing_free(&listing);
}
