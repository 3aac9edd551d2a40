/* What `spinshim serve` answers. Every route only reads. */
#ifndef SPINSHIM_TOOLS_SERVE_ROUTES_H
#define SPINSHIM_TOOLS_SERVE_ROUTES_H

#include <microhttpd.h>
#include <pthread.h>

#include "tools/serve/watch.h"

struct service {
    pthread_mutex_t lock; /* held by whoever uses `watch`, `windows` or the profile model */
    struct watch watch;
    unsigned windows;    /* requests that are waiting for their `seconds` to pass */
    const char *history; /* the path of the one that was given, or NULL */
    bool shared;         /* the history is for whoever can connect */
    atomic_bool stopping;
};

/* Answers one whole request. It may sleep, so each connection needs a thread of its own. */
enum MHD_Result routes_answer(struct service *service, struct MHD_Connection *connection,
                              const char *method, const char *path);

#endif
