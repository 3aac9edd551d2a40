#include <sys/stat.h>

#include "tools/commands/commands.h"
#include "tools/commands/ranges.h"
#include "tools/commands/reporting.h"
#include "tools/store/saved.h"

static int run(const struct arguments *arguments)
{
    const char *path = argument_text(arguments, "output");
    if (!path)
        usage_error("say where to save it, with -o FILE");
    struct profile *profile = chosen_profile(arguments);
    bool written = profile && write_profile(profile, chosen_format(arguments, "json"),
                                            &(struct format_options){.top = SIZE_MAX}, path);
    for (size_t i = 0; written && i < profile->module_count; i++) {
        if (profile->modules[i].problem)
            complain("saved without the names from %s: %s", profile->modules[i].path,
                     profile->modules[i].problem);
    }
    if (written && profile->server.problem)
        complain("%s", profile->server.problem);
    struct stat status;
    if (written && stat(path, &status) == 0 && status.st_size > (off_t)SAVED_MIB_MAX << 20) {
        complain("%s is over %d MiB, so spinshim will not open it again", path, SAVED_MIB_MAX);
        written = false;
    }
    profile_free(profile);
    return written ? EXIT_DONE : EXIT_FAILED;
}

const struct command save_command = {
    .name = "save",
    .synopsis = "[TARGET] -o FILE [--interval TIME | --since WHEN]",
    .summary = "keep a profile, with its names and stacks, in a file",
    .details = "The file is JSON. It opens as a TARGET on any machine, with the program gone.\n",
    .examples = "  spinshim save postgres -o before.json\n"
                "  spinshim save postgres --interval 1m -o peak.json\n",
    .options =
        (const struct command_option[]){
            {"output", 'o', "FILE", "where to save it"},
            INTERVAL_OPTION,
            RANGE_OPTIONS,
            CONNECT_OPTION,
            {0},
        },
    .operands_max = 1,
    .run = run,
};
