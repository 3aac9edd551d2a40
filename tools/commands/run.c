#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/catalogue.h"
#include "profile/folder.h"
#include "tools/cli/memory.h"
#include "tools/cli/output.h"
#include "tools/cli/preload.h"
#include "tools/cli/units.h"
#include "tools/commands/commands.h"
#include "tools/commands/reporting.h"
#include "tools/sampler/command_watch.h"
#include "tools/sampler/observer.h"
#include "tools/segment/overrides.h"
#include "tools/symbols/program.h"
#include "tools/target/group.h"
#include "tools/target/listing.h"

/* As in the shell. */
enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128
};

static char **environment_for(const struct arguments *arguments, const char *library,
                              const char *group)
{
    const char *const values[][2] = {
        {"GROUP", group},
        {"BACKEND", argument_text(arguments, "backend")},
        {"NAME", argument_text(arguments, "name")},
        {"STACKS", argument_text(arguments, "stacks") ? "on" : NULL},
        {"PROFILE", argument_text(arguments, "full") ? "full" : NULL},
    };
    char **settings = allocate(COUNT_OF(values) + 1, sizeof *settings);
    for (size_t i = 0, count = 0; i < COUNT_OF(values); i++) {
        if (values[i][1])
            settings[count++] = format_text("SPINSHIM_%s=%s", values[i][0], values[i][1]);
    }
    char **environment = preload_environment(library, (const char *const *)settings);
    environment_free(settings);
    return environment;
}

/* The child's pid, or -1 with errno set. It gets the signal mask and actions that we were given. */
static pid_t start(char **words, char **environment, const sigset_t *mask)
{
    int report[2];
    int error = 0;
    struct sigaction inherited;
    if (pipe2(report, O_CLOEXEC) != 0)
        return -1;
    /* With SIGCHLD ignored, the kernel would throw the exit status away. */
    (void)sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited);
    pid_t child = fork();
    if (child == 0) {
        (void)sigaction(SIGCHLD, &inherited, NULL);
        (void)sigprocmask(SIG_SETMASK, mask, NULL);
        (void)execvpe(words[0], words, environment);
        error = errno;
        _exit(write(report[1], &error, sizeof error) > 0 ? EXIT_FAILED : EXIT_NOT_EXECUTABLE);
    }
    error = child < 0 ? errno : 0;
    (void)close(report[1]);
    if (read(report[0], &error, sizeof error) > 0)
        (void)waitpid(child, NULL, 0);
    (void)close(report[0]);
    errno = error;
    return error ? -1 : child;
}

static int await(pid_t child, const sigset_t *signals, struct group *group,
                 struct command_watch *watch)
{
    int status = 0;
    command_watch_begin(watch, child);
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigtimedwait(signals, &info, &(struct timespec){0, GROUP_COLLECT_NS});
        if (number < 0) {
            group_collect(group);
            command_watch_listen(watch);
        }
        if (number < 0 || number == SIGCHLD)
            continue;
        /* A terminal signals the child as well, except that it hangs up on the leader alone. */
        if (info.si_code == SI_KERNEL ? number == SIGHUP && getsid(0) == getpid()
                                      : info.si_pid != child)
            (void)kill(child, number);
    }
    command_watch_end(watch);
    return status;
}

