#include "tools/target/choice.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "profile/server.h"
#include "tools/cli/memory.h"
#include "tools/proc/files.h"

enum {
    LISTED_MAX = 5,
    FOLDER_BYTES = 96
};

/* A server's children inherit its name, but a quiet one that runs another program is not meant. */
static bool is_rival(const struct listed_segment *chosen, const struct listed_segment *other)
{
    const struct summary *summary = &other->summary;
    if (other->status.st_uid != chosen->status.st_uid)
        return true;
    return other->running &&
           (summary->pid != chosen->summary.pid ||
            summary->pid_namespace != chosen->summary.pid_namespace) &&
           (summary->contended || strcmp(summary->program, chosen->summary.program) == 0);
}

/* PostgreSQL's working folder is its data directory, by which people tell their servers apart. */
static void describe(FILE *out, const struct listed_segment *segment)
{
    char folder[FOLDER_BYTES] = "";
    char *owner = listed_owner(segment);
    bool placed =
        segment->running && shares_our_pids(&segment->summary) &&
        readlink(proc_path(segment->summary.pid, "cwd").text, folder, sizeof folder - 1) > 0;
    (void)fprintf(out, "pid %d (%s, user %.32s, %s%s%s)", segment->summary.pid,
                  basename(segment->path), owner, segment->running ? "running" : "finished",
                  placed ? " in " : "", folder);
    free(owner);
}

void choice_describe(const struct listing *listing, const struct listed_segment *chosen,
                     const char *name, char text[ERROR_MAX])
{
    const char *meant = name ? name : chosen->summary.program;
    enum match match = MATCH_NAME;
    while (match < MATCH_PROGRAM && !(name && listed_matches(chosen, name, match)))
        match++;
    size_t rivals = 0;
    FILE *out = must(fmemopen(text, ERROR_MAX, "w"));
    (void)fprintf(out, "'%.64s' could be ", meant);
    describe(out, chosen);
    for (size_t i = 0; i < listing->count; i++) {
        const struct listed_segment *other = &listing->segments[i];
        if (!listed_matches(other, meant, match) || !is_rival(chosen, other) ||
            ++rivals >= LISTED_MAX)
            continue;
        (void)fputs(" or ", out);
        describe(out, other);
    }
    if (rivals >= LISTED_MAX)
        (void)fprintf(out, " or %zu more in 'spinshim list'", rivals - LISTED_MAX + 1);
    (void)fputs("; give the pid or the file's name to choose.", out);
    (void)fclose(out);
    if (rivals == 0)
        text[0] = '\0';
}

void choice_warn(struct profile *profile, const char *choice)
{
    if (choice[0])
        profile_warn(profile, "several_programs", "%s This shows the first.", choice);
}
