/* Linked without libc, so it names no versions, and the loader gives it the oldest of each. */
#include "tests/support/relay.h"

void plugin_run(void);

void plugin_run(void)
{
    relay_with_defaults();
}
