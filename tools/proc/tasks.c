#include "tools/proc/tasks.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"

enum {
    PROC_PATH_MAX = 64,
    /* A status file is about 1.5 KiB, plus the user's groups and the masks of a large machine. */
    STATUS_MAX = 16384,
    CALL_TEXT_MAX = 256
};

bool ids_have(const struct ids *ids, int32_t id)
{
    for (size_t i = 0; i < ids->count; i++) {
        if (ids->items[i] == id)
            return true;
    }
    return false;
}

void ids_append(struct ids *ids, int32_t id)
{
    ids->items = grow(ids->items, ids->count, sizeof id);
    ids->items[ids->count++] = id;
}

void ids_add(struct ids *ids, int32_t id)
{
    if (!ids_have(ids, id))
        ids_append(ids, id);
}

static int by_id(const void *a, const void *b)
{
    return order_numbers(*(const uint32_t *)a, *(const uint32_t *)b);
}

void ids_sort(struct ids *ids)
{
    sort(ids->items, ids->count, sizeof *ids->items, by_id);
}

bool sorted_ids_have(const struct ids *ids, int32_t id)
{
    return ids->count > 0 && bsearch(&id, ids->items, ids->count, sizeof id, by_id);
}

static struct ids numbers_in(const char *path)
{
    struct ids ids = {0};
    DIR *folder = opendir(path);
    if (!folder)
        return ids;
    for (const struct dirent *item; (item = readdir(folder));) {
        uint64_t id;
        if (parse_count(item->d_name, &id) && id > 0 && id <= INT32_MAX)
            ids_append(&ids, (int32_t)id);
    }
    (void)closedir(folder);
    ids_sort(&ids);
    return ids;
}

struct ids all_processes(void)
{
    return numbers_in("/proc");
}

struct ids process_threads(int32_t pid)
{
    char path[PROC_PATH_MAX];
    (void)snprintf(path, sizeof path, "/proc/%d/task", pid);
    return numbers_in(path);
}

static bool read_text(const char *path, char *text, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, text, size - 1);
    if (file >= 0)
        (void)close(file);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static bool read_thread_text(int32_t thread, const char *name, char *text, size_t size)
{
    char path[PROC_PATH_MAX];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", thread, name);
    return read_text(path, text, size);
}

/* The last number on the line that starts with `key`, or 0. */
static uint64_t last_number(const char *status, const char *key)
{
    const char *line = strstr(status, key);
    const char *tab = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
    return tab ? strtoull(tab, NULL, 10) : 0;
}

bool task_read_status(int32_t thread, struct task_status *status)
{
    static const char state_key[] = "\nState:\t";
    char text[STATUS_MAX];
    const char *state =
        read_thread_text(thread, "status", text, sizeof text) ? strstr(text, state_key) : NULL;
    if (!state)
        return false;
    *status = (struct task_status){.state = state[strlen(state_key)],
                                   .pid = (int32_t)last_number(text, "\nTgid:"),
                                   .parent = (int32_t)last_number(text, "\nPPid:"),
                                   .inner_id = (int32_t)last_number(text, "\nNSpid:"),
                                   .sleeps = last_number(text, "\nvoluntary_ctxt_switches:") +
                                             last_number(text, "\nnonvoluntary_ctxt_switches:")};
    if (status->inner_id == 0)
        status->inner_id = thread;
    /* The kernel puts a backslash before a backslash, and writes a newline as \n. */
    char *end = status->name;
    for (const char *at = text + strlen("Name:\t");
         *at && *at != '\n' && end < status->name + sizeof status->name - 1; at++) {
        bool escaped = *at == '\\' && at[1];
        at += escaped;
        *end++ = (char)(escaped && *at == 'n' ? '\n' : *at);
    }
    return true;
}

uint64_t task_cpu_ns(int32_t thread)
{
    char text[CALL_TEXT_MAX];
    (void)read_thread_text(thread, "schedstat", text, sizeof text);
    return strtoull(text, NULL, 10);
}

