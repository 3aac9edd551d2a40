/* The PostgreSQL adapter. */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_POSTGRES_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_POSTGRES_H

/* Hooks the program if it is PostgreSQL, and notes what became of each hook. */
void postgres_start(void);

#endif
