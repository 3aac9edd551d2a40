#include "tools/proc/peers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/kcmp.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/proc/files.h"
#include "tools/proc/sockets.h"

enum {
    POLLED_MAX = 8,
    GENERATIONS_MAX = 64,
    WAIT_BY_PIDFD = 3 /* older headers lack its name */
};

struct relative {
    int32_t pid;
    int32_t thread; /* a living one, whose descriptors can be read; else 0 */
    struct task_stat stat;
};

struct opening {
    char *path;
    const struct relative *process;
    int descriptor;
};

struct census {
    struct relative *processes; /* in the order of their pids */
    size_t count;
    struct opening *openings; /* in the order of their paths */
    size_t opening_count;
    struct tcp_table tcp;
};

/* One thread's wait, while its peers are collected. */
struct search {
    struct census *census;
    int32_t thread;
    const struct relative *own;
    const struct task_call *call;
    struct peers peers;
};

static struct census *census_take(void)
{
    struct ids all = all_processes();
    struct census *census = allocate(1, sizeof *census);
    census->processes = allocate(all.count + 1, sizeof *census->processes);
    for (size_t i = 0; i < all.count; i++) {
        struct relative *process = &census->processes[census->count];
        process->pid = process->thread = all.items[i];
        if (!task_read_stat(process->pid, process->pid, &process->stat))
            continue;
        census->count++;
        if (process->stat.state == 'Z') {
            struct ids threads = process_threads(process->pid);
            process->thread =
                threads.count > 1 ? threads.items[threads.items[0] == process->pid] : 0;
            free(threads.items);
        }
    }
    free(all.items);
    return census;
}

void census_free(struct census *census)
{
    if (!census)
        return;
    for (size_t i = 0; i < census->opening_count; i++)
        free(census->openings[i].path);
    free(census->openings);
    free(census->processes);
    free(census->tcp.sockets);
    free(census);
}

static int by_pid(const void *a, const void *b)
{
    return ((const struct relative *)a)->pid - ((const struct relative *)b)->pid;
}

static const struct relative *relative_of(const struct census *census, int32_t pid)
{
    return bsearch(&(struct relative){.pid = pid}, census->processes, census->count,
                   sizeof *census->processes, by_pid);
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct opening *)a)->path, ((const struct opening *)b)->path);
}

/* The index of the first opening whose path does not come before `path`. */
static size_t first_opening(struct census *census, const char *path)
{
    bool due = census->opening_count == 0;
    for (size_t p = 0; due && p < census->count; p++) {
        const struct relative *process = &census->processes[p];
        struct ids numbers = task_descriptors(process->thread);
        struct descriptor file;
        for (size_t i = 0; i < numbers.count; i++) {
            if (!descriptor_read(process->thread, numbers.items[i], &file) ||
                file.type == DESCRIPTOR_OTHER)
                continue;
            census->openings =
                grow(census->openings, census->opening_count, sizeof *census->openings);
            census->openings[census->opening_count++] =
                (struct opening){copy_text(file.path), process, numbers.items[i]};
        }
        free(numbers.items);
    }
    if (due)
        sort(census->openings, census->opening_count, sizeof *census->openings, by_path);
    return first_not_before(&(struct opening){.path = (char *)path}, census->openings,
                            census->opening_count, sizeof *census->openings, by_path);
}

static void add_peer(struct search *search, const struct relative *process)
{
    if (process == search->own)
        search->peers.own_end = true;
    else
        ids_add(&search->peers.pids, process->pid);
}

/* A descriptor's link in /proc has the permissions with which it was opened. */
static void add_ends(struct search *search, const char *path, mode_t access)
{
    struct census *census = search->census;
    for (size_t i = first_opening(census, path);
         i < census->opening_count && strcmp(census->openings[i].path, path) == 0; i++) {
        const struct opening *end = &census->openings[i];
        struct stat link;
        if (lstat(proc_path(end->process->thread, "fd/%d", end->descriptor).text, &link) == 0 &&
            (link.st_mode & access))
            add_peer(search, end->process);
    }
}

