/*
 * A target for `ab`. For each byte on the FIFO argv[1] it forks a child that burns CPU_MS and waits
 * once for a mutex, reaps it, and answers on the FIFO argv[2]. Without arguments it waits once.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    CPU_MS = 60,
    WAIT_MS = 30
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *wait_in_vain(void *unused)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_nsec += WAIT_MS * 1000000L;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &deadline);
    return unused;
}

static void wait_once(void)
{
    pthread_t thread;
    pthread_mutex_lock(&mutex);
    pthread_create(&thread, NULL, wait_in_vain, NULL);
    pthread_join(thread, NULL);
    pthread_mutex_unlock(&mutex);
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        wait_once();
        return 0;
    }
    int requests = open(argv[1], O_RDWR);
    int answers = open(argv[2], O_RDWR);
    puts("ready");
    fflush(stdout);
    for (char byte; read(requests, &byte, 1) == 1;) {
        if (fork() == 0) {
            while (clock() < CPU_MS * (CLOCKS_PER_SEC / 1000))
                ;
            wait_once();
            _exit(0);
        }
        if (wait(NULL) < 0 || write(answers, "\n", 1) != 1)
            break;
    }
    return 1;
}
