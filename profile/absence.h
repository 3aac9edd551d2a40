/*
 * How a program that could make no profile tells the command that collects its group. The folder
 * may be full or closed to it, so it sends one datagram to an abstract socket, which needs neither
 * room nor rights and never leaves the machine.
 */
#ifndef SPINSHIM_PROFILE_ABSENCE_H
#define SPINSHIM_PROFILE_ABSENCE_H

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "profile/folder.h"

struct absence {
    int32_t error; /* an errno */
    char program[64];
};

/* The length of the address, or 0 if no command collects the group. */
static inline socklen_t absence_address(const char *group, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!strstr(group, GROUP_COLLECTED))
        return 0;
    (void)snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "spinshim/%.64s", group);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

#endif
