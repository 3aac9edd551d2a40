/* Finds the executable that a name leads to, through PATH and through scripts. */
#include <errno.h>
#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/input.h"
#include "tools/doctor/checkup.h"
#include "tools/symbols/program.h"

enum {
    SCRIPT_LINE_MAX = 256, /* as much as the kernel reads */
    SCRIPT_DEPTH_MAX = 5   /* the kernel allows four scripts, and `env` adds a step */
};

static void say_not_found(const char *name)
{
    checkup_say(OUTCOME_BLOCKED, "program", "there is no '%s' in PATH", name);
    glob_t found = {0};
    if (strcmp(name, "postgres") == 0 &&
        glob("/usr/lib/postgresql/*/bin/postgres", 0, NULL, &found) == 0)
        checkup_advise("give its path: spinshim doctor %s", found.gl_pathv[found.gl_pathc - 1]);
    else
        checkup_advise("give the program's path");
    globfree(&found);
}

/* The program that a "#!" line starts, looking through `env` and its options. */
static const char *interpreter_in(char *line, bool *clears_environment)
{
    line[strcspn(line, "\n")] = '\0';
    char *rest = NULL;
    const char *first = strtok_r(line + 2, " \t", &rest);
    if (!first || strcmp(basename(first), "env") != 0)
        return first;
    for (const char *word; (word = strtok_r(NULL, " \t", &rest));) {
        if (word[0] != '-' && !strchr(word, '='))
            return word;
        *clears_environment |= strcmp(word, "-i") == 0 || strcmp(word, "-iS") == 0 ||
                               strcmp(word, "--ignore-environment") == 0;
    }
    return first;
}

static void say_script(const char *path, const char *interpreter, bool clears_environment)
{
    checkup_say(OUTCOME_NOTE, "script",
                "%s is run by %s; each program that it starts gets a profile of its own", path,
                interpreter);
    checkup_advise("if it only starts the real program, run doctor on that one");
    if (access(path, X_OK) != 0) {
        checkup_say(OUTCOME_BLOCKED, "script", "this user may not execute it");
        checkup_advise("give it execute permission, or run doctor on its interpreter");
    }
    if (clears_environment) {
        checkup_say(OUTCOME_BLOCKED, "script", "its #! line clears the environment");
        checkup_advise("set LD_PRELOAD in the script");
    }
    if (strcmp(basename(path), "pg_ctlcluster") == 0) {
        checkup_say(OUTCOME_BLOCKED, "script", "pg_ctlcluster clears the environment");
        checkup_advise("set LD_PRELOAD in /etc/postgresql/VERSION/CLUSTER/environment");
    }
}

/* If the file is a script, returns true and leaves its interpreter in `next`. */
static bool check_file(const char *path, char next[SCRIPT_LINE_MAX])
{
    int file = open_regular(path, &(struct stat){0});
    if (file < 0) {
        checkup_say(OUTCOME_BLOCKED, "program", "cannot read %s: %s", path,
                    errno == EINVAL ? "not a regular file" : strerror(errno));
        checkup_advise("name an executable file, and run doctor as a user who may read it");
        return false;
    }
    char line[SCRIPT_LINE_MAX] = "";
    const char *interpreter = NULL;
    bool clears_environment = false;
    if (pread(file, line, sizeof line - 1, 0) > 2 && strncmp(line, "#!", 2) == 0)
        interpreter = interpreter_in(line, &clears_environment);
    if (interpreter) {
        say_script(path, interpreter, clears_environment);
        (void)snprintf(next, SCRIPT_LINE_MAX, "%s", interpreter);
    } else {
        checkup_binary(path);
    }
    (void)close(file);
    return interpreter != NULL;
}

void checkup_program(const char *name)
{
    char interpreter[SCRIPT_LINE_MAX];
    for (int depth = 0; depth <= SCRIPT_DEPTH_MAX; depth++) {
        char *path = program_path(name);
        if (!path) {
            say_not_found(name);
            return;
        }
        bool is_script = check_file(path, interpreter);
        free(path);
        if (!is_script)
            return;
        name = interpreter;
    }
    checkup_say(OUTCOME_BLOCKED, "script", "its #! lines never lead to a program");
    checkup_advise("name an executable in the #! line");
}
