/* The names in one program or library. */
#ifndef SPINSHIM_TOOLS_SYMBOLS_BINARY_H
#define SPINSHIM_TOOLS_SYMBOLS_BINARY_H

#include "profile/entries.h"
#include "tools/symbols/debug_info.h"
#include "tools/symbols/rights.h"

/* What is known of the program that a module was loaded into. */
struct module_origin {
    uint64_t started_unix_ns;
    const struct stat *segment; /* to find a process of it by; NULL unless it is running */
};

struct binary;

/* Never NULL: a binary that cannot be found, or is another build, has a problem and no names. */
struct binary *binary_open(const struct module_entry *module, const struct module_origin *origin,
                           struct owner owner);
void binary_close(struct binary *binary);

/* Why it lends no names, or NULL. */
const char *binary_problem(const struct binary *binary);

/* Roughly the memory that it takes. */
uint64_t binary_weight(const struct binary *binary);

/* How much of its code can be named. */
struct coverage {
    bool symbol_table;     /* more than the exported symbols */
    unsigned line_percent; /* of the bytes in the functions that it has symbols for */
    bool own_lines; /* they cover the program itself, and not just some libraries linked into it */
};

struct coverage binary_coverage(const struct binary *binary);

struct resolution {
    uint64_t address;
    uint64_t callee;              /* kept for binary_callee() */
    size_t count;                 /* at least 1 */
    struct source_place places[]; /* innermost first */
};

/* The call before a return address. The answer lives as long as the binary. */
const struct resolution *binary_resolve(struct binary *binary, uint64_t return_address);

/* The function that the call before a return address goes to, if it is a direct one; else 0. */
uint64_t binary_callee(struct binary *binary, uint64_t return_address);

/* The readable name, to free, of the variable that covers an address; NULL if none does. */
char *binary_variable(const struct binary *binary, uint64_t address, uint64_t *offset);

#endif
