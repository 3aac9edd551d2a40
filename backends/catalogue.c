#include "backends/catalogue.h"

#define BACKEND_INFO(name, spins, summary) {#name, spins, summary},
const struct backend_info backend_catalogue[BACKEND_COUNT] = {BACKEND_TABLE(BACKEND_INFO)};

const struct option_info option_catalogue[OPTION_COUNT] = {
    [OPTION_ACQUIRE] =
        {"acquire", {NULL, "swap", "cas"}, "the atomic operation of an attempt", 8, 4},
    [OPTION_DELAY] =
        {"delay", {NULL, "pause", "none", "yield", "isb"}, "what one spin does", 12, 4},
    [OPTION_HINT] = {"hint", {NULL, "on", "off"}, "the lock hint bit of lwarx", 16, 4},
    [OPTION_BARRIER] = {"barrier",
                        {NULL, "lwsync", "isync", "sync"},
                        "the barrier after a successful attempt",
                        20,
                        2},
    [OPTION_UNLOCK] = {"unlock",
                       {NULL, "swap", "store"},
                       "how a private mutex is released; fixed at start-up",
                       22,
                       2},
};
