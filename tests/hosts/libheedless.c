/* Stands for the first release, which has the same soname and starts without looking for copies. */
#include <unistd.h>

__attribute__((constructor)) static void start(void)
{
    if (write(STDERR_FILENO, "started\n", 8) != 8)
        _exit(1);
}
