#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tools/commands/commands.h"
#include "tools/show/values.h"
#include "tools/target/listing.h"

/* Has only totals. NULL if the segment is damaged or gone. */
static struct profile *read_totals(const struct listed_segment *segment, char error[ERROR_MAX])
{
    int file = listed_open(segment);
    if (file < 0) {
        set_error(error, "it has just been removed");
        return NULL;
    }
    struct profile *profile =
        profile_of_segment(file, PROFILE_NO_SYMBOLS | PROFILE_NO_STACKS, error);
    (void)close(file);
    return profile;
}

static json_t *entry_json(const struct listed_segment *segment, const struct profile *profile,
                          const char *error)
{
    char *owner = listed_owner(segment);
    json_t *entry = json_pack(
        "{so so si sb so so so so so so so so}", "name", text_json(profile ? profile->name : NULL),
        "program", text_json(profile ? profile->program : NULL), "pid",
        profile ? profile->pid : segment->summary.pid, "running", segment->running, "backend",
        text_json(profile ? profile->backend : NULL), "started_unix_ms",
        figure_json(profile ? profile->started_unix_ns / NS_PER_MS : UNMEASURED), "contended",
        figure_json(profile ? profile->waits + profile->dropped : UNMEASURED), "wait_ns",
        figure_json(profile ? profile->wait_ns + profile->dropped_ns : UNMEASURED), "bytes",
        count_json((uint64_t)segment->status.st_blocks * S_BLKSIZE), "path",
        text_json(segment->path), "owner", text_json(owner), "problem",
        text_json(profile ? NULL : error));
    free(owner);
    return entry;
}

static void add_row(struct table *table, const struct listed_segment *segment,
                    const struct profile *profile)
{
    char started[sizeof "2000-01-01 00:00:00"] = "";
    struct tm parts;
    time_t seconds = (time_t)(segment->summary.started_unix_ns / NS_PER_SECOND);
    if (localtime_r(&seconds, &parts))
        (void)strftime(started, sizeof started, "%F %T", &parts);
    const char *state = segment->running ? "running" : "finished";
    table_cell(table, "%s", profile ? profile->name : basename(segment->path));
    table_cell(table, "%d", profile ? profile->pid : segment->summary.pid);
    table_cell(table, "%s", profile ? profile->program : "-");
    table_cell(table, "%s", profile ? state : "damaged");
    char *owner = listed_owner(segment);
    table_cell(table, "%s", owner);
    free(owner);
    table_cell(table, "%s", started);
    table_cell(table, "%s%s", profile ? profile->backend : "-",
               profile && profile->rule_count > 1 ? " and rules" : "");
    table_cell(table, "%s", profile ? human_count(profile->waits + profile->dropped).text : "-");
    table_cell(table, "%s",
               profile ? human_time(profile->wait_ns + profile->dropped_ns).text : "-");
}

static int run(const struct arguments *arguments)
{
    char error[ERROR_MAX];
    struct listing listing;
    bool as_json =
        argument_choice(arguments, "format", (const char *const[]){"text", "json", NULL});
    if (!listing_read(&listing, error))
        return fail("%s", error);
    json_t *list = as_json ? json_array() : NULL;
    struct table table = {0};
    if (!as_json && listing.count > 0)
        table =
            table_start("lrlllllrr", "NAME|PID|PROGRAM|STATE|OWNER|STARTED|BACKEND|WAITS|WAITED");
    for (size_t i = 0; i < listing.count; i++) {
        struct profile *profile = read_totals(&listing.segments[i], error);
        if (as_json)
            json_array_append_new(list, entry_json(&listing.segments[i], profile, error));
        else
            add_row(&table, &listing.segments[i], profile);
        profile_free(profile);
    }
    if (as_json)
        text_write_json(stdout, list);
    else if (listing.count > 0)
        table_finish(&table, stdout, "");
    else
        printf("No profiles in %s.\n", text_terminal(segment_folder()).text);
    listing_free(&listing);
    return EXIT_DONE;
}

const struct command list_command = {
    .name = "list",
    .synopsis = "[--format text|json]",
    .summary = "list the profiles on this machine, newest first",
    .details = "Only root sees other users' profiles.\n",
    .examples = "  spinshim list\n"
                "  SPINSHIM_DIR=/run/postgresql spinshim list --format json\n",
    .options = (const struct command_option[]){{"format", 'f', "FORMAT", "text or json"}, {0}},
    .run = run,
};
