/* `spinshim serve` in a build without libmicrohttpd. */
#include "tools/cli/errors.h"
#include "tools/commands/commands.h"

#define CAUSE "this spinshim was built without libmicrohttpd, which serve needs"

static int run(const struct arguments *arguments)
{
    (void)arguments;
    return fail(CAUSE "; install it and build again");
}

/* It takes the real command's arguments, so that the message is about the cause. */
const struct command serve_command = {
    .name = "serve",
    .synopsis = "[--listen ADDRESS:PORT] [--sites N] [--profiles N]",
    .summary = "export every profile to Prometheus and pprof (not in this build)",
    .details = "Unavailable: " CAUSE ".\n",
    .examples = "  spinshim report --format openmetrics\n",
    .options = (const struct command_option[]){{"listen", 'l', "ADDRESS:PORT", "unused"},
                                               {"history", 0, "FILE", "unused"},
                                               {"keep", 0, "TIME", "unused"},
                                               {"sites", 0, "N", "unused"},
                                               {"profiles", 0, "N", "unused"},
                                               {0}},
    .run = run,
};
