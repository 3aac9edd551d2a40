/* A function to redirect, and what became of it. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_PATCH_REQUEST_H
#define SPINSHIM_INTERPOSE_PLATFORM_PATCH_REQUEST_H

#include "interpose/platform/symbols.h"

struct patch {
    const char *name;
    void (*hook)(void); /* takes the function's first four arguments, then its return address */
    bool takes_all;     /* it takes up to eight arguments instead, and no return address */
    struct symbol target;
    void (*original)(void); /* set before the hook can be reached */
    const char *obstacle;   /* why the function was left alone, or NULL */
};

#endif
