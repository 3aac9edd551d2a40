#include "interpose/hosts/pthread/store_unlock.h"

#include <errno.h>

enum {
    /* A timer beyond the scheduler's next tick costs the kernel next to nothing to set. */
    FIRST_LOOK_NS = 4000000,
    /* The most that a lost mark can delay anybody. A long sleeper wakes 8 times a second. */
    LAST_LOOK_NS = 128000000
};

_Atomic uint32_t unlock_way;

static bool is_within(const struct deadline *deadline, long duration_ns)
{
    struct timespec time = *deadline->time;
    time.tv_sec -= time.tv_nsec < duration_ns;
    time.tv_nsec = (time.tv_nsec + (long)SECOND - duration_ns) % (long)SECOND;
    return system_has_passed(&(struct deadline){deadline->clock, &time});
}

int sleep_while_marked(_Atomic uint32_t *word, uint32_t mark, bool shared, uint32_t bits,
                       const struct deadline *deadline)
{
    if (!marks_can_be_lost(shared))
        return futex_sleep(word, mark, shared, bits, deadline);
    for (long ns = FIRST_LOOK_NS; !deadline || !is_within(deadline, ns);) {
        const int error = futex_sleep_for(word, mark, false, bits, (uint64_t)ns);
        if (error != ETIMEDOUT)
            return error;
        ns = ns < LAST_LOOK_NS ? 2 * ns : ns;
    }
    const int error = futex_sleep(word, mark, false, bits, deadline);
    return error == ETIMEDOUT && RELAXED_LOAD(word) != mark ? EAGAIN : error;
}
