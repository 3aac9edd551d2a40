/* Holds that lie inside one another, or never end where they began. */
#include "tests/support/scenario.h"

enum {
    STRIPES = 16,
    /* More than are all timed at first. */
    QUICK_HOLDS = 2000,
    ABANDONMENTS = 200
};

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t stripes[STRIPES];

static NOINLINE void outermost_of_many(void)
{
    brief_wait();
    pthread_mutex_lock(&outer);
    for (unsigned i = 0; i < STRIPES; i++)
        pthread_mutex_lock(&stripes[i]);
    sleep_ns(20 * MILLISECOND);
    for (unsigned i = 0; i < STRIPES; i++)
        pthread_mutex_unlock(&stripes[i]);
    pthread_mutex_unlock(&outer);
}

static NOINLINE void quick_holder(void)
{
    pthread_mutex_lock(&outer);
    pthread_mutex_unlock(&outer);
}

static NOINLINE void abandoning_holder(void)
{
    pthread_mutex_lock(&outer);
    pthread_mutex_init(&outer, NULL); /* as fork handlers do */
}

static void abandoned_holds(void)
{
    brief_wait();
    for (unsigned i = 0; i < QUICK_HOLDS; i++)
        quick_holder();
    for (unsigned i = 0; i < ABANDONMENTS; i++) {
        abandoning_holder();
        quick_holder();
    }
}

static bool has_counters(void)
{
    char line[512];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    REQUIRE(maps);
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, "[perf_event]") != NULL;
    fclose(maps);
    return found;
}

/* The waiter has no threads, or it would get no counters unasked. */
static void counters_wait_for_the_release(void)
{
    pthread_mutex_t *awaited = &any_lock_create(lock_variety_named("normal"), true)->mutex;
    _Atomic bool *held = shared_memory(sizeof *held);
    if (fork() == 0) {
        pthread_mutex_lock(awaited);
        *held = true;
        AWAIT(*(volatile int *)&awaited->__data.__lock > 1);
        sleep_ns(EARNING_MS * MILLISECOND);
        _exit(pthread_mutex_unlock(awaited));
    }
    AWAIT(*held);
    pthread_mutex_lock(awaited);
    pthread_mutex_lock(&stripes[0]);
    pthread_mutex_unlock(&stripes[0]);
    REQUIRE(!has_counters());
    pthread_mutex_unlock(awaited);
    if (!has_counters())
        scenario_skip("perf counters cannot be opened here");
}

const struct scenario scenarios[] = {SCENARIO(outermost_of_many),
                                     SCENARIO(abandoned_holds),
                                     SCENARIO(counters_wait_for_the_release),
                                     {0}};
