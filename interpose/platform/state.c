#include "interpose/platform/state.h"

#include <pthread.h>

_Atomic uint32_t process_modes = MODE_OFF;
THREAD_LOCAL uint32_t thread_modes;
THREAD_LOCAL uintptr_t own_offset;

static PER_THREAD uint64_t random_state; /* 0 until it is seeded */

/* Children that went on from their parent's state would all back off and nap in step. */
static void forget_seed(void)
{
    OWN(random_state) = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    (void)pthread_atfork(NULL, NULL, forget_seed);
}

uint32_t thread_random(void)
{
    if (OWN(random_state) == 0)
        OWN(random_state) = system_now() ^ (uintptr_t)&OWN(random_state);
    OWN(random_state) =
        OWN(random_state) * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(OWN(random_state) >> 32);
}
