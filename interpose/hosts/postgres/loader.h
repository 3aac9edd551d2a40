/* Loading by PostgreSQL itself: shared_preload_libraries, session_preload_libraries and LOAD. */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_LOADER_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_LOADER_H

#include <stdbool.h>

/*
 * Whether a running PostgreSQL is opening the library. It may still refuse it, so nothing may be
 * changed until it calls _PG_init().
 */
bool postgres_is_loading(void);

/* The address of one of the server's functions or variables; NULL if it exports none. */
void *server_symbol(const char *name);

/* Tells the server's log, and the client too if it asked for the library with LOAD. */
void server_say(const char *name, const char *cause, const char *outcome);

/* Defines a parameter spinshim.name for each variable SPINSHIM_NAME. */
void parameters_define(void);

/* The variable's parameter if that is set, or else the variable itself. May be NULL. */
const char *parameters_lookup(const char *variable);

/* From now on, changes to the backend, the rules and stacks reach the profile. */
void parameters_follow(void);

#endif
