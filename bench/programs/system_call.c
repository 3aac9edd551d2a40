/*
 * system_call MS: the time of syscall() for a call that has nothing to do with locks, and for a
 * futex wake with nobody to wake. The quickest batch is one that no other task interrupted.
 */
#include <linux/futex.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bench/limits.h"
#include "bench/programs/program.h"

enum {
    BATCH = 1000
};

static double quickest_ns(long number, unsigned ms)
{
    static uint32_t word;
    uint64_t quickest = UINT64_MAX;
    uint64_t deadline = now_ns() + ms * NS_PER_MS;
    for (uint64_t started = 0; started < deadline;) {
        started = now_ns();
        for (unsigned i = 0; i < BATCH; i++)
            syscall(number, &word, FUTEX_WAKE_PRIVATE, 1);
        uint64_t took = now_ns() - started;
        if (took < quickest)
            quickest = took;
    }
    return (double)quickest / BATCH;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: system_call MS");
    unsigned ms = number_in(argv[1], 1, PASS_MS_MAX);
    double other_ns = quickest_ns(SYS_gettid, ms);
    printf("{\"other_ns\": %.3f, \"wake_ns\": %.3f}\n", other_ns, quickest_ns(SYS_futex, ms));
    return 0;
}
