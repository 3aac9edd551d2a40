/* Which of a program's locks the hooks will see, judged by its code and that of its libraries. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/doctor/checkup.h"
#include "tools/doctor/libraries.h"

#define SAMPLED "'spinshim run' and 'top' estimate its sleeps from outside"

/* Runtimes whose locks pass no hook. The first that fits a file speaks for it. */
static const struct runtime {
    enum trait trait;
    const char *finding;
    const char *advice;
} runtimes[] = {
    {TRAIT_GO, "is written in Go, whose locks do not go through libc",
     "use Go's mutex profile for those; spinshim sees only its C code's locks"},
    {TRAIT_OPENMP, "uses OpenMP, whose locks and barriers spin, and can sleep without libc",
     SAMPLED "; with OMP_WAIT_POLICY=passive the spinning becomes sleep too"},
    {TRAIT_RAW_FUTEX, "calls futex without libc, so no hook sees those waits", SAMPLED},
};

/* glibc's own locks have hooks of their own. */
static bool is_glibc(const char *path)
{
    static const char *const names[] = {"libc.so.*",   "libpthread.so.*", "librt.so.*",
                                        "libanl.so.*", "ld-*.so*",        "ld64.so.*"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        found |= fnmatch(names[i], basename(path), 0) == 0;
    return found;
}

static void say_unseen(const char *who, unsigned traits, unsigned *said)
{
    for (const struct runtime *runtime = runtimes; runtime < runtimes + COUNT_OF(runtimes);
         runtime++) {
        if (!(traits & runtime->trait))
            continue;
        if (!(*said & runtime->trait)) {
            checkup_say(OUTCOME_LIMITED, "locks", "%s %s", who, runtime->finding);
            checkup_advise("%s", runtime->advice);
        }
        /* Each file that calls futex itself has locks of its own; a runtime is named once. */
        *said |= runtime->trait & ~(unsigned)TRAIT_RAW_FUTEX;
        return;
    }
}

void checkup_locks(unsigned own, const struct libraries *libraries)
{
    const unsigned hooked = TRAIT_PTHREAD_LOCKS | TRAIT_SYSCALL;
    unsigned said = 0;
    unsigned linked = 0;
    say_unseen("it", own, &said);
    for (size_t i = 0; i < libraries->count; i++) {
        struct executable library;
        if (is_glibc(libraries->paths[i]) || !executable_read(libraries->paths[i], &library))
            continue;
        char *who = format_text("its library %s", basename(libraries->paths[i]));
        say_unseen(who, library.traits, &said);
        free(who);
        linked |= library.traits;
    }
    if (libraries->problem) {
        checkup_say(OUTCOME_LIMITED, "locks", "its libraries were not checked: %s",
                    libraries->problem);
        checkup_advise("run doctor with the LD_LIBRARY_PATH that the program is started with");
    }
    if (own & TRAIT_PTHREAD_LOCKS)
        checkup_say(OUTCOME_OK, "locks", "it calls libc's lock functions");
    else if (linked & TRAIT_PTHREAD_LOCKS)
        checkup_say(OUTCOME_OK, "locks", "its libraries call libc's lock functions");
    if (own & TRAIT_SYSCALL)
        checkup_say(OUTCOME_NOTE, "locks",
                    "it calls syscall(), as the locks of Rust and Abseil do: such waits are "
                    "recorded, but no backend changes them");
    if ((own & TRAIT_THREADS) && !((own | linked) & hooked) && !said) {
        checkup_say(OUTCOME_LIMITED, "locks",
                    "it starts threads but calls no lock function, so any locks that it has are "
                    "its own, and pass no hook");
        checkup_advise("use a CPU profiler such as perf for locks that only spin");
    }
}
