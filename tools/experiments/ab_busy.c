#include "tools/experiments/ab_busy.h"

#include <math.h>
#include <time.h>

#include "tools/proc/files.h"

/* The kernel counts in ticks, so fewer than this would give a share that is mostly rounding. */
#define TICKS_LEAST 50

struct busy_meter busy_start(void)
{
    struct cpu_times times = machine_cpu_times();
    /* Reading profiles between the runs is no other program's work. */
    return (struct busy_meter){times.busy_ns - (double)clock() * 1e9 / CLOCKS_PER_SEC, times.all_ns,
                               0};
}

double busy_share(const struct busy_meter *meter)
{
    struct busy_meter now = busy_start();
    double all_ns = now.all_ns - meter->all_ns;
    if (!(all_ns >= TICKS_LEAST * (double)clock_tick_ns()) || isnan(meter->own_ns))
        return NAN;
    return fmin(fmax((now.busy_ns - meter->busy_ns - meter->own_ns) / all_ns, 0), 1);
}
