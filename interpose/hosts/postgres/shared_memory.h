/* The structures in the server's shared memory, as pg_shmem_allocations lists them. */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_SHARED_MEMORY_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_SHARED_MEMORY_H

#include <stddef.h>

/* The structure in shared memory that an address lies in, as "XLOG Ctl+0x1b8"; or NULL. */
const char *shared_memory_name(const volatile void *address);

/* The structure with that name in pg_shmem_allocations, or NULL. */
const void *shared_memory_find(const char *name, size_t *size);

#endif
