/* What the library needs from the machine: itself, a folder, and the libraries that it loads. */
#include <capstone/capstone.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "backends/words.h"
#include "tools/cli/memory.h"
#include "tools/cli/preload.h"
#include "tools/cli/units.h"
#include "tools/doctor/checkup.h"
#include "tools/doctor/executable.h"
#include "tools/doctor/trial.h"
#include "tools/symbols/rust.h"
#include "tools/symbols/server.h"
#include "tools/target/target.h"

#define COMPLAINT "spinshim: "

#define SPELLING(number) SPELLING_OF(number)
#define SPELLING_OF(number) #number
/* The library takes only the major version that it was built against. */
#define DECODER "libcapstone.so." SPELLING(CS_API_MAJOR)

/* The command stands in for a host. Under its own name the library would leave it alone. */
static char *try_preloading(const char *library, bool *ran)
{
    /* A mode that is spelt wrongly is left in, for the library to complain of. */
    struct word mode = word_of(getenv("SPINSHIM_PROFILE"));
    bool known = mode.length == 0 || word_is(mode, "contention") || word_is(mode, "full");
    char *preload = format_text("LD_PRELOAD=%s", library);
    const char *const settings[] = {preload, "SPINSHIM_DIR=/dev/null",
                                    known ? "SPINSHIM_PROFILE=off" : NULL, NULL};
    char **environment = preload_environment(NULL, settings);
    const char *const words[] = {"trial", "--version", NULL};
    char *output = trial_run("/proc/self/exe", words, environment, ran);
    environment_free(environment);
    free(preload);
    return output;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The library is the only judge of its settings, so its complaints are passed on. */
static void say_complaints(char *output)
{
    char *rest = NULL;
    bool any = false;
    for (char *line = strtok_r(output, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (!starts_with(line, COMPLAINT "SPINSHIM_") ||
            starts_with(line, COMPLAINT "SPINSHIM_DIR:"))
            continue;
        any = true;
        checkup_say(OUTCOME_LIMITED, "settings", "%s", line + strlen(COMPLAINT));
        checkup_advise("correct it, or unset it");
    }
    struct word rules = word_of(getenv("SPINSHIM_RULES"));
    if (!any && rules.length > 0)
        checkup_say(OUTCOME_OK, "settings", "SPINSHIM_RULES: %.*s", (int)rules.length, rules.start);
}

static void check_library(void)
{
    char error[ERROR_MAX];
    char *path = find_library(error);
    bool ran = false;
    char *output = NULL;
    if (path && executable_read(path, &(struct executable){0}))
        output = try_preloading(path, &ran);
    else if (path)
        set_error(error, "%s is damaged, or you may not read it", path);

    if (!output) {
        checkup_say(OUTCOME_BLOCKED, "library", "%s", error);
        checkup_advise("run make, or install spinshim again");
    } else if (!ran || strstr(output, "cannot be preloaded")) {
        checkup_say(OUTCOME_BLOCKED, "library", "%s does not load with glibc %s: %.*s", path,
                    gnu_get_libc_version(), (int)strcspn(output, "\n"), output);
        checkup_advise("build spinshim on this system, and keep it off noexec mounts");
    } else {
        checkup_say(OUTCOME_OK, "library", "%s loads with glibc %s", path, gnu_get_libc_version());
        say_complaints(output);
    }
    free(output);
    free(path);
}

/* Loaded as the library would load it, so that a missing dependency shows too. */
static bool check_loadable(enum outcome missing, const char *topic, const char *name,
                           const char *otherwise)
{
    void *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        checkup_say(missing, topic, "%s (%s)", otherwise, dlerror());
        return false;
    }
    checkup_say(OUTCOME_OK, topic, "%s", name);
    (void)dlclose(handle);
    return true;
}

/* access() asks about permission only; making a file also meets quotas and security modules. */
static int try_creating(const char *folder)
{
    int file = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file >= 0)
        return close(file);
    if (errno == EOPNOTSUPP && access(folder, W_OK | X_OK) == 0)
        return 0;
    return errno;
}

static void check_folder(void)
{
    const struct home home = folder_home(segment_folder());
    const char *folder = home.path;
    struct statfs system = {0};
    int cause = statfs(folder, &system) == 0 ? try_creating(folder) : errno;
    if (cause != 0) {
        checkup_say(OUTCOME_BLOCKED, "folder", "cannot make a profile in %s: %s", folder,
                    strerror(cause));
        checkup_advise(
            "set SPINSHIM_DIR to a folder on a tmpfs that the program's user may write to");
        return;
    }
    const uint64_t largest = (uint64_t)SEGMENT_MIB_DEFAULT << 20;
    const uint64_t room = folder_spare(&system, HOST_PERCENT_TO_GROW);
    if (system.f_blocks > 0 && room < largest) {
        checkup_say(room < SMALLEST_USEFUL_SIZE ? OUTCOME_BLOCKED : OUTCOME_LIMITED, "folder",
                    "%s has only %s free beyond what is left to the host; a profile takes up to %s",
                    folder, human_bytes(room).text, human_bytes(largest).text);
        checkup_advise("run spinshim clean, enlarge it (Docker: --shm-size), or set SPINSHIM_DIR");
    } else if (!folder_is_in_memory(&system)) {
        checkup_say(OUTCOME_BLOCKED, "folder", "%s is not in memory", folder);
        checkup_advise("set SPINSHIM_DIR to a folder on a tmpfs");
    } else if (home.tag[0]) {
        checkup_say(OUTCOME_NOTE, "folder",
                    "%s is on a disk, so its profiles are kept in %s; the program and the command "
                    "must share that",
                    segment_folder(), folder);
    } else {
        checkup_say(OUTCOME_OK, "folder", "%s is writable and in memory", folder);
    }
}

void checkup_machine(void)
{
    check_library();
    check_folder();
    if (!check_loadable(OUTCOME_LIMITED, "decoder", DECODER,
                        "without Capstone, PostgreSQL's spinlocks cannot be hooked"))
        checkup_advise("install Capstone (Debian: libcapstone%d)", CS_API_MAJOR);
    if (word_is(word_of(getenv("SPINSHIM_UNWINDER")), "libunwind") &&
        !check_loadable(OUTCOME_NOTE, "unwinder", "libunwind-x86_64.so.8",
                        "without libunwind for x86-64, stacks come from the built-in unwinder"))
        checkup_advise("install libunwind (Debian: libunwind8)");
    if (server_is_named() && !check_loadable(OUTCOME_NOTE, "debuginfod", DEBUGINFOD_LIBRARY,
                                             "DEBUGINFOD_URLS is set, but has no effect"))
        checkup_advise("install libdebuginfod (Debian: libdebuginfod1)");
    if (!rust_names_available()) {
        checkup_say(OUTCOME_NOTE, "symbols", "this build cannot demangle Rust's names");
        checkup_advise(
            "build spinshim with libiberty (Debian: libiberty-dev; RHEL: binutils-devel)");
    }
    if (word_is(word_of(getenv("SPINSHIM_PROFILE")), "off")) {
        checkup_say(OUTCOME_BLOCKED, "settings", "SPINSHIM_PROFILE is off");
        checkup_advise("unset it, unless only the backend is wanted");
    }
}
