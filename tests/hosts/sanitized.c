/* Contends for long enough to earn counters. Tests build it with sanitizers; an argument adds a
 * bug. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    THREADS = 4,
    TURNS = 50
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int total;

#ifdef OWN_OPTIONS
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}
#endif

static void *take_turns(void *unused)
{
    for (int i = 0; i < TURNS; i++) {
        pthread_mutex_lock(&lock);
        total++;
        usleep(1000);
        pthread_mutex_unlock(&lock);
        usleep(100);
    }
    return unused;
}

int main(int count, char **arguments)
{
    pthread_t threads[THREADS];
    char *volatile block = calloc(1, 1);
    (void)arguments;
    free(block);
    if (count > 1)
        return *block; /* NOLINT(clang-analyzer-unix.Malloc) */
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, take_turns, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return total != THREADS * TURNS;
}