int task_open_call(int32_t pid, int32_t thread)
{
    char path[PROC_PATH_MAX];
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/syscall", pid, thread);
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool task_read_call(int file, int32_t thread, struct task_call *call)
{
    char text[CALL_TEXT_MAX];
    char *at;
    *call = (struct task_call){0};
    ssize_t length = pread(file, text, sizeof text - 1, 0);
    if (length <= 0)
        return false;
    text[length] = '\0';
    call->number = strtoll(text, &at, 10);
    if (at == text)
        return true; /* "running" */
    for (unsigned i = 0; call->number != NO_CALL && i < CALL_ARGUMENTS; i++)
        call->arguments[i] = strtoull(at, &at, 16);
    call->sp = strtoull(at, &at, 16);
    call->pc = strtoull(at, &at, 16);
    /* A timed wait that was stopped once goes on under another number, with the same arguments. */
    if (call->number == SYS_restart_syscall &&
        read_thread_text(thread, "wchan", text, sizeof text) && strstr(text, "futex"))
        call->number = SYS_futex;
    return true;
}

bool task_call_now(int32_t pid, int32_t thread, struct task_call *call)
{
    *call = (struct task_call){0};
    int file = task_open_call(pid, thread);
    if (file < 0)
        return false;
    bool known = task_read_call(file, thread, call);
    int error = errno;
    (void)close(file);
    errno = error;
    return known;
}

/* The calls that threads stay in for long. */
static const struct known_call {
    int64_t number;
    const char *name;
    bool on_file; /* its first argument is a descriptor */
} known_calls[] = {
/* clang-format off */
#define ON_FILE(name) {SYS_##name, #name, true}
#define PLAIN(name) {SYS_##name, #name, false}
    ON_FILE(read), ON_FILE(write), ON_FILE(readv), ON_FILE(writev), ON_FILE(pread64),
    ON_FILE(pwrite64), ON_FILE(preadv), ON_FILE(pwritev), ON_FILE(fsync), ON_FILE(fdatasync),
    ON_FILE(fallocate), ON_FILE(ftruncate), ON_FILE(flock), ON_FILE(fcntl), ON_FILE(ioctl),
    ON_FILE(close), ON_FILE(accept), ON_FILE(accept4), ON_FILE(connect), ON_FILE(recvfrom),
    ON_FILE(recvmsg), ON_FILE(recvmmsg), ON_FILE(sendto), ON_FILE(sendmsg), ON_FILE(sendfile),
    ON_FILE(splice), ON_FILE(getdents64), PLAIN(openat), PLAIN(newfstatat), PLAIN(unlinkat),
    PLAIN(sync), PLAIN(msync), PLAIN(mmap), PLAIN(munmap), PLAIN(madvise), PLAIN(futex),
    PLAIN(nanosleep), PLAIN(clock_nanosleep), PLAIN(ppoll), PLAIN(pselect6), PLAIN(epoll_pwait),
    PLAIN(wait4), PLAIN(waitid), PLAIN(clone), PLAIN(rt_sigsuspend), PLAIN(rt_sigtimedwait),
    PLAIN(io_getevents), PLAIN(msgrcv), PLAIN(msgsnd), PLAIN(mq_timedreceive), PLAIN(getrandom),
    PLAIN(restart_syscall),
#ifdef SYS_semtimedop
    PLAIN(semtimedop),
#endif
#ifdef SYS_io_uring_enter
    PLAIN(io_uring_enter),
#endif
#ifdef SYS_poll /* newer CPUs have none of these */
    PLAIN(poll), PLAIN(select), PLAIN(epoll_wait), PLAIN(pause), PLAIN(open), PLAIN(vfork),
#endif
    /* clang-format on */
};

static const struct known_call *find_call(int64_t number)
{
    for (size_t i = 0; i < COUNT_OF(known_calls); i++) {
        if (known_calls[i].number == number)
            return &known_calls[i];
    }
    return NULL;
}

char *call_name(const struct task_call *call)
{
    const struct known_call *known = find_call(call->number);
    return known ? copy_text(known->name) : format_text("system call %" PRId64, call->number);
}

char *call_subject(int32_t thread, const struct task_call *call)
{
    char path[PROC_PATH_MAX];
    char subject[PATH_MAX] = "";
    const struct known_call *known = find_call(call->number);
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", thread, (int)call->arguments[0]);
    return known && known->on_file && readlink(path, subject, sizeof subject - 1) > 0
               ? copy_text(subject)
               : NULL;
}

bool call_locks_file(const struct task_call *call)
{
    int command = (int)call->arguments[1];
    return call->pc &&
           (call->number == SYS_flock ||
            (call->number == SYS_fcntl && (command == F_SETLKW || command == F_OFD_SETLKW)));
}

/* In /proc/locks, each lock that is held is followed by the requests that it blocks. */
int32_t file_locker(int32_t thread, const struct task_call *call)
{
    char path[PROC_PATH_MAX];
    char line[CALL_TEXT_MAX];
    struct stat file;
    struct task_status self;
    long holder = 0;
    bool found = false;
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", thread, (int)call->arguments[0]);
    FILE *locks = stat(path, &file) == 0 && task_read_status(thread, &self)
                      ? fopen("/proc/locks", "re")
                      : NULL;
    if (!locks)
        return 0;
    /* The device is left out, since on overlayfs and btrfs stat() gives another. */
    char *inode = format_text(":%ju ", (uintmax_t)file.st_ino);
    while (!found && fgets(line, sizeof line, locks)) {
        const char *access = strstr(line, strstr(line, "READ ") ? "READ " : "WRITE ");
        long pid = access ? strtol(strchr(access, ' '), NULL, 10) : 0;
        if (strstr(line, "->"))
            found = pid == self.pid && strstr(line, inode);
        else
            holder = pid;
    }
    free(inode);
    (void)fclose(locks);
    return found && holder > 0 ? (int32_t)holder : 0;
}

size_t task_read_memory(int32_t thread, uint64_t address, void *buffer, size_t size)
{
    ssize_t count = process_vm_readv(thread, &(struct iovec){buffer, size}, 1,
                                     &(struct iovec){(void *)(uintptr_t)address, size}, 1, 0);
    return count > 0 ? (size_t)count : 0;
}

char *trace_obstacle(int32_t pid)
{
    char text[STATUS_MAX];
    char path[PROC_PATH_MAX];
    struct stat owner;
    (void)read_text("/proc/sys/kernel/yama/ptrace_scope", text, sizeof text);
    long scope = strtol(text, NULL, 10);
    if (scope >= 3)
        return copy_text("kernel.yama.ptrace_scope is 3, which forbids all tracing until a reboot");
    if (geteuid() == 0)
        return copy_text("root lacks CAP_SYS_PTRACE here (in Docker, be the process's user, look "
                         "from the host, or add --cap-add SYS_PTRACE), or a security module "
                         "forbids tracing");
    const char *user =
        read_thread_text(pid, "status", text, sizeof text) ? strstr(text, "\nUid:") : NULL;
    if (!user || strtoul(user + strlen("\nUid:"), NULL, 10) != geteuid())
        return copy_text("it is another user's process; be that user, or root");
    if (scope > 0)
        return format_text("kernel.yama.ptrace_scope is %ld; be root, or set it to 0", scope);
    (void)snprintf(path, sizeof path, "/proc/%d/mem", pid);
    if (stat(path, &owner) == 0 && owner.st_uid != geteuid())
        return copy_text("it is not dumpable (it changed its user, or cleared PR_SET_DUMPABLE); "
                         "be root");
    return copy_text("it has a group or capabilities that we lack, or a security module forbids "
                     "tracing; be root");
}
