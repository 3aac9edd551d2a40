/* A CPU that the patcher does not know. */
#include "interpose/platform/patch/plan.h"

const struct cpu this_cpu = {.plan = NULL};
