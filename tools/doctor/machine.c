/* What the library needs from the machine: itself, a folder, and the libraries that it loads. */
#include <capstone/capstone.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "backends/catalogue.h"
#include "tools/cli/preload.h"
#include "tools/cli/units.h"
#include "tools/doctor/checkup.h"
#include "tools/doctor/executable.h"
#include "tools/experiments/arm.h"
#include "tools/read/symbols/files.h"
#include "tools/read/target.h"

#define GLIBC_LEAST "2.35"

#define SPELLING(number) SPELLING_OF(number)
#define SPELLING_OF(number) #number
/* The library takes only the major version that it was built against. */
#define DECODER "libcapstone.so." SPELLING(CS_API_MAJOR)

static bool is_whole_elf(const char *path, char error[ERROR_MAX])
{
    struct executable library;
    int file = open_regular(path, &(struct stat){0});
    bool whole = file >= 0 && executable_read(file, &library);
    if (file >= 0)
        (void)close(file);
    return whole || set_error(error, "%s is damaged", path);
}

static void check_library(struct checkup *checkup)
{
    char error[ERROR_MAX];
    char *path = find_library(error);
    if (path && is_whole_elf(path, error)) {
        checkup_say(checkup, OUTCOME_OK, "library", "%s", path);
    } else {
        checkup_say(checkup, OUTCOME_BLOCKED, "library", "%s", error);
        checkup_advise("run make, or install spinshim again");
    }
    free(path);
    if (strverscmp(gnu_get_libc_version(), GLIBC_LEAST) >= 0) {
        checkup_say(checkup, OUTCOME_OK, "glibc", "%s", gnu_get_libc_version());
    } else {
        checkup_say(checkup, OUTCOME_BLOCKED, "glibc", "%s is too old", gnu_get_libc_version());
        checkup_advise("use glibc " GLIBC_LEAST " or later: Debian 12 or Ubuntu 22.04 have it");
    }
}

/* Loaded as the library would load it, so that a missing dependency shows too. */
static bool check_loadable(struct checkup *checkup, enum outcome missing, const char *topic,
                           const char *name, const char *otherwise)
{
    void *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        checkup_say(checkup, missing, topic, "%s (%s)", otherwise, dlerror());
        return false;
    }
    checkup_say(checkup, OUTCOME_OK, topic, "%s", name);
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

static void check_folder(struct checkup *checkup)
{
    const char *folder = segment_folder();
    struct statfs system = {0};
    int cause = statfs(folder, &system) == 0 ? try_creating(folder) : errno;
    if (cause != 0) {
        checkup_say(checkup, OUTCOME_BLOCKED, "folder", "cannot make a profile in %s: %s", folder,
                    strerror(cause));
        checkup_advise("set SPINSHIM_DIR to a folder that the program's user may write to");
        return;
    }
    const uint64_t largest = (uint64_t)SEGMENT_MIB_DEFAULT << 20;
    const uint64_t room = folder_spare(&system, HOST_PERCENT_TO_GROW);
    if (system.f_blocks > 0 && room < largest) {
        checkup_say(checkup, room < SMALLEST_USEFUL_SIZE ? OUTCOME_BLOCKED : OUTCOME_LIMITED,
                    "folder",
                    "%s has only %s free beyond what is left to the host; a profile takes up to %s",
                    folder, human_bytes(room).text, human_bytes(largest).text);
        checkup_advise("run spinshim clean, enlarge it (Docker: --shm-size), or set SPINSHIM_DIR");
    } else if (system.f_type != TMPFS_MAGIC) {
        checkup_say(checkup, OUTCOME_NOTE, "folder",
                    "%s is not in memory, so recording may wait for the disk", folder);
        checkup_advise("set SPINSHIM_DIR to a folder on tmpfs, such as /dev/shm");
    } else {
        checkup_say(checkup, OUTCOME_OK, "folder", "%s is writable and in memory", folder);
    }
}

static void check_settings(struct checkup *checkup)
{
    const char *text = getenv("SPINSHIM_BACKEND");
    struct backend_spec spec;
    char error[SPEC_ERROR_MAX];
    if (text && !spec_parse(text, &spec, error)) {
        checkup_say(checkup, OUTCOME_LIMITED, "settings", "SPINSHIM_BACKEND: %s", error);
        checkup_advise("correct it, or programs will wait as with native");
    }
    if (!profiles_expected()) {
        checkup_say(checkup, OUTCOME_BLOCKED, "settings", "SPINSHIM_PROFILE is off");
        checkup_advise("unset it, unless only the backend is wanted");
    }
}

void checkup_machine(struct checkup *checkup)
{
    check_library(checkup);
    check_folder(checkup);
    if (!check_loadable(checkup, OUTCOME_LIMITED, "decoder", DECODER,
                        "without Capstone, PostgreSQL's spinlocks cannot be hooked"))
        checkup_advise("install Capstone (Debian: libcapstone%d)", CS_API_MAJOR);
#ifdef __x86_64__ /* on other CPUs the library always uses its own unwinder */
    if (!check_loadable(checkup, OUTCOME_NOTE, "unwinder", "libunwind-x86_64.so.8",
                        "libunwind is missing, so stacks come from the built-in unwinder even with "
                        "SPINSHIM_UNWINDER=libunwind"))
        checkup_advise("install libunwind (Debian: libunwind8)");
#endif
    check_settings(checkup);
}