static void find_other_end(struct search *search, int descriptor, bool writes)
{
    struct peers *peers = &search->peers;
    struct descriptor file;
    char text[LINE_MAX];
    peers->descriptor = descriptor;
    if (!descriptor_read(search->thread, descriptor, &file))
        return;
    if (file.type == DESCRIPTOR_SOCKET) {
        uint64_t inode = strtoull(file.path + strlen("socket:["), NULL, 10);
        uint64_t peer = unix_socket_peer(inode, &peers->progress);
        peers->wait = writes ? PEERS_SOCKET_WRITE : PEERS_SOCKET_READ;
        peers->measured = writes && peer;
        (void)snprintf(text, sizeof text, "socket:[%" PRIu64 "]",
                       peer ? peer : tcp_socket_peer(&search->census->tcp, search->thread, inode));
        add_ends(search, text, S_IRUSR);
    } else if (file.type == DESCRIPTOR_PIPE || strstr(task_wchan(search->thread).text, "pipe")) {
        peers->wait = writes ? PEERS_PIPE_WRITE : PEERS_PIPE_READ;
        peers->measured = writes;
        add_ends(search, file.path, writes ? S_IRUSR : S_IWUSR);
        /* A full pipe wakes its writer only once a whole page has been read. */
        for (size_t i = 0; writes && i < peers->pids.count; i++) {
            (void)proc_read(proc_path(peers->pids.items[i], "../../io").text, text, sizeof text);
            peers->progress += proc_number(text, "\nsyscr:");
        }
    }
}

static void find_writers(struct search *search)
{
    find_other_end(search, (int)search->call->arguments[0], false);
}

static void find_readers(struct search *search)
{
    find_other_end(search, (int)search->call->arguments[0], true);
}

/* A poll of nothing but pipes is how a parent collects a child's output and errors. */
static void find_polled(struct search *search)
{
    struct pollfd polled[POLLED_MAX];
    struct descriptor file;
    const uint64_t *arguments = search->call->arguments;
    size_t count = arguments[1];
    bool pipes = count <= POLLED_MAX &&
                 task_read_memory(search->thread, arguments[0], polled, count * sizeof *polled) ==
                     count * sizeof *polled;
    for (size_t i = 0; pipes && i < count; i++)
        pipes =
            descriptor_read(search->thread, polled[i].fd, &file) && file.type == DESCRIPTOR_PIPE;
    for (size_t i = 0; pipes && i < count; i++)
        find_other_end(search, polled[i].fd, polled[i].events & POLLOUT);
    search->peers.timed =
        search->call->number == SYS_ppoll ? arguments[2] != 0 : (int)arguments[2] >= 0;
}

static void find_children(struct search *search)
{
    const uint64_t *arguments = search->call->arguments;
    int64_t number = search->call->number;
    /* All but the two waits are the ways to vfork, which wait for a child to call exec. */
    bool vforks = number != SYS_wait4 && number != SYS_waitid;
    int32_t inner_id = number == SYS_wait4 ? (int32_t)arguments[0] : 0;
    int32_t pid = 0;
    char text[LINE_MAX];
    if (number == SYS_waitid && arguments[0] == P_PID)
        inner_id = (int32_t)arguments[1];
    if (number == SYS_waitid && arguments[0] == WAIT_BY_PIDFD &&
        proc_read(proc_path(search->thread, "fdinfo/%d", (int)arguments[1]).text, text,
                  sizeof text))
        pid = (int32_t)proc_number(text, "\nPid:");
    search->peers.wait = PEERS_CHILD;
    for (size_t i = 0; i < search->census->count; i++) {
        const struct relative *child = &search->census->processes[i];
        struct task_status status;
        if (child->stat.parent == search->own->pid && child->thread &&
            (!vforks || child->stat.forked) && (pid <= 0 || child->pid == pid) &&
            (inner_id <= 0 || child->pid == inner_id ||
             (task_read_status(child->pid, &status) && status.inner_id == inner_id)))
            add_peer(search, child);
    }
}

