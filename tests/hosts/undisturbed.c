/*
 * Threads in the system calls that a stop breaks, each with a lock that another thread waits for.
 * When its input ends, it prints how many calls failed or were cut short.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum call {
    EPOLL,
    SIGNAL,
    SOCKET,
    WRITE,
    EVENT_LOOP,
    FLOWING_WRITE,
    CALLS
};

static pthread_mutex_t locks[CALLS];
static atomic_int disturbed;
static char block[1 << 20];

static void *take(void *lock)
{
    pthread_mutex_lock(lock);
    return NULL;
}

static void *drain(void *end)
{
    for (char part[4096]; read((int)(intptr_t)end, part, sizeof part) > 0;)
        continue;
    return NULL;
}

static void *keep_calling(void *which)
{
    enum call call = (enum call)(intptr_t)which;
    struct epoll_event event;
    pthread_t other;
    sigset_t none;
    int events = epoll_create1(0);
    int sockets[2];
    int ends[2];
    if (pipe(ends) != 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0)
        _exit(2);
    sigemptyset(&none);
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){600, 0},
               sizeof(struct timeval));
    pthread_mutex_lock(&locks[call]);
    pthread_create(&other, NULL, take, &locks[call]);
    if (call == FLOWING_WRITE)
        pthread_create(&other, NULL, drain, (void *)(intptr_t)ends[0]);
    for (;;) {
        for (volatile int work = 0; call == EVENT_LOOP && work < 100000; work++)
            continue;
        if (call == EPOLL || call == EVENT_LOOP)
            disturbed += epoll_wait(events, &event, 1, call == EPOLL ? -1 : 1) < 0;
        else if (call == SIGNAL)
            disturbed += sigwaitinfo(&none, NULL) < 0;
        else if (call == SOCKET)
            disturbed += recv(sockets[0], &event, 1, 0) < 0;
        else
            disturbed += write(ends[1], block, sizeof block) != sizeof block;
    }
}

int main(void)
{
    pthread_t thread;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (intptr_t call = 0; call < CALLS; call++)
        pthread_create(&thread, NULL, keep_calling, (void *)call);
    puts("ready");
    (void)fflush(stdout);
    while (getchar() != EOF)
        continue;
    printf("%d disturbed\n", disturbed);
    return 0;
}
