/* The other end of a socket, if it is on this machine. Sockets go by their inodes. */
#ifndef SPINSHIM_TOOLS_PROC_SOCKETS_H
#define SPINSHIM_TOOLS_PROC_SOCKETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* 0 unless it is a connected Unix socket of our network namespace. Also gives its unread bytes. */
uint64_t unix_socket_peer(uint64_t inode, uint64_t *unread);

/* Who owns the other end of a connection of our own. False if that cannot be told. */
bool tcp_peer_user(int connection, uint32_t *user);

/* Starts zeroed, and is filled from the network namespace of the first thread that asks. */
struct tcp_table {
    struct tcp_socket *sockets; /* to free */
    size_t count;
    int32_t read_from;
};

uint64_t tcp_socket_peer(struct tcp_table *table, int32_t thread, uint64_t inode);

#endif