struct file_lock {
    bool by_flock;
    bool exclusive;
    int64_t first;
    int64_t last;
};

static bool read_request(const struct search *search, const struct stat *file,
                         struct file_lock *lock)
{
    const struct task_call *call = search->call;
    struct flock range;
    char text[LINE_MAX];
    *lock = (struct file_lock){true, (call->arguments[1] & LOCK_EX) != 0, 0, INT64_MAX};
    if (call->number == SYS_flock)
        return true;
    if (task_read_memory(search->thread, call->arguments[2], &range, sizeof range) != sizeof range)
        return false;
    uint64_t start =
        (uint64_t)range.l_start + (range.l_whence == SEEK_END ? (uint64_t)file->st_size : 0);
    if (range.l_whence == SEEK_CUR &&
        proc_read(proc_path(search->thread, "fdinfo/%d", (int)call->arguments[0]).text, text,
                  sizeof text))
        start += proc_number(text, "pos:");
    uint64_t end = start + (uint64_t)range.l_len;
    *lock = (struct file_lock){
        false, range.l_type == F_WRLCK, (int64_t)(range.l_len < 0 ? end : start),
        range.l_len ? (int64_t)((range.l_len < 0 ? start : end) - 1) : INT64_MAX};
    return true;
}

/* /proc/locks names the process that took a lock, but fdinfo shows who has it now. */
static bool blocks(const struct search *search, const struct opening *opening,
                   const struct file_lock *wanted)
{
    char line[LINE_MAX];
    char fields[4][24]; /* POSIX, WRITE, 0, EOF */
    bool found = false;
    bool own_posix_locks =
        opening->process == search->own && (int)search->call->arguments[1] == F_SETLKW;
    FILE *info =
        fopen(proc_path(opening->process->thread, "fdinfo/%d", opening->descriptor).text, "re");
    while (info && !found && fgets(line, sizeof line, info)) {
        if (sscanf(line, "lock: %*s %23s %*s %23s %*s %*s %23s %23s", fields[0], fields[1],
                   fields[2], fields[3]) != 4)
            continue;
        found = (strcmp(fields[0], "FLOCK") == 0) == wanted->by_flock &&
                !(own_posix_locks && strcmp(fields[0], "POSIX") == 0) &&
                (wanted->exclusive || strcmp(fields[1], "WRITE") == 0) &&
                strtoll(fields[2], NULL, 10) <= wanted->last &&
                (fields[3][0] == 'E' || strtoll(fields[3], NULL, 10) >= wanted->first);
        /* Any other lock belongs to an open file description, and never blocks that one. */
        found = found &&
                (strcmp(fields[0], "POSIX") == 0 || (int)search->call->arguments[1] == F_SETLKW ||
                 syscall(SYS_kcmp, search->thread, opening->process->thread, KCMP_FILE,
                         search->peers.descriptor, opening->descriptor) != 0);
    }
    if (info)
        (void)fclose(info);
    return found;
}

static bool stat_descriptor(int32_t thread, int descriptor, struct stat *status)
{
    return stat(proc_path(thread, "fd/%d", descriptor).text, status) == 0;
}

/* Descriptors of the same name are tried first, but a link or a mount may have given it another. */
static void find_lockers(struct search *search)
{
    struct census *census = search->census;
    struct descriptor file;
    struct file_lock wanted;
    struct stat own;
    struct stat other;
    search->peers.descriptor = (int)search->call->arguments[0];
    if (!call_locks_file(search->call) ||
        !descriptor_read(search->thread, search->peers.descriptor, &file) ||
        !stat_descriptor(search->thread, search->peers.descriptor, &own) ||
        !read_request(search, &own, &wanted))
        return;
    search->peers.wait = PEERS_FILE_LOCK;
    for (int any_name = 0; any_name < 2 && search->peers.pids.count == 0 && !search->peers.own_end;
         any_name++) {
        for (size_t i = first_opening(census, "/");
             i < census->opening_count && census->openings[i].path[0] == '/'; i++) {
            const struct opening *opening = &census->openings[i];
            if ((any_name || strcmp(basename(opening->path), basename(file.path)) == 0) &&
                blocks(search, opening, &wanted) &&
                stat_descriptor(opening->process->thread, opening->descriptor, &other) &&
                other.st_ino == own.st_ino && other.st_dev == own.st_dev)
                add_peer(search, opening->process);
        }
    }
}

