/* The options --kind and --site, which say what a rule applies to. */
#ifndef SPINSHIM_TOOLS_TARGET_SCOPE_H
#define SPINSHIM_TOOLS_TARGET_SCOPE_H

#include "tools/cli/arguments.h"
#include "tools/target/switch.h"

#define KIND_CHOICES "mutex, spin, rwlock, s_lock, spin_delay, lwlock, futex, libc"
#define KIND_HELP "only these of: " KIND_CHOICES
#define SITE_HELP "only where the function, file[:line], module or tranche matches"

/* A request with its kinds and its pattern, and nothing else. Wrong usage ends the process. */
struct switch_request scope_parse(const struct arguments *arguments);

#endif
