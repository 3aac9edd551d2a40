/* Whether the loader will preload the library into a program, and what it will find there. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/doctor/checkup.h"
#include "tools/doctor/libraries.h"
#include "tools/symbols/binary.h"

#define OLDEST_GLIBC "2.28"

/* The loader ignores LD_PRELOAD in a program that gains privileges as it starts. */
static void check_privileges(const char *path, const struct stat *status)
{
    struct statvfs mount;
    if (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID))
        return;
    const char *what = NULL;
    const char *exempt = NULL;
    bool gains = false;
    if (getxattr(path, "security.capability", NULL, 0) > 0) {
        what = "has file capabilities";
        exempt = "root";
        gains = getuid() != 0;
    }
    if (!gains && (status->st_mode & S_ISGID) && (status->st_mode & S_IXGRP)) {
        what = "is set-gid";
        exempt = "a user whose primary group is the file's";
        gains = status->st_gid != getgid();
    }
    if (!gains && (status->st_mode & S_ISUID)) {
        what = "is set-uid";
        exempt = "the file's owner";
        gains = status->st_uid != getuid();
    }
    if (gains) {
        checkup_say(OUTCOME_BLOCKED, "privileges", "it %s, so the loader ignores LD_PRELOAD", what);
        checkup_advise("start it as %s, or run a plain copy, which has no privileges", exempt);
    } else if (what) {
        checkup_say(OUTCOME_NOTE, "privileges",
                    "it %s: LD_PRELOAD works only when %s starts it, as is the case for you", what,
                    exempt);
    }
}