static bool is_related(const struct search *search, const struct relative *peer, bool has_zombie)
{
    for (unsigned i = 0; peer && i < GENERATIONS_MAX; i++) {
        /* An orphan passes to pid 1, which may be our parent too. A zombie child then tells. */
        if (peer == search->own || (peer->pid == search->own->stat.parent && !has_zombie))
            return true;
        peer = relative_of(search->census, peer->stat.parent);
    }
    return false;
}

/* Otherwise it keeps both ends of the channel to wake itself, as from a signal handler. */
static bool has_lost_writer(const struct relative *process)
{
    const uint64_t requests = 1 << (SIGHUP - 1) | 1 << (SIGTERM - 1) | 1 << (SIGCHLD - 1) |
                              1 << (SIGUSR1 - 1) | 1 << (SIGUSR2 - 1);
    struct task_status status;
    return process->stat.has_reaped && task_read_status(process->pid, &status) &&
           !(status.handled & requests);
}

static void judge_peers(struct search *search)
{
    struct peers *peers = &search->peers;
    const struct relative *own = search->own;
    bool has_zombie = false;
    for (size_t i = 0; peers->wait == PEERS_PIPE_READ && i < search->census->count; i++)
        has_zombie |= search->census->processes[i].stat.parent == own->pid &&
                      !search->census->processes[i].thread;
    peers->younger = peers->pids.count > 0;
    peers->left_behind = peers->wait == PEERS_PIPE_READ;
    for (size_t i = 0; i < peers->pids.count; i++) {
        const struct relative *peer = relative_of(search->census, peers->pids.items[i]);
        peers->younger &= peer->stat.started_ns > own->stat.started_ns ||
                          (peer->stat.started_ns == own->stat.started_ns && peer->pid > own->pid);
        peers->left_behind &= !is_related(search, peer, has_zombie);
    }
    peers->left_behind &= peers->younger;
    bool reads = peers->wait == PEERS_PIPE_READ || peers->wait == PEERS_SOCKET_READ;
    if (peers->own_end && peers->pids.count == 0 && (!reads || has_zombie || has_lost_writer(own)))
        ids_add(&peers->pids, own->pid);
    if (peers->pids.count == 0 && peers->wait != PEERS_FILE_LOCK)
        *peers = (struct peers){0};
}

struct peers peers_find(struct census **census, int32_t thread, int32_t pid,
                        const struct task_call *call)
{
    static const struct {
        int64_t number;
        void (*find)(struct search *search);
    } calls[] = {
        /* clang-format off */
        {SYS_read, find_writers}, {SYS_readv, find_writers}, {SYS_recvfrom, find_writers},
        {SYS_recvmsg, find_writers}, {SYS_write, find_readers}, {SYS_writev, find_readers},
        {SYS_sendto, find_readers}, {SYS_sendmsg, find_readers}, {SYS_sendfile, find_readers},
        {SYS_wait4, find_children}, {SYS_waitid, find_children}, {SYS_clone, find_children},
        {SYS_flock, find_lockers}, {SYS_fcntl, find_lockers}, {SYS_ppoll, find_polled},
#ifdef SYS_clone3
        {SYS_clone3, find_children},
#endif
#ifdef SYS_poll /* newer CPUs have neither */
        {SYS_poll, find_polled}, {SYS_vfork, find_children},
#endif
        /* clang-format on */
    };
    for (size_t i = 0; call->pc && i < COUNT_OF(calls); i++) {
        if (calls[i].number != call->number)
            continue;
        *census = *census ? *census : census_take();
        struct search search = {*census, thread, relative_of(*census, pid), .call = call};
        if (search.own) {
            calls[i].find(&search);
            judge_peers(&search);
        }
        return search.peers;
    }
    return (struct peers){0};
}
