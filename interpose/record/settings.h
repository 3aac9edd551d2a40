/* The SPINSHIM_ variables. Parsing allocates nothing and touches nothing but `settings`. */
#ifndef SPINSHIM_INTERPOSE_RECORD_SETTINGS_H
#define SPINSHIM_INTERPOSE_RECORD_SETTINGS_H

#include <limits.h>

#include "interpose/platform/sandbox.h"
#include "interpose/record/counters/events.h"
#include "profile/layout.h"

enum profile_mode {
    PROFILE_CONTENTION,
    PROFILE_OFF,
    PROFILE_FULL
};

struct settings {
    struct control control; /* SPINSHIM_BACKEND, SPINSHIM_RULES and SPINSHIM_STACKS */
    enum profile_mode profile;
    enum probing probing;
    bool libunwind;
    bool libc; /* glibc's own locks are hooked */
    bool switchable;
    bool unlocks_by_store;
    uint32_t mebibytes;
    struct event_choice perf;
    char name[NAME_MAX_BYTES]; /* these three are empty when not given */
    char group[NAME_MAX_BYTES];
    char folder[PATH_MAX];
};

/*
 * `lookup` gives a variable's value or NULL. A wrong value leaves the default in place and gets one
 * call of `complain`, with the variable's name and the cause.
 */
void settings_parse(struct settings *settings, const char *(*lookup)(const char *name),
                    void (*complain)(const char *name, const char *cause));

#endif
