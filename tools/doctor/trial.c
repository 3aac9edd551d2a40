#include "tools/doctor/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/cli/memory.h"

enum {
    PATIENCE_SECONDS = 20,
    OUTPUT_MAX = 1 << 18
};

static _Noreturn void become(const char *path, const char *const words[], char *const environment[],
                             int output)
{
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    (void)signal(SIGALRM, SIG_DFL);
    (void)alarm(PATIENCE_SECONDS);
    if (dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0)
        (void)execve(path, (char *const *)words, environment);
    perror(path);
    _exit(1);
}

char *trial_run(const char *path, const char *const words[], char *const environment[],
                bool *succeeded)
{
    int ends[2];
    *succeeded = false;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return format_text("cannot make a pipe: %s", strerror(errno));
    (void)fflush(stdout);
    (void)signal(SIGCHLD, SIG_DFL); /* if it is inherited as ignored, the status is lost */
    pid_t child = fork();
    if (child == 0)
        become(path, words, environment, ends[1]);
    char *output = allocate(OUTPUT_MAX + 1, 1);
    if (child < 0)
        (void)snprintf(output, OUTPUT_MAX, "cannot fork: %s", strerror(errno));
    (void)close(ends[1]);
    ssize_t got;
    for (size_t used = 0; (got = read(ends[0], output + used, OUTPUT_MAX - used)) > 0;)
        used += (size_t)got;
    (void)close(ends[0]);
    int status = 0;
    *succeeded = child > 0 && waitpid(child, &status, 0) == child && status == 0;
    if (WIFSIGNALED(status) && !output[0])
        (void)snprintf(output, OUTPUT_MAX, "%s", strsignal(WTERMSIG(status)));
    return output;
}
