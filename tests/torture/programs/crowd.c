/* crowd MODE: 2,000 threads that all wait in one way. The last one started is the cause. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    THREADS = 2000
};

static pthread_barrier_t gate;
static pthread_barrier_t meeting;
static pthread_once_t configured = PTHREAD_ONCE_INIT;
static pthread_t threads[THREADS];
static const char *mode;

static void configure(void)
{
    pthread_barrier_wait(&gate);
    pause();
}

static void *wait_in_crowd(void *seat)
{
    pthread_t *own = seat;
    int ends[2];
    if (own == threads + THREADS - 1)
        pthread_once(&configured, configure);
    pthread_barrier_wait(&gate);
    if (strcmp(mode, "once") == 0)
        pthread_once(&configured, configure);
    if (strcmp(mode, "barrier") == 0)
        pthread_barrier_wait(&meeting);
    if (strcmp(mode, "socket") == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0)
        (void)recv(ends[0], ends, 1, 0);
    pthread_join(own[1], NULL);
    return NULL;
}

int main(int argc, char **argv)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    mode = argv[argc - 1];
    pthread_barrier_init(&gate, NULL, THREADS + 1);
    pthread_barrier_init(&meeting, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, wait_in_crowd, &threads[i]);
    pthread_barrier_wait(&gate);
    puts("ready");
    (void)fflush(stdout);
    pause();
}