/* The wait status, or -1 with errno set. Signals that would end us go to the child instead. */
static int supervise(char **words, char **environment, struct group *group,
                     struct command_watch *watch, pid_t *child)
{
    static const int passed_on[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigset_t before;
    (void)sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        (void)sigaddset(&signals, passed_on[i]);
    (void)sigprocmask(SIG_BLOCK, &signals, &before);
    *child = start(words, environment, &before);
    if (*child < 0)
        return -1;
    int status = await(*child, &signals, group, watch);
    /* What has already come was meant for the child; from here on, a signal stops the report. */
    while (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0)
        continue;
    (void)signal(SIGPIPE, SIG_IGN);
    (void)sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

static void explain_absence(const char *program, bool switched_off, int error)
{
    const char *obstacle = preload_obstacle(program);
    if (switched_off)
        complain("no profile was made, because SPINSHIM_PROFILE is off");
    else if (obstacle)
        complain("no profile was made: %s %s, so LD_PRELOAD cannot reach it", program, obstacle);
    else if (error != 0)
        complain("no profile was made: cannot write in %s: %s (SPINSHIM_DIR sets the folder)",
                 folder_home(segment_folder()).path, strerror(error));
    else
        complain("no profile was found: %s ended before the library started, or kept it from "
                 "making one, or removed it; try 'spinshim doctor %s'",
                 program, program);
}

/* A program without a profile, such as a static one, may still have been seen to sleep. */
static void report_samples(const char *program, pid_t child, struct command_watch *watch,
                           uint64_t duration_ns, const struct format_options *options)
{
    struct profile *profile = profile_of_bare_process(basename(program), child, duration_ns);
    command_watch_add_to(watch, profile);
    if (profile->wait_ns > 0 || profile_class(profile, CLASS_UNKNOWN).count > 0)
        (void)text_write(stderr, profile, options);
    profile_free(profile);
}

/* False if a file was asked for and not written. */
static bool report(const struct arguments *arguments, struct group *group,
                   struct command_watch *watch, pid_t child, uint64_t duration_ns)
{
    const char *path = argument_text(arguments, "output");
    const char *program = arguments->operands[0];
    const struct format *format = chosen_format(arguments, path ? "json" : "text");
    struct format_options options = chosen_options(arguments);
    struct profile *profile = group_finish(group);
    if (!profile) {
        const char *level = argument_text(arguments, "full") ? NULL : getenv("SPINSHIM_PROFILE");
        explain_absence(program, level && strcasestr(level, "off"), command_watch_absence(watch));
        report_samples(program, child, watch, duration_ns, &options);
        if (path)
            complain("%s was not written", path);
        return !path;
    }
    profile->duration_ns = duration_ns;
    command_watch_add_to(watch, profile);
    /* The default file is a saved profile, which must be whole. */
    bool written = !path || write_profile(profile, format,
                                          argument_text(arguments, "format")
                                              ? &options
                                              : &(struct format_options){.top = SIZE_MAX},
                                          path);
    const char *obstacle = preload_obstacle(program);
    if (obstacle)
        complain("%s %s, so this covers only the programs that it started", program, obstacle);
    (void)(path ? text_write : format->write)(stderr, profile, &options);
    complain_of_unused_overrides(profile);
    profile_free(profile);
    return written;
}

static void check_arguments(const struct arguments *arguments)
{
    struct backend_spec spec;
    char error[SPEC_ERROR_MAX];
    const char *backend = argument_text(arguments, "backend");
    if (backend && !spec_parse(backend, &spec, error))
        usage_error("-b: %s", error);
    if (chosen_format(arguments, "text")->binary && !argument_text(arguments, "output"))
        usage_error("that format is binary; give -o FILE");
    (void)chosen_options(arguments);
}

static int run(const struct arguments *arguments)
{
    char error[ERROR_MAX];
    char serial[NAME_MAX_BYTES];
    char name[sizeof serial + sizeof GROUP_COLLECTED];
    check_arguments(arguments);
    if (!output_possible(argument_text(arguments, "output")))
        return EXIT_FAILED;
    char *library = find_library(error);
    if (!library)
        return fail("%s", error);
    uint64_t started_ns = monotonic_ns();
    group_format(serial, started_ns);
    (void)snprintf(name, sizeof name, "%s" GROUP_COLLECTED, serial);
    struct group *group = group_begin(name, 0);
    char **environment = environment_for(arguments, library, name);
    struct command_watch *watch = command_watch_new(name);
    pid_t child;
    int status = supervise(arguments->operands, environment, group, watch, &child);
    int problem = errno;
    environment_free(environment);
    free(library);
    if (status < 0) {
        profile_free(group_finish(group));
        command_watch_free(watch);
        complain("cannot run '%s': %s", arguments->operands[0], strerror(problem));
        return problem == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
    }
    bool written = report(arguments, group, watch, child, monotonic_ns() - started_ns);
    command_watch_free(watch);
    if (WIFEXITED(status))
        return WEXITSTATUS(status) == EXIT_DONE && !written ? EXIT_FAILED : WEXITSTATUS(status);
    complain("%s was ended by signal %d (%s)", arguments->operands[0], WTERMSIG(status),
             strsignal(WTERMSIG(status)));
    /* A shell leaves a loop on Ctrl-C only if its child died of the signal. */
    if (WTERMSIG(status) == SIGINT && fflush(stdout) == 0)
        (void)raise(SIGINT);
    return EXIT_SIGNAL_BASE + WTERMSIG(status);
}

const struct command run_command = {
    .name = "run",
    .synopsis = "[-b BACKEND] [-o FILE] [OPTION...] -- COMMAND...",
    .summary = "run a command with the library, and report on stderr",
    .details = "The report covers every program that the command starts. The exit status is the\n"
               "command's own. FILE is a saved profile, unless --format says otherwise.\n",
    .examples = "  spinshim run -- ./server --threads 8\n"
                "  spinshim run -b backoff:spins=500 -o after.json -- make check\n"
                "  spinshim run --stacks --format html -o profile.html -- ./server\n",
    .options =
        (const struct command_option[]){
            {"backend", 'b', "BACKEND", "how to wait; see 'spinshim backends'"},
            {"output", 'o', "FILE", "also write the profile to FILE"},
            FORMAT_OPTION,
            {"stacks", 0, NULL, "sample stacks, and note where locks are taken"},
            {"full", 0, NULL, "count every acquisition, and time holds"},
            {"name", 0, "NAME", "the profile's name"},
            TOP_OPTIONS,
            {0},
        },
    .operands_min = 1,
    .operands_max = OPERANDS_COMMAND,
    .run = run,
};
