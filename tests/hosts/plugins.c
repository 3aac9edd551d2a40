/*
 * plugins ROUNDS LIBRARY...: a thread for each library loads it, waits in it twice and unloads it,
 * again and again, so that each looks up addresses while the others change the loader's list.
 */
#include <dlfcn.h>

#include "tests/support/any_lock.h"

static long rounds;

static void *use_plugin(void *path)
{
    for (long i = 0; i < rounds; i++) {
        void *handle = dlopen(path, RTLD_NOW);
        REQUIRE(handle);
        REQUIRE(((int (*)(void))dlsym(handle, "wait_in_plugin"))() == 2);
        REQUIRE(dlclose(handle) == 0);
    }
    return NULL;
}

int main(int count, char **words)
{
    pthread_t threads[16];
    REQUIRE(count > 2 && count - 2 <= 16);
    rounds = strtol(words[1], NULL, 10);
    for (int i = 2; i < count; i++)
        REQUIRE(pthread_create(&threads[i - 2], NULL, use_plugin, words[i]) == 0);
    for (int i = 2; i < count; i++)
        REQUIRE(pthread_join(threads[i - 2], NULL) == 0);
    return 0;
}
