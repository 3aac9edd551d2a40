/* What an ELF file says about itself. The file is only read, never run or loaded. */
#ifndef SPINSHIM_TOOLS_DOCTOR_EXECUTABLE_H
#define SPINSHIM_TOOLS_DOCTOR_EXECUTABLE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "profile/entries.h"

enum trait {
    TRAIT_S_LOCK = 1 << 0, /* the first six are symbols that it exports */
    TRAIT_PERFORM_SPIN_DELAY = 1 << 1,
    TRAIT_FINISH_SPIN_DELAY = 1 << 2,
    TRAIT_WAIT_EVENT_INFO = 1 << 3,
    TRAIT_WAIT_EVENT_NAME = 1 << 4,
    TRAIT_POSTMASTER = 1 << 5,
    TRAIT_PTHREAD_LOCKS = 1 << 6, /* these four are functions that it imports */
    TRAIT_SYSCALL = 1 << 7,
    TRAIT_THREADS = 1 << 8,
    TRAIT_OPENMP = 1 << 9, /* or it has the runtime linked in */
    TRAIT_GO = 1 << 10,
    TRAIT_RAW_FUTEX = 1 << 11, /* its code has the system call itself */
    TRAIT_AUDITED = 1 << 12,   /* it may name a library for the loader to run as an auditor */
    TRAIT_PROGRAM = 1 << 13    /* not a shared library, an object file or a core dump */
};

struct executable {
    unsigned machine;
    unsigned bits;
    bool big_endian;
    unsigned traits;
    struct stat status;
    char glibc[16];             /* the newest version of glibc that it defines, if it is one */
    struct module_entry module; /* only the build id is filled in */
    char loader[PATH_MAX];      /* empty if it is linked statically */
};

/* False if the file is not ELF, or is cut short. */
bool executable_read(const char *path, struct executable *executable);

const char *executable_cpu(const struct executable *executable);

#endif
