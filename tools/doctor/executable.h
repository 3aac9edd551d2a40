/* What an ELF file says about itself. The file is only read, never run or loaded. */
#ifndef SPINSHIM_TOOLS_DOCTOR_EXECUTABLE_H
#define SPINSHIM_TOOLS_DOCTOR_EXECUTABLE_H

#include <limits.h>
#include <stdbool.h>

enum trait {
    TRAIT_S_LOCK = 1 << 0, /* the first six are symbols that it exports */
    TRAIT_PERFORM_SPIN_DELAY = 1 << 1,
    TRAIT_FINISH_SPIN_DELAY = 1 << 2,
    TRAIT_WAIT_EVENT_INFO = 1 << 3,
    TRAIT_WAIT_EVENT_NAME = 1 << 4,
    TRAIT_POSTMASTER = 1 << 5,
    TRAIT_PTHREAD_LOCKS = 1 << 6, /* imports one */
    TRAIT_SYMBOL_TABLE = 1 << 7,
    TRAIT_LINE_NUMBERS = 1 << 8, /* its own, or those of an installed debug file */
    TRAIT_GO = 1 << 9,
    TRAIT_PROGRAM = 1 << 10 /* not a shared library, an object file or a core dump */
};

struct executable {
    unsigned machine;
    unsigned bits;
    bool big_endian;
    unsigned traits;
    char loader[PATH_MAX]; /* empty if it is linked statically */
};

/* False if the file is not ELF, or is cut short. */
bool executable_read(int file, struct executable *executable);

const char *executable_cpu(const struct executable *executable);

#endif
