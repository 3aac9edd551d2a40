#include "backends/system.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

#include "backends/arch/arch.h"

struct system system_state = {.read_clock = clock_gettime, .cpus = 2};
struct system_gate system_gate;

bool system_gate_enter(void)
{
    system_gate.inside++;
    const bool shut = system_gate.shut;
    if (shut)
        system_gate.inside--;
    return !shut;
}

long system_call(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_futex)
        return arch_system_call(number, a, b, c, d, e, f);
    /* A mask that was changed has to be put back, whatever has happened since. */
    const bool entered = system_gate_enter();
    if (!entered && number != SYS_rt_sigprocmask)
        return -ENOSYS;
    const long result = arch_system_call(number, a, b, c, d, e, f);
    system_gate.inside -= entered;
    return result;
}

bool system_has_passed(const struct deadline *deadline)
{
    struct timespec now;
    (void)system_state.read_clock(deadline->clock, &now);
    return now.tv_sec > deadline->time->tv_sec ||
           (now.tv_sec == deadline->time->tv_sec && now.tv_nsec >= deadline->time->tv_nsec);
}

int futex_sleep(_Atomic uint32_t *word, uint32_t expected, bool shared, uint32_t bits,
                const struct deadline *deadline)
{
    long operation = FUTEX_WAIT_BITSET | (shared ? 0 : FUTEX_PRIVATE_FLAG) |
                     (deadline && deadline->clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
    return (int)-system_call(SYS_futex, (long)word, operation, expected,
                             deadline ? (long)deadline->time : 0, 0, bits);
}

bool futex_wake_one(_Atomic uint32_t *word, bool shared, uint32_t bits)
{
    long operation =
        (bits == FUTEX_ANYONE ? FUTEX_WAKE : FUTEX_WAKE_BITSET) | (shared ? 0 : FUTEX_PRIVATE_FLAG);
    return system_call(SYS_futex, (long)word, operation, 1, 0, 0, bits) > 0;
}

bool system_can_read(uintptr_t address)
{
    /*
     * The kernel reads the word to compare it. The value is one that no lock holds and the time
     * has passed, so this neither sleeps nor takes somebody's wake-up.
     */
    const uint32_t unlikely_value = 0x5a3c96e1;
    const struct timespec past = {0};
    return futex_sleep((_Atomic uint32_t *)(address & ~(uintptr_t)3), unlikely_value, false,
                       FUTEX_ANYONE, &(struct deadline){CLOCK_MONOTONIC, &past}) != EFAULT;
}

uint32_t system_cpu(void)
{
    /* A number for each thread spreads them nearly as well. */
    if (!ARCH_HAS_VDSO_GETCPU && !system_allows(SYS_getcpu))
        return (uint32_t)((uintptr_t)&errno * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    int saved = errno;
    int cpu = sched_getcpu();
    errno = saved;
    return (uint32_t)cpu;
}

void system_yield(void)
{
    if (system_allows(SYS_sched_yield))
        (void)system_call(SYS_sched_yield, 0, 0, 0, 0, 0, 0);
}
