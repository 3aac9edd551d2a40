/*
 * libc_locks LOAD THREADS MS: threads compete for one of the locks inside glibc, or for the mutex
 * of a queue with a condition variable. Prints the calls that they made in a second.
 */
#include <malloc.h>
#include <string.h>

#include "bench/programs/crowd.h"

enum {
    /* Too large for a thread's own cache, so that every call takes the arena's lock. */
    BLOCK_BYTES = 2000,
    SOME_DAY = 1700000000,
    QUEUE_SLOTS = 64
};

static struct {
    _Alignas(CACHE_LINE) pthread_mutex_t mutex;
    pthread_cond_t changed;
    unsigned length;
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};

static FILE *log_file;

static void allocate(struct member *member)
{
    void *volatile kept = malloc(BLOCK_BYTES + member->number);
    free(kept);
}

static void convert_time(struct member *member)
{
    time_t moment = SOME_DAY + (time_t)member->number;
    struct tm fields;
    localtime_r(&moment, &fields);
}

static void draw_number(struct member *member)
{
    (void)member;
    (void)random();
}

static void log_line(struct member *member)
{
    fprintf(log_file, "worker %u is done\n", member->number);
}

/* Workers with even numbers fill the queue, and the others empty it. */
static void use_queue(struct member *member)
{
    bool fills = member->number % 2 == 0;
    pthread_mutex_lock(&queue.mutex);
    while (queue.length == (fills ? QUEUE_SLOTS : 0) && !is_stopping())
        pthread_cond_wait(&queue.changed, &queue.mutex);
    queue.length = fills ? queue.length + 1 : queue.length - 1;
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.mutex);
}

static member_fn *call_named(const char *name)
{
    static const struct {
        const char *name;
        member_fn *call;
    } loads[] = {
        {"malloc", allocate},  {"localtime", convert_time}, {"random", draw_number},
        {"fprintf", log_line}, {"queue", use_queue},
    };
    for (size_t i = 0; i < sizeof loads / sizeof *loads; i++) {
        if (strcmp(name, loads[i].name) == 0)
            return loads[i].call;
    }
    errx(2, "\"%s\" is not malloc, localtime, random, fprintf or queue", name);
}

static void rouse_queue(void)
{
    pthread_mutex_lock(&queue.mutex);
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.mutex);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: libc_locks LOAD THREADS MS");
    member_fn *call = call_named(argv[1]);
    mallopt(M_ARENA_MAX, 1);
    log_file = fopen("/dev/null", "we");
    if (!log_file)
        err(1, "cannot open /dev/null");
    run_crowd(NULL, call, rouse_queue, argv[2], argv[3]);
    return 0;
}
