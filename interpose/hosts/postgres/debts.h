/*
 * The sleep that each LWLock has caused since it was last free. Whoever frees the lock is blamed
 * for it. Blaming the process that wakes a sleeper would be wrong: a long hold builds a queue, and
 * all of that queue but its head is woken by innocent holders.
 */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_DEBTS_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_DEBTS_H

#include <stdbool.h>
#include <stdint.h>

void debts_start(void);

/* For a process's first acquisition. Any later, it could wipe out a sleep that has just begun. */
void debts_forget_the_dead(void);

/* False if this sleep cannot be counted; then do not call debt_depart(). */
bool debt_arrive(const void *lock, uint64_t now);

/*
 * `forgive` says that the sleep since the last payment was spent waiting for a CPU, and is nobody's
 * fault. Returns the process that was blamed most during this sleep, or 0 if none was.
 */
uint32_t debt_depart(const void *lock, bool forgive, uint64_t arrived, uint64_t now);

/* For a process that finds the lock free while others sleep, and is about to take it. */
void debt_forgive(const void *lock, uint64_t now);

/* For a holder that is about to free the lock. Returns the nanoseconds that it is blamed for. */
uint64_t debt_pay(const void *lock, uint32_t holder, uint64_t now);

#endif
