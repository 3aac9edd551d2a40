/* The PostgreSQL adapter. */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_POSTGRES_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_POSTGRES_H

#include "interpose/record/origin.h"

/* Hooks the program if it is PostgreSQL, and notes what became of each hook. */
void postgres_start(void);

/* If a semaphore wait is PostgreSQL's, gives it its wait event, its real caller and its kind. */
void postgres_name_sleep(struct origin *origin);

#endif
