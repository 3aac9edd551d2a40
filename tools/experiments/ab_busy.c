#include "tools/experiments/ab_busy.h"

#include <ctype.h>
#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* The kernel counts in ticks, so fewer than this would give a share that is mostly rounding. */
#define TICKS_LEAST 50

/* The columns of a CPU's line in /proc/stat. */
enum {
    TIME_USER,
    TIME_NICE,
    TIME_SYSTEM,
    TIME_IDLE,
    TIME_IOWAIT,
    TIME_IRQ,
    TIME_SOFTIRQ,
    TIME_STEAL,
    TIME_COUNT
};

static double tick_ns(void)
{
    return 1e9 / (double)sysconf(_SC_CLK_TCK);
}

/* Interrupts are not counted as busy, since the load itself causes them. Stolen time is. */
static void add_cpu(struct busy_meter *reading, char *columns)
{
    for (unsigned i = 0; i < TIME_COUNT; i++) {
        double ns = strtod(columns, &columns) * tick_ns();
        reading->all_ns += ns;
        if (i == TIME_USER || i == TIME_NICE || i == TIME_SYSTEM || i == TIME_STEAL)
            reading->busy_ns += ns;
    }
}

struct busy_meter busy_start(void)
{
    cpu_set_t usable;
    bool all_usable = sched_getaffinity(0, sizeof usable, &usable) != 0;
    FILE *file = fopen("/proc/stat", "re");
    if (!file)
        return (struct busy_meter){NAN, NAN, NAN};
    struct busy_meter reading = {0};
    char line[512];
    while (fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0) {
        char *columns = NULL;
        size_t cpu = strtoul(line + 3, &columns, 10);
        if (isdigit((unsigned char)line[3]) && (all_usable || CPU_ISSET(cpu, &usable)))
            add_cpu(&reading, columns);
    }
    (void)fclose(file);
    /* Reading profiles between the runs is no other program's work. */
    reading.busy_ns -= (double)clock() * 1e9 / CLOCKS_PER_SEC;
    return reading;
}

double busy_share(const struct busy_meter *meter)
{
    struct busy_meter now = busy_start();
    double all_ns = now.all_ns - meter->all_ns;
    if (!(all_ns >= TICKS_LEAST * tick_ns()) || isnan(meter->own_ns))
        return NAN;
    return fmin(fmax((now.busy_ns - meter->busy_ns - meter->own_ns) / all_ns, 0), 1);
}
