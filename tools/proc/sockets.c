#include "tools/proc/sockets.h"

#include <limits.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/proc/files.h"

/* Each message begins with its header. Whatever follows `size` bytes of the reply is dropped. */
static bool ask_kernel(const struct nlmsghdr *request, struct nlmsghdr *reply, size_t size)
{
    const int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0)
        return false;
    const bool found = send(kernel, request, request->nlmsg_len, 0) > 0 &&
                       recv(kernel, reply, size, MSG_DONTWAIT) == (ssize_t)size &&
                       reply->nlmsg_type == SOCK_DIAG_BY_FAMILY;
    (void)close(kernel);
    return found;
}

uint64_t unix_socket_peer(uint64_t inode, uint64_t *unread)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {{sizeof request, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
                 {AF_UNIX, .udiag_ino = (uint32_t)inode,
                  .udiag_show = UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN,
                  .udiag_cookie = {UINT32_MAX, UINT32_MAX}}};
    /* The attributes come in this order, and the first only if there is a peer. */
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg body;
        struct rtattr peer_is;
        uint32_t peer;
        struct rtattr queues_are;
        struct unix_diag_rqlen queues;
    } reply;
    const bool found = ask_kernel(&request.header, &reply.header, sizeof reply) &&
                       reply.peer_is.rta_type == UNIX_DIAG_PEER;
    *unread = found ? reply.queues.udiag_wqueue : 0;
    return found ? reply.peer : 0;
}

union end {
    struct sockaddr_in6 six;
    struct sockaddr_in four;
    struct sockaddr any;
};

static void copy_end(const union end *end, __be16 *port, __be32 address[4])
{
    *port = end->six.sin6_port; /* where IPv4 has its own too */
    if (end->any.sa_family == AF_INET6)
        memcpy(address, &end->six.sin6_addr, sizeof end->six.sin6_addr);
    else
        address[0] = end->four.sin_addr.s_addr;
}

bool tcp_peer_user(int connection, uint32_t *user)
{
    union end ours = {0};
    union end theirs = {0};
    (void)getsockname(connection, &ours.any, &(socklen_t){sizeof ours});
    (void)getpeername(connection, &theirs.any, &(socklen_t){sizeof theirs});
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {(uint8_t)theirs.any.sa_family, IPPROTO_TCP, .id.idiag_cookie = {UINT32_MAX, UINT32_MAX}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply = {0};
    copy_end(&theirs, &request.body.id.idiag_sport, request.body.id.idiag_src);
    copy_end(&ours, &request.body.id.idiag_dport, request.body.id.idiag_dst);
    const bool found = ask_kernel(&request.header, &reply.header, sizeof reply);
    *user = reply.body.idiag_uid;
    /* A closed socket seems to be root's, and for a missing one the kernel may give a listener. */
    return found && reply.body.idiag_inode != 0 && reply.body.id.idiag_dport != 0;
}

struct tcp_socket {
    uint64_t inode;
    uint64_t local;
    uint64_t remote;
};

/* An address's last 32 bits and its port, so that IPv4 matches its form in IPv6. */
static uint64_t endpoint(const char *text)
{
    const char *port = strchr(text, ':');
    return port && port - text >= 8
               ? strtoull(port - 8, NULL, 16) << 16 | strtoull(port + 1, NULL, 16)
               : 0;
}

static void read_tcp(struct tcp_table *table, const char *name)
{
    char line[LINE_MAX];
    char fields[3][48];
    FILE *file = fopen(proc_path(table->read_from, "net/%s", name).text, "re");
    while (file && fgets(line, sizeof line, file)) {
        if (sscanf(line, "%*s %47s %47s %*s %*s %*s %*s %*s %*s %47s", fields[0], fields[1],
                   fields[2]) != 3)
            continue;
        table->sockets = grow(table->sockets, table->count, sizeof *table->sockets);
        table->sockets[table->count++] = (struct tcp_socket){
            strtoull(fields[2], NULL, 10), endpoint(fields[0]), endpoint(fields[1])};
    }
    if (file)
        (void)fclose(file);
}

uint64_t tcp_socket_peer(struct tcp_table *table, int32_t thread, uint64_t inode)
{
    if (!table->read_from) {
        table->read_from = thread;
        read_tcp(table, "tcp");
        read_tcp(table, "tcp6");
    }
    const struct tcp_socket *all = table->sockets;
    for (size_t own = 0; own < table->count; own++) {
        for (size_t i = 0; all[own].inode == inode && i < table->count; i++) {
            if (all[i].local == all[own].remote && all[i].remote == all[own].local)
                return all[i].inode;
        }
    }
    return 0;
}