static bool same_file(const char *first, const char *second)
{
    struct stat one;
    struct stat other;
    return stat(first, &one) == 0 && stat(second, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

/* The command is built with the library, so `own` stands for the library's CPU. */
static bool check_linking(const struct executable *program, const struct executable *own)
{
    if (!(program->traits & TRAIT_PROGRAM)) {
        checkup_say(OUTCOME_BLOCKED, "program", "it is a library or an object file");
        checkup_advise("name the program that uses it");
    } else if (program->machine != own->machine || program->bits != own->bits ||
               program->big_endian != own->big_endian) {
        checkup_say(OUTCOME_BLOCKED, "CPU", "it is for %s (%u-bit); spinshim is for %s",
                    executable_cpu(program), program->bits, executable_cpu(own));
        checkup_advise("use a program and a spinshim that were built for the same 64-bit CPU");
    } else if (!program->loader[0]) {
        checkup_say(OUTCOME_BLOCKED, "linking",
                    "it is linked statically, so nothing can be preloaded into it");
        checkup_advise("use a dynamically linked build (link without -static)");
    } else if (strstr(program->loader, "ld-musl")) {
        checkup_say(OUTCOME_BLOCKED, "linking", "it uses musl (%s); spinshim needs glibc",
                    program->loader);
        checkup_advise("use a build for glibc, such as a Debian image in place of an Alpine one");
    } else if (access(program->loader, X_OK) != 0) {
        checkup_say(OUTCOME_BLOCKED, "linking", "its loader, %s, is not on this machine",
                    program->loader);
        checkup_advise("run doctor in the container or root folder where the program runs");
    } else {
        return true;
    }
    return false;
}

/* A glibc is installed as one folder, so a loader that is not ours has its libc beside it. */
static char *libc_beside(const char *loader)
{
    char *real = realpath(loader, NULL);
    char *libc = real ? format_text("%.*slibc.so.6", (int)(basename(real) - real), real) : NULL;
    free(real);
    return libc;
}

/* For this machine's glibc, the library has been tried already. Another's code is not run. */
static void check_glibc(const struct executable *program, const struct executable *own,
                        const struct libraries *libraries)
{
    char *our_libc = libc_beside(own->loader);
    const char *listed = libraries_find(libraries, "libc.so.6");
    bool our_loader = same_file(program->loader, own->loader);
    char *libc = our_loader && listed ? copy_text(listed) : libc_beside(program->loader);
    struct executable theirs;
    if (our_loader && (!listed || (our_libc && same_file(listed, our_libc)))) {
        checkup_say(OUTCOME_OK, "linking", "dynamic, with this machine's glibc");
    } else if (!libc || !executable_read(libc, &theirs) || !theirs.glibc[0]) {
        checkup_say(OUTCOME_UNKNOWN, "linking",
                    "it has a loader of its own, %s, whose libc may not be able to load spinshim",
                    program->loader);
        checkup_advise("try it: spinshim run -- PROGRAM --version");
    } else if (strverscmp(theirs.glibc, OLDEST_GLIBC) < 0) {
        checkup_say(OUTCOME_BLOCKED, "linking",
                    "it has its own glibc %s, and the library needs " OLDEST_GLIBC, theirs.glibc);
        checkup_advise("use a build of the program for a later glibc");
    } else {
        checkup_say(OUTCOME_OK, "linking", "dynamic, with its own glibc %s", theirs.glibc);
    }
    free(libc);
    free(our_libc);
}

static void check_postgres(unsigned traits)
{
    const unsigned spinlocks = TRAIT_S_LOCK | TRAIT_PERFORM_SPIN_DELAY | TRAIT_FINISH_SPIN_DELAY;
    const unsigned names = TRAIT_WAIT_EVENT_INFO | TRAIT_WAIT_EVENT_NAME;
    if ((traits & spinlocks) != spinlocks) {
        checkup_say(OUTCOME_LIMITED, "s_lock",
                    "it looks like PostgreSQL but exports no %s symbol, so its spinlocks and "
                    "LWLocks will not be seen as such",
                    !(traits & TRAIT_S_LOCK)               ? "s_lock"
                    : !(traits & TRAIT_PERFORM_SPIN_DELAY) ? "perform_spin_delay"
                                                           : "finish_spin_delay");
        checkup_advise("use a build that exports its symbols, as stock ones do (-Wl,-E)");
        return;
    }
    checkup_say(OUTCOME_OK, "s_lock", "PostgreSQL: its spinlock functions are exported");
    if ((traits & names) == names) {
        checkup_say(OUTCOME_OK, "LWLocks", "waits will carry their locks' names");
    } else {
        checkup_say(OUTCOME_LIMITED, "LWLocks", "it does not export their names");
        checkup_advise("use PostgreSQL 14 or later");
    }
}

static void check_s_lock(const char *path, unsigned traits)
{
    if ((traits & TRAIT_POSTMASTER) || strcmp(basename(path), "postgres") == 0 ||
        ((traits & TRAIT_S_LOCK) && (traits & TRAIT_PERFORM_SPIN_DELAY)))
        check_postgres(traits);
    else
        checkup_say(OUTCOME_NOTE, "s_lock", "%s",
                    traits & TRAIT_S_LOCK ? "its s_lock is not PostgreSQL's, and will be left alone"
                                          : "no s_lock symbol: it is not a PostgreSQL server");
}

/* The names are read as a report would read them. */
static void check_symbols(const char *path, struct module_entry *module)
{
    char *real = realpath(path, NULL);
    (void)snprintf(module->path, sizeof module->path, "%s", real ? real : path);
    free(real);
    struct binary *binary =
        binary_open(module, &(struct module_origin){.started_unix_ns = UINT64_MAX},
                    (struct owner){geteuid(), getegid()});
    struct coverage coverage = binary_coverage(binary);
    binary_close(binary);
    if (coverage.own_lines) {
        checkup_say(OUTCOME_OK, "symbols", "functions, files and lines");
        return;
    }
    if (coverage.line_percent > 0)
        checkup_say(OUTCOME_NOTE, "symbols",
                    "functions, but line numbers for only a part of the code (%u%%), such as the "
                    "libraries that were linked into it",
                    coverage.line_percent);
    else
        checkup_say(OUTCOME_NOTE, "symbols", "%s",
                    coverage.symbol_table
                        ? "functions, but no line numbers"
                        : "stripped: exported functions have names, and the others are offsets");
    checkup_advise("install its debug symbols (the -dbgsym package), set DEBUGINFOD_URLS, or build "
                   "it with -g");
}

void checkup_binary(const char *path)
{
    struct executable program;
    if (!executable_read(path, &program)) {
        checkup_say(OUTCOME_BLOCKED, "program",
                    "%s is neither a whole ELF file nor a script that starts with #!", path);
        checkup_advise("name the executable that the process really runs: see /proc/PID/exe");
        return;
    }
    checkup_say(OUTCOME_OK, "program", "%s", path);
    struct executable own;
    if (!executable_read("/proc/self/exe", &own)) {
        checkup_say(OUTCOME_UNKNOWN, "linking", "doctor cannot read /proc/self/exe");
        checkup_advise("mount /proc");
        return;
    }
    if (!check_linking(&program, &own))
        return;
    struct libraries libraries = libraries_list(own.loader, path, &program);
    check_glibc(&program, &own, &libraries);
    if (access(path, X_OK) != 0) {
        checkup_say(OUTCOME_BLOCKED, "program", "you may not execute it");
        checkup_advise("chmod +x, or move it off a file system that is mounted noexec");
    }
    check_privileges(path, &program.status);
    check_s_lock(path, program.traits);
    checkup_locks(program.traits, &libraries);
    check_symbols(path, &program.module);
    libraries_free(&libraries);
}
