#include "tools/cli/preload.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/words.h"
#include "tools/cli/memory.h"

#define PRELOAD "LD_PRELOAD"
#define PRELOAD_SEPARATORS " :"

static char *find_in(const char *base, const char *folder, const char *name)
{
    static const char *const subfolders[] = {"", "/spinshim"};
    char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(subfolders) && !found; i++) {
        char *path = format_text("%s/%s%s/%s", base, folder, subfolders[i], name);
        found = realpath(path, NULL);
        free(path);
    }
    return found;
}

char *find_companion(const char *name, char error[ERROR_MAX])
{
    static const char *const folders[] = {".", "../lib", "../lib64", "../libexec"};
    char *home = realpath("/proc/self/exe", NULL);
    char *found = NULL;
    if (home)
        *strrchr(home, '/') = '\0';
    for (size_t i = 0; home && i < COUNT_OF(folders) && !found; i++)
        found = find_in(home, folders[i], name);
#ifdef SPINSHIM_LIBDIR
    if (!found)
        found = find_in(SPINSHIM_LIBDIR[0] == '/' || !home ? "" : home, SPINSHIM_LIBDIR, name);
#endif
    if (!found)
        set_error(error, "cannot find %s in %s or the lib folder beside it; is it installed?", name,
                  home ? home : "the command's folder");
    free(home);
    return found;
}

char *find_library(char error[ERROR_MAX])
{
    char *library = find_companion(LIBRARY_NAME, error);
    if (library && strpbrk(library, PRELOAD_SEPARATORS)) {
        set_error(error, PRELOAD " cannot name '%s', because the path has a space or a colon",
                  library);
        free(library);
        return NULL;
    }
    return library;
}

/* Those already there stay first: sanitizer runtimes insist on that. */
static char *preload_variable(const char *library)
{
    const char *inherited = getenv(PRELOAD);
    char *list = format_text("%s", inherited ? inherited : "");
    char *variable =
        allocate(sizeof PRELOAD "=:" + strlen(list) + strlen(library ? library : ""), 1);
    char *start = stpcpy(variable, PRELOAD "=");
    char *end = start;
    char *rest;
    for (char *item = strtok_r(list, PRELOAD_SEPARATORS, &rest); item;
         item = strtok_r(NULL, PRELOAD_SEPARATORS, &rest)) {
        if (strncmp(basename(item), LIBRARY_NAME, strlen(LIBRARY_NAME)) != 0)
            end = stpcpy(stpcpy(end, end == start ? "" : ":"), item);
    }
    if (library)
        end = stpcpy(stpcpy(end, end == start ? "" : ":"), library);
    if (end == start)
        start[-1] = '\0';
    free(list);
    return variable;
}

/* A program may start in any folder. NULL if the setting needs no change. */
static char *absolute_folder_variable(void)
{
    char folder[PATH_MAX];
    char here[PATH_MAX];
    if (!word_copy(word_of(getenv("SPINSHIM_DIR")), folder, sizeof folder) || !folder[0] ||
        folder[0] == '/' || !getcwd(here, sizeof here))
        return NULL;
    return format_text("SPINSHIM_DIR=%s/%s", here, folder);
}

/* Returns the new count. The list has room for one more. */
static size_t apply_setting(char **list, size_t count, const char *setting)
{
    size_t name_length = strcspn(setting, "=");
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (strncmp(list[i], setting, name_length) == 0 && list[i][name_length] == '=')
            free(list[i]);
        else
            list[kept++] = list[i];
    }
    if (setting[name_length] == '=')
        list[kept++] = copy_text(setting);
    list[kept] = NULL;
    return kept;
}

char **preload_environment(const char *library, const char *const settings[])
{
    size_t count = 0;
    size_t setting_count = 0;
    while (environ[count])
        count++;
    while (settings && settings[setting_count])
        setting_count++;
    char **list = allocate(count + setting_count + 2, sizeof *list);
    for (size_t i = 0; i < count; i++)
        list[i] = copy_text(environ[i]);
    char *preload = preload_variable(library);
    count = apply_setting(list, count, preload);
    free(preload);
    char *folder = absolute_folder_variable();
    if (folder)
        count = apply_setting(list, count, folder);
    free(folder);
    for (size_t i = 0; i < setting_count; i++)
        count = apply_setting(list, count, settings[i]);
    return list;
}

void environment_free(char **environment)
{
    for (char **variable = environment; variable && *variable; variable++)
        free(*variable);
    free(environment);
}
