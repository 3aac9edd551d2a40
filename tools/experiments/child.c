#include "tools/experiments/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"

/* Time for a script's trap to stop what it started, between SIGTERM and SIGKILL. */
#define GRACE_NS (2 * NS_PER_SECOND)

enum {
    OUTPUT_MAX = 16 << 20,
    READ_SIZE = 64 << 10,
    READS_AFTER_EXIT = 16, /* they empty the largest pipe, and a daemon may write for ever */
    TAIL_LINES = 20,
    TAIL_BYTES = 4000
};

static int signals = -1;
static sigset_t original_mask;
static bool interrupted;

struct running {
    pid_t pid;
    int pipe; /* -1 once it has closed */
    char *output;
    size_t length;
    int status;
    uint64_t ended_ns; /* 0 until then */
};

bool children_begin(char error[ERROR_MAX])
{
    /* A Ctrl-Z would add to one run's wall time, and SIGPIPE would skip the tidying up. */
    static const int caught[] = {SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGPIPE, SIGTSTP};
    sigset_t mask;
    sigemptyset(&mask);
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaddset(&mask, caught[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&mask, SIGHUP); /* unless under nohup */
    signals = signalfd(-1, &mask, SFD_NONBLOCK | SFD_CLOEXEC);
    if (signals < 0)
        return set_error(error, "cannot watch for signals: %s", strerror(errno));
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &mask, &original_mask);
    /* A server that a script starts and stops is then ours to reap, and its CPU time counts. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return true;
}

bool children_interrupted(void)
{
    struct signalfd_siginfo info;
    while (signals >= 0 && read(signals, &info, sizeof info) == sizeof info)
        interrupted |=
            info.ssi_signo != SIGCHLD && info.ssi_signo != SIGTSTP && info.ssi_signo != SIGPIPE;
    return interrupted;
}

void children_end(void)
{
    children_interrupted();
    close(signals);
    signals = -1;
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
}

/* Returns 0 or an errno. */
static int start(char *const command[], char *const environment[], struct running *running)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    running->pipe = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &original_mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    int failure =
        posix_spawnp(&running->pid, command[0], &actions, &attributes, command, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return failure;
}

/* False when there is nothing to read just now. */
static bool read_output(struct running *running)
{
    if (running->length + READ_SIZE >= OUTPUT_MAX) {
        char *middle = running->output + OUTPUT_MAX / 2;
        memmove(middle, running->output + running->length - OUTPUT_MAX / 4, OUTPUT_MAX / 4);
        memset(middle - 1, '\n', 2);
        running->length = OUTPUT_MAX / 2 + OUTPUT_MAX / 4;
    }
    ssize_t count = read(running->pipe, running->output + running->length, READ_SIZE);
    if (count == 0) {
        close(running->pipe);
        running->pipe = -1;
    }
    for (ssize_t i = 0; i < count; i++, running->length++) {
        if (running->output[running->length] == '\0')
            running->output[running->length] = ' ';
    }
    return count > 0;
}

/* Sleeps until there is output or a signal, and deals with it. False if the deadline has passed. */
static bool attend(struct running *running, uint64_t deadline_ns)
{
    uint64_t now = monotonic_ns();
    if (now >= deadline_ns)
        return false;
    uint64_t left = deadline_ns - now;
    struct timespec timeout = {(time_t)(left / NS_PER_SECOND), (long)(left % NS_PER_SECOND)};
    struct pollfd files[] = {{signals, POLLIN, 0}, {running->pipe, POLLIN, 0}};
    ppoll(files, COUNT_OF(files), &timeout, NULL);
    if (files[1].revents)
        read_output(running);
    children_interrupted();
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == running->pid) {
            running->status = status;
            running->ended_ns = monotonic_ns();
        }
    }
    return true;
}

/* Anything left over would run beside the next arm, or serve it with the wrong backend. */
static void end_group(struct running *running)
{
    static const int steps[] = {SIGTERM, SIGKILL};
    for (size_t i = 0; i < COUNT_OF(steps) && kill(-running->pid, steps[i]) == 0; i++) {
        uint64_t deadline = monotonic_ns() + GRACE_NS;
        while (kill(-running->pid, 0) == 0 && attend(running, deadline))
            ;
    }
}

static uint64_t children_cpu_ns(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_SECOND +
           (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

static enum child_end describe(const struct running *running, uint64_t timeout_ns, char *problem)
{
    if (!running->ended_ns && interrupted) {
        set_error(problem, "was interrupted");
        return CHILD_INTERRUPTED;
    }
    if (!running->ended_ns)
        set_error(problem, "timed out after %s and was killed", human_time(timeout_ns).text);
    else if (WIFSIGNALED(running->status))
        set_error(problem, "was killed by signal %d (%s)", WTERMSIG(running->status),
                  strsignal(WTERMSIG(running->status)));
    else if (WEXITSTATUS(running->status) != 0)
        set_error(problem, "exited with status %d", WEXITSTATUS(running->status));
    else
        return CHILD_DONE;
    return CHILD_FAILED;
}

void child_run(char *const command[], char *const environment[], uint64_t timeout_ns,
               struct child *child)
{
    struct running running = {.pipe = -1, .output = must(malloc(OUTPUT_MAX))};
    uint64_t cpu_before = children_cpu_ns();
    uint64_t started = monotonic_ns();
    *child = (struct child){.end = CHILD_UNSTARTED};
    int failure = start(command, environment, &running);
    if (failure) {
        set_error(child->problem, "cannot run '%s': %s", command[0], strerror(failure));
    } else {
        while (!running.ended_ns && !interrupted && attend(&running, started + timeout_ns))
            ;
        child->wall_ns = (running.ended_ns ? running.ended_ns : monotonic_ns()) - started;
        child->end = describe(&running, timeout_ns, child->problem);
        end_group(&running);
        for (unsigned i = 0; i < READS_AFTER_EXIT && read_output(&running); i++)
            ;
        child->cpu_ns = children_cpu_ns() - cpu_before;
    }
    if (running.pipe >= 0)
        close(running.pipe);
    running.output[running.length] = '\0';
    child->output = running.output;
}

char *output_tail(const char *output)
{
    const char *end = output + strlen(output);
    const char *start = end;
    for (unsigned lines = 0; start > output && end - start < TAIL_BYTES; start--) {
        if (start[-1] == '\n' && ++lines > TAIL_LINES)
            break;
    }
    return format_text("%s%s", start > output ? "...\n" : "", start);
}

void output_show(const char *output)
{
    while (*output) {
        size_t length = strcspn(output, "\n");
        char *line = must(strndup(output, length));
        for (char *tab = line; (tab = strchr(tab, '\t'));)
            *tab = ' ';
        fprintf(stderr, "  | %s\n", text_terminal(line).text);
        free(line);
        output += length + (output[length] == '\n');
    }
}
