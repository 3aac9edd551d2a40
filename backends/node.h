/*
 * The linked queue of `mcs` and `cna`.
 *
 * Nodes are never allocated or freed: a thread's id picks one from the shared table, so a dead
 * waiter leaks nothing. A *name* is a node's number with a serial above it, new for every wait.
 * Every write to another waiter's node is a compare-and-swap that includes the name, so a late
 * write to a node that has moved on simply fails.
 *
 *     link = name : 0          waiting, and last in line
 *            name : successor  waiting
 *            name : NODE_GONE  has left; a newcomer that finds this is the head
 *     grant = name - 1          not yet the head
 *            name, or later    the head
 */
#ifndef SPINSHIM_BACKENDS_NODE_H
#define SPINSHIM_BACKENDS_NODE_H

#include "backends/queue.h"

/* No name is 0 or NODE_GONE, because no serial is 0. */
#define NODE_GONE UINT32_C(1)

struct node *node_named(uint32_t name);

/* Takes a place at the tail. Its `mine` is the node's name. */
struct place node_join(const struct waiter *waiter, void (*leave)(const struct place *));

/* The successor, or 0 if there is none or the node has left. */
uint32_t node_successor(uint32_t name);

/* Changes the successor from `from` to `to`; false if it was not `from`, or the node has left. */
bool node_relink(uint32_t name, uint32_t from, uint32_t to);

/* Marks the node as gone, and returns its successor or 0. */
uint32_t node_close(const struct place *place);

/* Makes a node the head, unless it has moved on. 0 is allowed. */
void node_grant(uint32_t name);

/* If the place is the queue's tail, makes `tail` that instead. */
void node_replace_tail(const struct place *place, uint32_t tail);

/* Leaves, and makes the successor the head. */
void node_leave(const struct place *place);

#endif
