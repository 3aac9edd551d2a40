#include "tools/why/why.h"
#include "tools/commands/commands.h"
#include "tools/commands/reporting.h"
#include "tools/sampler/observer.h"
#include "tools/why/postgres.h"

static int run(const struct arguments *arguments)
{
    static const char *const formats[] = {"text", "json", NULL};
    bool json = argument_choice(arguments, "format", formats) == 1;
    bool all = argument_text(arguments, "all") != NULL;
    enum stacks_wanted stacks = all ? STACKS_OF_ALL : STACKS_OF_INVOLVED;
    if (argument_text(arguments, "no-stacks"))
        stacks = STACKS_OF_NONE;
    char error[ERROR_MAX];
    struct target target;
    int32_t pid = 0;
    struct hang *hang = NULL;
    const char *name = arguments->operands[0];
    if (name ? !target_open_or_process(&target, name, true, &pid, error)
             : !target_open_for(&target, NULL, TARGET_RUNNING, error))
        return fail("%s", error);
    choose_connection(arguments); /* only now, since why needs the server's processes too */
    if (target.file >= 0 && (target.saved || !program_is_running(target.file)))
        set_error(error,
                  "why needs a running program, and %s %s; 'spinshim report' shows its waits",
                  target.path, target.saved ? "is a saved profile" : "is of one that has finished");
    else
        hang = hang_examine_asking(target.file, pid, stacks, error);
    target_close(&target);
    if (!hang)
        return fail("%s", error);
    (json ? why_write_json : why_write_text)(stdout, hang, all);
    hang_free(hang);
    return EXIT_DONE;
}

const struct command why_command = {
    .name = "why",
    .synopsis = "[TARGET] [--format text|json] [--all] [--no-stacks]",
    .summary = "explain a hang: who waits for whom, right now",
    .details =
        "TARGET is a profile's name, or the pid of any process that you may trace; it does\n"
        "not need the preload. Left out, it is the newest profile of a running program.\n"
        "It follows locks, children, pipes, sockets and file locks, and asks py-spy and jcmd\n"
        "about Python and Java. With --no-stacks no thread is stopped and no tool is called.\n",
    .examples = "  spinshim why 4242\n"
                "  spinshim why postgres --format json\n",
    .options =
        (const struct command_option[]){
            {"format", 'f', "FORMAT", "text or json"},
            {"all", 'a', NULL, "show every thread, and whole stacks"},
            {"no-stacks", 0, NULL, "take no stacks"},
            CONNECT_OPTION,
            {0},
        },
    .operands_max = 1,
    .run = run,
};
