/* Starting the library: from its constructor, or from a host that opens it as a plug-in. */
#ifndef SPINSHIM_INTERPOSE_START_H
#define SPINSHIM_INTERPOSE_START_H

#include <stdbool.h>
#include <sys/types.h>

/* How the library came into the process. */
struct launch {
    const char *(*lookup)(const char *variable); /* a SPINSHIM_ variable's value, or NULL */
    void (*say)(const char *name, const char *cause, const char *outcome);
    const char *program; /* its name, since a running server has overwritten its arguments */
    bool plugin;         /* the host's calls to glibc do not pass through the library */
    /* If not 0, this process shares one profile with the others that name the same server. */
    pid_t server;
    const char *server_lock; /* a file of the server's, which they lock to take turns */
};

/* Does nothing if the library has started already. */
void library_start(const struct launch *how);

/* The constructor. A hook may call it sooner. */
void library_start_preloaded(void);

#endif
