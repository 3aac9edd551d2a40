/* Uses only parts of the server's interface that are the same in 13 to 18. */
#include "interpose/hosts/postgres/loader.h"

#include <stddef.h>

#include "interpose/platform/symbols.h"

enum {
    LEVEL_LOG = 15,
    LEVEL_WARNING = 19
};

void *server_symbol(const char *name)
{
    return (void *)symbol_in(object_of_program(), name).address;
}

bool postgres_is_loading(void)
{
    /* The server sets this early in main(), and a preloaded library starts before that. */
    const int *pid = server_symbol("MyProcPid");
    return pid && *pid != 0 && server_symbol("process_shared_preload_libraries_in_progress");
}

void server_say(const char *name, const char *cause, const char *outcome)
{
    bool (*start)(int, const char *) = (bool (*)(int, const char *))server_symbol("errstart");
    int (*message)(const char *, ...) =
        (int (*)(const char *, ...))server_symbol("errmsg_internal");
    void (*finish)(const char *, int, const char *) =
        (void (*)(const char *, int, const char *))server_symbol("errfinish");
    const char *const *statement = server_symbol("debug_query_string");
    if (!start || !message || !finish ||
        !start(statement && *statement ? LEVEL_WARNING : LEVEL_LOG, NULL))
        return;
    (void)message("spinshim: %s: %s; %s", name, cause, outcome);
    finish(__FILE__, __LINE__, __func__);
}
