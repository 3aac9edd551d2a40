/* Starts a thread before the library's constructor runs, as OpenBLAS does. */
#include <pthread.h>
#include <unistd.h>

static void *stay(void *unused)
{
    pause();
    return unused;
}

__attribute__((constructor)) static void start_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, stay, NULL);
}
