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
#include "tools/proc/files.h"

enum {
    /* A status file is about 1.5 KiB, plus the user's groups and the masks of a large machine. */
    STATUS_MAX = 16384,
    CALL_TEXT_MAX = 256,
    FLAG_FORKED = 0x40 /* PF_FORKNOEXEC */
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
        if (parse_count(item->d_name, &id) && id <= INT32_MAX)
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
    return numbers_in(proc_path(pid, "..").text);
}

struct ids task_descriptors(int32_t thread)
{
    return numbers_in(proc_path(thread, "fd").text);
}

bool task_read_status(int32_t thread, struct task_status *status)
{
    static const char state_key[] = "\nState:\t";
    char text[STATUS_MAX];
    const char *state = proc_read(proc_path(thread, "status").text, text, sizeof text)
                            ? strstr(text, state_key)
                            : NULL;
    if (!state)
        return false;
    *status = (struct task_status){.state = state[strlen(state_key)],
                                   .pid = (int32_t)proc_number(text, "\nTgid:"),
                                   .parent = (int32_t)proc_number(text, "\nPPid:"),
                                   .inner_id = (int32_t)proc_number(text, "\nNSpid:"),
                                   .naps = proc_number(text, "\nvoluntary_ctxt_switches:")};
    status->sleeps = status->naps + proc_number(text, "\nnonvoluntary_ctxt_switches:");
    const char *handled = strstr(text, "\nSigCgt:");
    status->handled = handled ? strtoull(handled + strlen("\nSigCgt:"), NULL, 16) : 0;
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

bool task_read_stat(int32_t pid, int32_t thread, struct task_stat *stat)
{
    /* The fields, numbered as in proc(5). */
    enum {
        PARENT = 4,
        FLAGS = 9,
        MINOR_FAULTS,
        REAPED_FAULTS,
        MAJOR_FAULTS,
        USER = 14,
        SYSTEM,
        REAPED_USER,
        REAPED_SYSTEM,
        STARTED = 22
    };
    char text[LINE_MAX];
    uint64_t fields[STARTED + 1];
    (void)snprintf(text, sizeof text, thread ? "/proc/%d/task/%d/stat" : "/proc/%d/stat", pid,
                   thread);
    /* The name, in brackets, may hold any character. */
    char *at = proc_read(text, text, sizeof text) ? strrchr(text, ')') : NULL;
    const char *name = strchr(text, '(');
    if (!at || !name || strlen(at) < sizeof ") S")
        return false;
    (void)snprintf(stat->name, sizeof stat->name, "%.*s", (int)(at - name - 1), name + 1);
    stat->state = at[2];
    at += strlen(") S");
    for (size_t field = PARENT; field <= STARTED; field++)
        fields[field] = strtoull(at, &at, 10);
    stat->parent = (int32_t)fields[PARENT];
    stat->forked = fields[FLAGS] & FLAG_FORKED;
    stat->has_reaped = fields[REAPED_FAULTS] > 0;
    stat->minor_faults = fields[MINOR_FAULTS];
    stat->major_faults = fields[MAJOR_FAULTS];
    stat->cpu_ns = (fields[USER] + fields[SYSTEM]) * clock_tick_ns();
    stat->system_ns = fields[SYSTEM] * clock_tick_ns();
    stat->reaped_ns = (fields[REAPED_USER] + fields[REAPED_SYSTEM]) * clock_tick_ns();
    stat->started_ns = fields[STARTED] * clock_tick_ns();
    return true;
}

struct task_schedule task_schedule(int32_t thread)
{
    char text[CALL_TEXT_MAX];
    char *at;
    (void)proc_read(proc_path(thread, "schedstat").text, text, sizeof text);
    uint64_t cpu_ns = strtoull(text, &at, 10);
    return (struct task_schedule){cpu_ns, strtoull(at, NULL, 10)};
}

struct wchan task_wchan(int32_t thread)
{
    struct wchan wchan;
    (void)proc_read(proc_path(thread, "wchan").text, wchan.text, sizeof wchan.text);
    return wchan.text[0] == '0' ? (struct wchan){""} : wchan;
}

int task_open_call(int32_t pid, int32_t thread)
{
    return open(proc_path(pid, "../%d/syscall", thread).text, O_RDONLY | O_CLOEXEC);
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
    struct wchan wchan =
        call->number == SYS_restart_syscall ? task_wchan(thread) : (struct wchan){""};
    if (strstr(wchan.text, "futex"))
        call->number = SYS_futex;
    if (strstr(wchan.text, "nanosleep"))
        call->number = SYS_clock_nanosleep;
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
    bool resumes;
} known_calls[] = {
/* clang-format off */
#define ON_FILE(name) {SYS_##name, #name, true, false}
#define PLAIN(name) {SYS_##name, #name, false, false}
#define RESUMES(name) {SYS_##name, #name, false, true}
    ON_FILE(read), ON_FILE(write), ON_FILE(readv), ON_FILE(writev), ON_FILE(pread64),
    ON_FILE(pwrite64), ON_FILE(preadv), ON_FILE(pwritev), ON_FILE(fsync), ON_FILE(fdatasync),
    ON_FILE(fallocate), ON_FILE(ftruncate), ON_FILE(flock), ON_FILE(fcntl), ON_FILE(ioctl),
    ON_FILE(close), ON_FILE(accept), ON_FILE(accept4), ON_FILE(connect), ON_FILE(recvfrom),
    ON_FILE(recvmsg), ON_FILE(recvmmsg), ON_FILE(sendto), ON_FILE(sendmsg), ON_FILE(sendfile),
    ON_FILE(splice), ON_FILE(getdents64), ON_FILE(syncfs), ON_FILE(sendmmsg),
    ON_FILE(copy_file_range), PLAIN(renameat2), PLAIN(statx), PLAIN(mprotect),
    PLAIN(openat), PLAIN(newfstatat), PLAIN(unlinkat),
    PLAIN(sync), PLAIN(msync), PLAIN(mmap), PLAIN(munmap), PLAIN(madvise), PLAIN(epoll_pwait),
    PLAIN(clone), PLAIN(rt_sigtimedwait), PLAIN(io_getevents), PLAIN(msgrcv), PLAIN(msgsnd),
    PLAIN(mq_timedreceive), PLAIN(getrandom), RESUMES(futex), RESUMES(nanosleep),
    RESUMES(clock_nanosleep), RESUMES(ppoll), RESUMES(pselect6), RESUMES(wait4), RESUMES(waitid),
    RESUMES(rt_sigsuspend), RESUMES(restart_syscall),
#ifdef SYS_semtimedop
    PLAIN(semtimedop),
#endif
#ifdef SYS_io_uring_enter
    PLAIN(io_uring_enter),
#endif
#ifdef SYS_poll /* newer CPUs have none of these */
    RESUMES(poll), RESUMES(select), RESUMES(pause), PLAIN(epoll_wait), PLAIN(open), PLAIN(vfork),
    PLAIN(rename), PLAIN(unlink),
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

bool descriptor_read(int32_t thread, int number, struct descriptor *descriptor)
{
    char *path = descriptor->path;
    ssize_t length = readlink(proc_path(thread, "fd/%d", number).text, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    bool is_device = strncmp(path, "/dev/", 5) == 0 && strncmp(path, "/dev/shm/", 9) != 0;
    descriptor->type = path[0] == '/' && !is_device ? DESCRIPTOR_FILE : DESCRIPTOR_OTHER;
    if (strncmp(path, "pipe:", 5) == 0)
        descriptor->type = DESCRIPTOR_PIPE;
    if (strncmp(path, "socket:", 7) == 0)
        descriptor->type = DESCRIPTOR_SOCKET;
    return length > 0;
}

bool call_descriptor(int32_t thread, const struct task_call *call, struct descriptor *descriptor)
{
    const struct known_call *known = call->pc ? find_call(call->number) : NULL;
    return known && known->on_file && descriptor_read(thread, (int)call->arguments[0], descriptor);
}

bool call_resumes(int32_t thread, const struct task_call *call)
{
    const struct known_call *known = find_call(call->number);
    struct descriptor file;
    return (known && known->resumes) ||
           (call->number == SYS_read && call_descriptor(thread, call, &file) &&
            file.type == DESCRIPTOR_PIPE);
}

bool call_locks_file(const struct task_call *call)
{
    int command = (int)call->arguments[1];
    return call->pc &&
           (call->number == SYS_flock ||
            (call->number == SYS_fcntl && (command == F_SETLKW || command == F_OFD_SETLKW)));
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
    struct stat owner;
    long scope;
    (void)kernel_setting("kernel/yama/ptrace_scope", &scope);
    if (scope >= 3)
        return copy_text("kernel.yama.ptrace_scope is 3, which forbids all tracing until a reboot");
    if (geteuid() == 0)
        return copy_text("root lacks CAP_SYS_PTRACE here (in Docker, be the process's user, look "
                         "from the host, or add --cap-add SYS_PTRACE), or a security module "
                         "forbids tracing");
    const char *user =
        proc_read(proc_path(pid, "status").text, text, sizeof text) ? strstr(text, "\nUid:") : NULL;
    if (!user || strtoul(user + strlen("\nUid:"), NULL, 10) != geteuid())
        return copy_text("it is another user's process; be that user, or root");
    if (scope > 0)
        return format_text("kernel.yama.ptrace_scope is %ld; be root, or set it to 0", scope);
    if (stat(proc_path(pid, "mem").text, &owner) == 0 && owner.st_uid != geteuid())
        return copy_text("it is not dumpable (it changed its user, or cleared PR_SET_DUMPABLE); "
                         "be root");
    return copy_text("it has a group or capabilities that we lack, or a security module forbids "
                     "tracing; be root");
}
