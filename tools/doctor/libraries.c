#include "tools/doctor/libraries.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/preload.h"
#include "tools/doctor/trial.h"

/* A line is "NAME => PATH (ADDRESS)", or "PATH (ADDRESS)". */
static void add_line(struct libraries *libraries, const char *line)
{
    const char *arrow = strstr(line, " => ");
    const char *start = arrow ? arrow + strlen(" => ") : line + strspn(line, " \t");
    const char *end = strrchr(start, '(');
    if (!end || end == start || !strchr(start, '/'))
        return;
    libraries->paths = grow(libraries->paths, libraries->count, sizeof *libraries->paths);
    libraries->paths[libraries->count++] = must(strndup(start, (size_t)(end - 1 - start)));
}

struct libraries libraries_list(const char *loader, const char *path,
                                const struct executable *program)
{
    struct libraries libraries = {0};
    if (program->traits & TRAIT_AUDITED) {
        libraries.problem = copy_text("listing them could run an audit library that it names");
        return libraries;
    }
    /* $ORIGIN is the folder of the file itself, and not that of a link to it. */
    char *real = realpath(path, NULL);
    const char *const words[] = {loader, "--list", real ? real : path, NULL};
    char **environment = preload_environment(NULL, (const char *const[]){"LD_AUDIT", NULL});
    bool listed = false;
    char *output = trial_run(loader, words, environment, &listed);
    char *rest = NULL;
    for (char *line = strtok_r(output, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (listed)
            add_line(&libraries, line);
        else if (!libraries.problem)
            libraries.problem = copy_text(line);
    }
    if (!listed && !libraries.problem)
        libraries.problem = copy_text("the loader would not list them");
    free(output);
    environment_free(environment);
    free(real);
    return libraries;
}

void libraries_free(struct libraries *libraries)
{
    for (size_t i = 0; i < libraries->count; i++)
        free(libraries->paths[i]);
    free(libraries->paths);
    free(libraries->problem);
}

const char *libraries_find(const struct libraries *libraries, const char *pattern)
{
    for (size_t i = 0; i < libraries->count; i++) {
        if (fnmatch(pattern, basename(libraries->paths[i]), 0) == 0)
            return libraries->paths[i];
    }
    return NULL;
}
