/*
 * A server's profile, as the server's own processes find it. If they load the library one by one,
 * the first makes the profile and the others join it. It then counts as running while the server
 * lives, even when no process has it mapped.
 */
#ifndef SPINSHIM_PROFILE_SERVER_H
#define SPINSHIM_PROFILE_SERVER_H

#include <sys/types.h>

#include "profile/layout.h"

/* When the process began, in clock ticks since boot; 0 if it has ended or cannot be seen. */
uint64_t process_birth(pid_t pid);

/* Whether the server of a HEADER_JOINED profile lives, and may send it more processes. */
bool server_is_alive(int file, const struct summary *summary);

/* A pid means something else in another container. */
bool shares_our_pids(const struct summary *summary);

#endif
