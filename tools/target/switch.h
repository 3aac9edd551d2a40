/* Changes how a running program waits. Each call fails with a sentence for the user in `error`. */
#ifndef SPINSHIM_TOOLS_TARGET_SWITCH_H
#define SPINSHIM_TOOLS_TARGET_SWITCH_H

#include "backends/catalogue.h"
#include "tools/target/target.h"

enum stacks_change {
    STACKS_KEEP,
    STACKS_START,
    STACKS_STOP
};

struct switch_request {
    const struct backend_spec *spec; /* NULL leaves the rules alone */
    uint32_t kinds;                  /* bit mask; 0 for KINDS_BY_DEFAULT */
    const char *pattern;             /* NULL for every site */
    bool alone;                      /* all that the rule does not cover becomes `native` */
    enum stacks_change stacks;
};

static inline uint32_t switch_kinds(const struct switch_request *request)
{
    return request->kinds ? request->kinds : KINDS_BY_DEFAULT;
}

/*
 * Keeps other experiments off the target until the descriptor is closed: a second would take the
 * first one's arm for the target's own, and put that back. -1 also wherever switching would fail.
 */
int switch_claim(const struct target *target, const char *name, char error[ERROR_MAX]);

/* Copies the present rules, for switch_restore(). Fails wherever switching would. */
bool switch_remember(const struct target *target, struct control *rules, char error[ERROR_MAX]);

bool switch_apply(const struct target *target, const struct switch_request *request,
                  char error[ERROR_MAX]);

/* How the sites seen so far fare under a request's pattern. */
struct site_matches {
    size_t matched;
    size_t left_out; /* of them, those that a rule has no room to name by address */
    size_t shared;   /* other sites, which match but lock through a wrapper that others share */
};

struct site_matches switch_preview(const struct target *target,
                                   const struct switch_request *request);

/* Puts remembered rules back. Whether stacks are on stays as it is now. */
bool switch_restore(const struct target *target, const struct control *rules,
                    char error[ERROR_MAX]);

#endif
