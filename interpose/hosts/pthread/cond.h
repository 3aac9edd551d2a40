/* The end of a condition wait whose mutex is taken. */
#ifndef SPINSHIM_INTERPOSE_HOSTS_PTHREAD_COND_H
#define SPINSHIM_INTERPOSE_HOSTS_PTHREAD_COND_H

#include "interpose/hosts/pthread/mutex_word.h"

/* Ends the condition wait, whose hook must be on the stack, and waits for its mutex's word. */
void cond_relock(struct cond_wait *wait, bool shared);

#endif
