/*
 * What a PostgreSQL server can be asked: its names, and the waits of sessions that no hook sees.
 * Every function takes NULL for a server, and then does nothing. None is for two threads at once.
 */
#ifndef SPINSHIM_TOOLS_POSTGRES_SERVER_H
#define SPINSHIM_TOOLS_POSTGRES_SERVER_H

#include "tools/postgres/activity.h"

/* From now on connects this way, and not through each server's own socket. It may be NULL. */
void pg_connect_with(const char *conninfo);

/*
 * For a TARGET that names no running profile: whether it means a server that has no library. `pid`
 * is then its postmaster's, or 0 where --connect leads to it. With several, `error` lists them.
 */
bool pg_find_server(const char *target, int32_t *pid, char error[ERROR_MAX]);

struct pg_server;

/*
 * The server that records in `segment`, or that of `pid` if `segment` is -1. NULL if that is not
 * PostgreSQL, or has stopped. This does not connect yet.
 */
struct pg_server *pg_server_open(int segment, int32_t pid);
void pg_server_close(struct pg_server *server);

/* Adds names, or says in the profile why it cannot. It asks only for those that are new to it. */
void pg_server_name(struct pg_server *server, struct profile *profile);

/* The same for one profile alone, whose server may have stopped. `segment` is -1 for a saved one.
 */
void pg_name_once(int segment, struct profile *profile);

/* Whether some of its sessions may be without the library. */
bool pg_server_has_unseen(const struct pg_server *server);

/* Begins to sample, if the hooks miss sessions. False, with `error`, if the first look failed. */
bool pg_server_watch(struct pg_server *server, char error[ERROR_MAX]);

/* Ends one window and begins the next. */
void pg_server_mark(struct pg_server *server);

/* Adds the samples of the last window, or all of them if the profile is no window; then names. */
void pg_server_add_to(struct pg_server *server, struct profile *profile);

/* The waits that last through two looks. Free the activity whether or not this fails. */
bool pg_server_look(struct pg_server *server, struct activity *activity, char error[ERROR_MAX]);

/* As this command sees it; 0 if the server is known only through --connect. */
int32_t pg_server_pid(const struct pg_server *server);

#endif
