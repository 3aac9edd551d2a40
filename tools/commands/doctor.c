#include <stdio.h>

#include "tools/cli/errors.h"
#include "tools/cli/units.h"
#include "tools/commands/commands.h"
#include "tools/doctor/checkup.h"

static int run(const struct arguments *arguments)
{
    const char *program = arguments->operands[0];
    puts("This machine, for this user");
    checkup_machine();
    checkup_kernel();
    if (program) {
        puts("\nThe program");
        checkup_program(program);
    }

    unsigned blocked = checkup_count(OUTCOME_BLOCKED);
    unsigned limited = checkup_count(OUTCOME_LIMITED);
    if (blocked > 0)
        printf("\nThere will be no profile: %u problem%s to mend.\n", blocked, plural(blocked));
    else if (checkup_count(OUTCOME_UNKNOWN) > 0)
        puts("\ndoctor cannot tell whether the library will load. Try it before you rely on it.");
    else if (limited > 0)
        printf("\nspinshim will work, with %u limit%s.\n", limited, plural(limited));
    else
        puts("\nNothing stands in the way.");
    if (!program)
        puts("'spinshim doctor PROGRAM' also checks a program.");
    else if (blocked == 0)
        puts("doctor cannot see plugins that are loaded later, or locks that only spin.");
    return blocked > 0 ? EXIT_FAILED : EXIT_DONE;
}

const struct command doctor_command = {
    .name = "doctor",
    .synopsis = "[PROGRAM]",
    .summary = "say what will attach and what won't, and how to mend it",
    .details = "PROGRAM is only read, never run. Run doctor as the user that will start it.\n"
               "The exit status is 1 if there would be no profile at all.\n",
    .examples = "  spinshim doctor\n"
                "  sudo -u postgres spinshim doctor /usr/lib/postgresql/15/bin/postgres\n",
    .operands_max = 1,
    .run = run,
};
