/* A module that needs most of glibc's reserve of static thread-local storage, as allocators do. */
__attribute__((tls_model("initial-exec"))) _Thread_local char storage[1400];

char *own_storage(void);
char *own_storage(void)
{
    return storage;
}
