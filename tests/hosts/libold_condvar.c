/* As a library built before 2003: on x86-64 its condition variable is another structure. */
#if defined(__x86_64__)
__asm__(".symver pthread_cond_wait, pthread_cond_wait@GLIBC_2.2.5");
__asm__(".symver pthread_cond_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");
__asm__(".symver pthread_cond_signal, pthread_cond_signal@GLIBC_2.2.5");
#endif

#include "tests/support/relay.h"

void plugin_run(void);

void plugin_run(void)
{
    relay_with_defaults();
}
