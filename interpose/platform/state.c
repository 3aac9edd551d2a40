#include "interpose/platform/state.h"

_Atomic uint32_t process_modes = MODE_OFF;
THREAD_LOCAL uint32_t thread_modes;

uint32_t thread_random(void)
{
    static THREAD_LOCAL uint64_t state;
    if (state == 0)
        state = system_now() ^ (uintptr_t)&state;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(state >> 32);
}
