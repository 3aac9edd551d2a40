/* Another tool's hooks. It fails the program at exit unless it saw locks, each with its unlock. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

typedef int mutex_function(pthread_mutex_t *);

static _Atomic unsigned locks;
static _Thread_local __attribute__((tls_model("initial-exec"))) int depth;
static _Atomic int unpaired;

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    static mutex_function *_Atomic next;
    if (!next)
        next = (mutex_function *)dlsym(RTLD_NEXT, __func__);
    const int status = next(mutex); /* no tail call, so this function's frame stays on the stack */
    locks++;
    depth++;
    return status;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    static mutex_function *_Atomic next;
    if (!next)
        next = (mutex_function *)dlsym(RTLD_NEXT, __func__);
    unpaired += --depth < 0;
    return next(mutex);
}

__attribute__((destructor)) static void check(void)
{
    if (locks < 100 || unpaired != 0 || depth != 0)
        _exit(1);
}
