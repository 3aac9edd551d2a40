#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "profile/folder.h"
#include "tools/cli/units.h"
#include "tools/commands/commands.h"
#include "tools/target/target.h"

struct cleaning {
    size_t removed;
    size_t running;
    uint64_t bytes;
    bool failed;
};

static void clean_one(const struct folder_entry *entry, void *context)
{
    struct cleaning *cleaning = context;
    if (geteuid() != 0 && geteuid() != entry->status.st_uid)
        return;
    if (entry->running || (entry->readable && segment_is_awaited(&entry->summary))) {
        cleaning->running++;
    } else if (unlinkat(entry->folder, entry->file_name, 0) == 0) {
        cleaning->removed++;
        cleaning->bytes += (uint64_t)entry->status.st_blocks * S_BLKSIZE;
    } else if (errno != ENOENT) {
        complain("cannot remove %s/%s: %s", segment_folder(), entry->file_name, strerror(errno));
        cleaning->failed = true;
    }
}

static int run(const struct arguments *arguments)
{
    (void)arguments;
    struct cleaning cleaning = {0};
    int problem = folder_walk(segment_folder(), clean_one, &cleaning);
    if (problem)
        return fail("cannot read the folder of profiles, %s: %s", segment_folder(),
                    strerror(problem));
    printf("Removed %zu finished profile%s (%s); kept %zu running.\n", cleaning.removed,
           plural(cleaning.removed), human_bytes(cleaning.bytes).text, cleaning.running);
    return cleaning.failed ? EXIT_FAILED : EXIT_DONE;
}

const struct command clean_command = {
    .name = "clean",
    .synopsis = "",
    .summary = "remove the profiles of programs that have finished",
    .details = "Run by root, it removes every user's. Saved files are never touched.\n",
    .examples = "  spinshim clean\n",
    .run = run,
};
