/*
 * starved MS: one thread retakes a pthread spinlock without a break, and another wants it once a
 * millisecond. Prints how often the second got it, and its longest wait.
 */
#include <stdio.h>
#include <unistd.h>

#include "bench/limits.h"
#include "bench/programs/program.h"

enum {
    HOLD_NS = 10000,
    REST_US = 1000
};

static pthread_spinlock_t lock;
static uint64_t deadline;

static void *hog(void *argument)
{
    for (uint64_t now = now_ns(); now < deadline;) {
        pthread_spin_lock(&lock);
        uint64_t taken = now_ns();
        do
            now = now_ns();
        while (now - taken < HOLD_NS);
        pthread_spin_unlock(&lock);
    }
    return argument;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: starved MS");
    pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
    unsigned ms = number_in(argv[1], 1, PASS_MS_MAX);
    deadline = now_ns() + ms * NS_PER_MS;
    pthread_t other = start_thread(hog, NULL);
    unsigned turns = 0;
    uint64_t longest_ns = 0;
    do {
        usleep(REST_US);
        uint64_t asked = now_ns();
        pthread_spin_lock(&lock);
        uint64_t waited = now_ns() - asked;
        pthread_spin_unlock(&lock);
        if (waited > longest_ns)
            longest_ns = waited;
        turns++;
    } while (now_ns() < deadline);
    pthread_join(other, NULL);
    printf("{\"per_second\": %.1f, \"longest_ms\": %.6f}\n", turns * 1e3 / ms,
           (double)longest_ns / 1e6);
    return 0;
}
