/* glibc's own locks, and plugins that reach glibc without passing this library. */
#ifndef SPINSHIM_INTERPOSE_HOSTS_LIBC_LIBC_H
#define SPINSHIM_INTERPOSE_HOSTS_LIBC_LIBC_H

#include <stdbool.h>
#include <stdint.h>

/* At start-up. */
void libc_start(bool wanted);

/* Whether libc_start() has put its hooks in place. */
bool libc_is_hooked(void);

bool plugins_bypass_hooks(void);

/* Notes the plugins that are known to bypass the hooks. */
void plugins_start(bool libc_hooked);

/* What the function of glibc that holds a return address takes a lock for, in words; or NULL. */
const char *libc_lock_name(uintptr_t return_address);

#endif
