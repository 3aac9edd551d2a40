#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "tools/cli/errors.h"
#include "tools/cli/memory.h"
#include "tools/commands/commands.h"

#define COMMAND_ADDRESS(name) &name##_command,
static const struct command *const commands[] = {COMMAND_TABLE(COMMAND_ADDRESS)};

static void print_help(FILE *out)
{
    (void)fputs("spinshim: which locks does a program wait for, who holds them, and what would "
                "help?\n\nUsage: spinshim COMMAND [ARGUMENT...]\n\nCommands:\n",
                out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        (void)fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    (void)fputs("\nA TARGET is a profile's name, the pid of any process in it, or a saved file.\n"
                "Left out, it is the newest profile. SPINSHIM_DIR says where profiles live.\n"
                "\nExamples:\n"
                "  spinshim report postgres --interval 10s      see what blocks a server now\n"
                "  spinshim report postgres --since 2h          see what happened earlier\n"
                "  spinshim why 4242                            explain a hang\n"
                "  spinshim run -- ./server --threads 8         profile a command\n"
                "  spinshim ab -b native -b adaptive -- ./job   find the faster way of waiting\n"
                "\n'spinshim COMMAND --help' tells more; 'spinshim --version' gives the version.\n",
                out);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
    }
    usage_error("unknown %s '%s'", name[0] == '-' ? "option" : "command", name);
}

static int dispatch(int count, char **words)
{
    if (count < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    const char *first = words[1];
    if (strcmp(first, "--version") == 0 || strcmp(first, "-V") == 0) {
        printf("spinshim %s\n", SPINSHIM_VERSION);
        return EXIT_DONE;
    }
    if (strcmp(first, "--help") != 0 && strcmp(first, "-h") != 0 && strcmp(first, "help") != 0)
        return command_run(find_command(first), count - 1, words + 1);
    if (count > 2)
        return command_run(find_command(words[2]), 2, (char *[]){words[2], (char[]){"-h"}, NULL});
    print_help(stdout);
    return EXIT_DONE;
}

int main(int count, char **words)
{
    /* Fast bins put off the work of freeing a large JSON tree, and then do it out of order. */
    (void)mallopt(M_MXFAST, 0);
    int status = dispatch(count, words);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE)
        return fail("cannot write the output: %s", strerror(errno));
    return status;
}
