/* What belongs to the host: its descriptors, signals and threads; and a segment that it abuses. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/support/scenario.h"

/* Prints what a program can see of itself, to be compared with a run without the library. */
static void footprint(void)
{
    struct rlimit limit;
    char line[256];
    const int errno_at_start = errno;
    long_wait();
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    printf("errno %d, descriptors %u of %ju\n", errno_at_start, count_descriptors(),
           (uintmax_t)limit.rlim_cur);
    FILE *status = fopen("/proc/self/status", "r");
    REQUIRE(status);
    while (fgets(line, sizeof line, status)) {
        if (strncmp(line, "Threads", 7) == 0 || (strncmp(line, "Sig", 3) == 0 && line[3] != 'Q'))
            fputs(line, stdout);
    }
    fclose(status);
}

static void reused_descriptors(void)
{
    static const char text[] = "the host's own data";
    int files[16];
    char found[2 * sizeof text];
    brief_wait();
    REQUIRE(close_range(3, ~0U, 0) == 0);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        files[i] = memfd_create("data", 0);
        REQUIRE(pwrite(files[i], text, sizeof text, 0) == sizeof text);
    }
    contest_finish(contest_start("normal"));
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        REQUIRE(lseek(files[i], 0, SEEK_CUR) == 0);
        REQUIRE(read(files[i], found, sizeof found) == sizeof text && strcmp(found, text) == 0);
    }
}

static pthread_barrier_t barrier;

static void *wait_twice(void *unused)
{
    for (unsigned round = 0; round < 2; round++) {
        brief_wait();
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

/* 64 threads wait; the host then takes every descriptor that it may have; they wait again. */
static void few_descriptors(void)
{
    struct worker threads[64];
    const unsigned limit = 16;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit}) == 0);
    pthread_barrier_init(&barrier, NULL, COUNT_OF(threads) + 1);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = worker_start(false, wait_twice, NULL);
    pthread_barrier_wait(&barrier);
    for (unsigned file = 3; file < limit; file++)
        REQUIRE(open("/dev/null", O_RDONLY) == (int)file);
    for (unsigned i = 0; i < 3; i++)
        pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        worker_join(threads[i]);
}

static void secure_execution(void)
{
    contest_finish(contest_start("normal"));
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    bool loaded = false;
    REQUIRE(maps);
    while (fgets(line, sizeof line, maps))
        loaded |= strstr(line, "libspinshim") != NULL;
    fclose(maps);
    printf("secure %lu, loaded %d\n", getauxval(AT_SECURE), loaded);
}

/* Waits at new sites once the folder has no room for their records. */
static void folder_fills_up(void)
{
    static const char block[4096];
    int file = open(scenario_arguments[0], O_WRONLY | O_CREAT | O_EXCL, 0600);
    brief_wait();
    for (size_t size = sizeof block; size > 0; size /= 2) {
        while (write(file, block, size) > 0)
            continue;
        REQUIRE(errno == ENOSPC);
    }
    contest_finish(contest_start("normal"));
    contest_finish(contest_start("spin"));
    REQUIRE(unlink(scenario_arguments[0]) == 0);
}

static uint32_t *find_segment(size_t *size)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    char *end;
    REQUIRE(maps);
    do
        REQUIRE(fgets(line, sizeof line, maps));
    while (!strstr(line, "/spinshim."));
    fclose(maps);
    uintptr_t start = strtoul(line, &end, 16);
    *size = strtoul(end + 1, NULL, 16) - start;
    return (uint32_t *)start;
}

/* Noise; all bits set; zeroes; and small numbers, which pass for indexes, counts and states. */
static void scribble(volatile uint32_t *words, size_t count, unsigned style)
{
    static const uint32_t masks[] = {UINT32_MAX, 0, 0, 3, 0x00ff00ff, 0xffff};
    static uint64_t state = 1;
    for (size_t i = 0; i < count; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        words[i] = style % 6 == 1 ? UINT32_MAX : (uint32_t)(state >> 32) & masks[style % 6];
    }
}

/* Afterwards it puts the segment back, and makes one wait to show that recording goes on. */
static void scribbling(void)
{
    size_t size;
    uint32_t *segment = find_segment(&size);
    void *saved = memcpy(shared_memory(size), segment, size);
    for (char **variety = scenario_arguments; *variety; variety++) {
        struct contest *contest = contest_start(*variety);
        for (unsigned style = 0; style < 6; style++) {
            scribble(segment, size / sizeof *segment, style);
            const unsigned collisions = contest->collisions;
            AWAIT(contest->collisions > collisions + 4);
        }
        contest_finish(contest);
    }
    memcpy(segment, saved, size);
    brief_wait();
}

const struct scenario scenarios[] = {SCENARIO(footprint),
                                     SCENARIO(reused_descriptors),
                                     SCENARIO(few_descriptors),
                                     SCENARIO(secure_execution),
                                     SCENARIO(folder_fills_up),
                                     SCENARIO(scribbling),
                                     {0}};
