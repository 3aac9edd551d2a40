/*
 * A statement waits for its tables while it is parsed, and gets its query id only afterwards. So
 * such waits are told apart by the statement's shape, and their entries get the id when it comes.
 */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_LATE_IDS_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_LATE_IDS_H

#include "profile/blocking.h"

/* A hash of the present statement without its numbers and strings; 0 if there is none. */
uint64_t statement_shape(void);

/* For a detail, or a blocking entry, that is to get the present statement's id. */
void late_ids_await(ref_t entry, bool is_blocking);
void late_ids_settle(void);

/* Gives the entry a waiter's query id, or notes that its waiters have several. */
void blocking_name_waiter(struct blocking_entry *entry, uint64_t query);

#endif
