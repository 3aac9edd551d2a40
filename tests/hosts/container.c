/*
 * Runs a command under a filter of the shape of Docker's default: an allow-list that is installed
 * with privilege, and whose default is an error.
 *
 *     container [errno|kill] [fork|exec|init] [NUMBER...] COMMAND...
 *
 * The numbers are the calls that are left off the list. `fork` starts the command as a child, as a
 * shell in the container would; `exec` becomes it; `init` first runs a child, as an entry point
 * does.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CALLS = 460,
    STATUS_SKIPPED = 77
};

static int wait_for(pid_t child)
{
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(int count, char **words)
{
    static struct sock_filter program[2 * CALLS + 2] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    static char refused[CALLS];
    unsigned short length = 1;
    if (count < 4)
        return 2;
    char **command = words + 3;
    for (; **command >= '0' && **command <= '9'; command++)
        refused[strtoul(*command, NULL, 10) % CALLS] = 1;
    for (unsigned number = 0; number < CALLS; number++) {
        if (refused[number])
            continue;
        program[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
        program[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    }
    program[length++] = (struct sock_filter)BPF_STMT(
        BPF_RET | BPF_K,
        strcmp(words[1], "kill") == 0 ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM);
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){length, program})) {
        perror("a filter cannot be installed without privilege");
        return STATUS_SKIPPED;
    }
    if (strcmp(words[2], "exec") != 0) {
        const pid_t child = fork();
        if (strcmp(words[2], "fork") == 0 && child != 0)
            return wait_for(child);
        if (strcmp(words[2], "init") == 0 && (child == 0 || wait_for(child) != 0))
            return 0;
    }
    execvp(command[0], command);
    return 127;
}
