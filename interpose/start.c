/* Start-up. Until it is over, and if it never runs, every hook passes its call straight on. */
#include "interpose/start.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>

#include "backends/words.h"
#include "interpose/hosts/libc/libc.h"
#include "interpose/hosts/postgres/loader.h"
#include "interpose/hosts/postgres/postgres.h"
#include "interpose/hosts/pthread/mutex_word.h"
#include "interpose/platform/cpus.h"
#include "interpose/platform/modules.h"
#include "interpose/platform/rwlock_bug.h"
#include "interpose/platform/sandbox.h"
#include "interpose/platform/small_file.h"
#include "interpose/platform/symbols.h"
#include "interpose/record/blame.h"
#include "interpose/record/callers.h"
#include "interpose/record/choice.h"
#include "interpose/record/counters/counters.h"
#include "interpose/record/cpu_time.h"
#include "interpose/record/stacks/stacks.h"
#include "interpose/record/thread.h"
#include "profile/absence.h"
#include "profile/arena.h"
#include "profile/folder.h"

enum {
    MESSAGE_MAX = 512
};

/* Making a profile takes milliseconds, so a process that waits 5 s for its turn gives up. */
enum {
    TURN_TRIES = 5000
};

static struct settings settings;
static struct launch launch; /* zeroes until the library starts */

static const char *lookup(const char *name)
{
    return secure_getenv(name);
}

/* A closed pipe, or a log at its size limit, must not end the host with a signal. */
static void write_to_stderr(const char *text, size_t length)
{
    sigset_t signals;
    sigset_t before;
    (void)sigemptyset(&signals);
    (void)sigaddset(&signals, SIGPIPE);
    (void)sigaddset(&signals, SIGXFSZ);
    (void)sigprocmask(SIG_BLOCK, &signals, &before);
    if (write(STDERR_FILENO, text, length) < 0 && (errno == EPIPE || errno == EFBIG))
        (void)sigtimedwait(&signals, NULL, &(struct timespec){0});
    (void)sigprocmask(SIG_SETMASK, &before, NULL);
}

/* Always one line, whatever the value held. */
static void say(const char *name, const char *cause, const char *outcome)
{
    char line[MESSAGE_MAX] = "";
    text_append(line, sizeof line - 1, "spinshim: %s: %s; %s", name, cause, outcome);
    size_t length = strlen(line);
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)line[i] < ' ' || line[i] == '\x7f')
            line[i] = '?';
    }
    line[length++] = '\n';
    write_to_stderr(line, length);
}

static void complain(const char *name, const char *cause)
{
    launch.say(name, cause, "using the default");
}

/* The settings that all the writers of one profile must agree on. */
static uint64_t settings_key(void)
{
    const struct control *control = &settings.control;
    uint64_t key = key_of_text(key_mix(settings.profile, settings.switchable), settings.name);
    for (unsigned i = 0; i < settings.perf.event_count; i++)
        key = key_mix(key, (uint64_t)(settings.perf.events[i] - event_catalogue));
    /* Without switching each goes by its own rules, and the profile can state only one set. */
    for (unsigned i = 0; !settings.switchable && i < control->rule_count; i++) {
        const struct rule *rule = &control->rules[i];
        key = key_of_text(key_mix(key_mix(key, rule->spec), rule->kinds), rule->pattern);
    }
    return key;
}

/* Sets `turn` to a descriptor that keeps the server's other processes out until it is closed. */
static int join_profile(const char *folder, int *turn)
{
    if ((*turn = open(launch.server_lock, O_RDWR | O_CLOEXEC)) < 0)
        return errno;
    for (unsigned tries = 1; flock(*turn, LOCK_EX | LOCK_NB) != 0; tries++) {
        if (errno != EWOULDBLOCK || tries == TURN_TRIES)
            return errno;
        system_nap(MILLISECOND);
    }
    segment.server = launch.server;
    const int error = segment_join(folder, settings.mebibytes, settings_key());
    if (segment.joined)
        (void)flock(*turn, LOCK_UN);
    return error;
}

/* Otherwise `spinshim run` would take this program's silence for an absence of contention. */
static void tell_of_absence(int error)
{
    struct sockaddr_un address;
    struct absence absence = {.error = error};
    const socklen_t length = absence_address(settings.group, &address);
    if (length == 0 || !system_allows(SYS_socket) || !system_allows(SYS_sendto))
        return;
    text_copy(absence.program, sizeof absence.program, launch.program);
    const long file = system_call(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, 0, 0, 0);
    if (file < 0)
        return;
    (void)system_call(SYS_sendto, file, (long)&absence, sizeof absence, MSG_DONTWAIT | MSG_NOSIGNAL,
                      (long)&address, length);
    (void)system_call(SYS_close, file, 0, 0, 0, 0, 0);
}

static void create_profile(int *turn)
{
    const char *folder = settings.folder[0] ? settings.folder : FOLDER_DEFAULT;
    segment.now = system_now;
    segment.may_call = system_allows;
    segment.call = system_call;
    const int error =
        launch.server ? join_profile(folder, turn) : segment_create(folder, settings.mebibytes);
    if (error != 0 && (settings.folder[0] || launch.plugin)) {
        char cause[MESSAGE_MAX] = "";
        text_append(cause, sizeof cause, "cannot make a profile in \"%.200s\": %s",
                    folder_home(folder).path,
                    error == EMEDIUMTYPE ? "it is not a tmpfs" : strerrordesc_np(error));
        launch.say("SPINSHIM_DIR", cause, "running without one");
    }
    if (error != 0) {
        tell_of_absence(error);
        return;
    }
    threads_start();
    if (settings.perf.event_count > 0)
        cpu_time_start();
    if (segment.joined)
        return;
    struct summary *summary = &segment.header->summary;
    summary->flags |= (settings.profile == PROFILE_FULL ? HEADER_FULL : 0U) |
                      (settings.switchable ? HEADER_SWITCHABLE : 0U) |
                      (settings.name[0] ? HEADER_NAMED : 0U);
    summary->cpus = system_state.cpus;
    text_copy(summary->program, sizeof summary->program, launch.program);
    text_copy(summary->group, sizeof summary->group, settings.group);
    text_copy(summary->name, sizeof summary->name, settings.name);
    if (!settings.name[0])
        text_append(summary->name, sizeof summary->name, "%.100s.%d", summary->program,
                    summary->pid);
}

/* Returns MODE_CHAINED if the lock words have to be left alone. */
static uint32_t attach_to_pthread(void)
{
    static const char *const hooks[] = {"pthread_mutex_lock", "pthread_spin_lock",
                                        "pthread_rwlock"};
    char reason[sizeof((struct note *)NULL)->reason] = "";
    if (launch.plugin) {
        note_hook("pthread", NOTE_NOT_DUE, "only LD_PRELOAD brings glibc's locks into view");
        return MODE_CHAINED;
    }
    const char *obstacle = glibc.other_interposer ? NULL : mutex_protocol_obstacle();
    if (!glibc.other_interposer && trylock_loses_sleepers(next()->pthread_rwlock_trywrlock))
        obstacle = "this glibc's rwlocks can hang (its bug 23844)";
    if (glibc.other_interposer)
        text_append(reason, sizeof reason, "%.80s interposes locks too",
                    base_name(glibc.other_interposer));
    if (glibc.other_interposer || obstacle)
        text_append(reason, sizeof reason, "%s, so waits are only timed and no backend applies",
                    obstacle ? obstacle : "");
    for (size_t i = 0; i < sizeof hooks / sizeof *hooks; i++)
        note_hook(hooks[i], reason[0] ? NOTE_FAILED : NOTE_ON, reason);
    return reason[0] ? MODE_CHAINED : 0;
}

/* Only where every sleeper can be made to look again, as store_unlock.h explains. */
static void start_store_unlock(uint32_t mode)
{
    if (!settings.unlocks_by_store)
        return;
    const char *obstacle = mode & MODE_CHAINED      ? "the library does not own the mutexes"
                           : !libc_is_hooked()      ? "glibc's own wait for a mutex is not hooked"
                           : plugins_bypass_hooks() ? "a plugin bypasses the hooks"
                                                    : NULL;
    note_hook("unlock=store", obstacle ? NOTE_FAILED : NOTE_ON, obstacle);
    if (obstacle)
        launch.say("unlock=store", obstacle, "unlocking as usual");
    else
        RELAXED_STORE(&unlock_way, UNLOCK_STORES);
}

static bool has_backend(void)
{
    struct backend_spec spec = {0};
    (void)spec_unpack(settings.control.rules[0].spec, &spec);
    return spec.backend != BACKEND_native || settings.control.rule_count > 1 ||
           settings.unlocks_by_store;
}

static bool look_around(void)
{
    char status[STATUS_MAX];
    (void)small_file_read("/proc/self/status", status, sizeof status);
    cpus_start(status);
    return sandbox_start(status, settings.probing);
}

void library_start(const struct launch *how)
{
    /* The library may load on a glibc before 2.28, which has no C11 threads and other rwlocks. */
    if (!next()->mtx_lock)
        return;
    if (launch.lookup)
        return;
    launch = *how;
    int turn = -1;
    const int saved = errno;
    (void)next();
    settings_parse(&settings, launch.lookup, complain);
    if (!look_around()) {
        errno = saved;
        return;
    }
    if (settings.profile != PROFILE_OFF)
        create_profile(&turn);
    modules_start();
    struct dl_find_object self;
    if (_dl_find_object(&launch, &self) == 0)
        segment_add_span(self.dlfo_map_start,
                         (uintptr_t)self.dlfo_map_end - (uintptr_t)self.dlfo_map_start);
    choice_start(&settings);
    postgres_start();
    uint32_t mode = attach_to_pthread();
    callers_start();
    /* Going without a profile is the cure for a strict filter, so the patch has to yield. */
    const bool may_patch = segment.header || system_allows(SYS_mremap) || sandbox_was_probed();
    settings.unlocks_by_store &= may_patch;
    if (!launch.plugin && may_patch && (segment.header || has_backend()))
        libc_start(settings.libc);
    start_store_unlock(mode);
    if (segment.header) {
        blame_start();
        stacks_start(settings.libunwind);
        counters_start(&settings.perf);
        segment_publish();
        mode |= settings.profile == PROFILE_FULL ? MODE_FULL : 0;
    }
    /* Release: threads that other constructors started see all of the above. */
    atomic_store_explicit(&process_modes, mode, memory_order_release);
    choice_follow_stacks();
    if (turn >= 0)
        (void)close(turn);
    errno = saved;
}

__attribute__((constructor)) void library_start_preloaded(void)
{
    glibc_complete(); /* the hooks need it, even if they only pass calls on */
    /*
     * A set-uid program must neither obey its caller nor leave its addresses in a file. And the
     * command, when it inherits the preload, should not find its own profile the newest.
     */
    if (getauxval(AT_SECURE) != 0 || strcmp(program_invocation_short_name, "spinshim") == 0 ||
        object_of_first_copy() != object_of_library() || postgres_is_loading())
        return;
    library_start(
        &(struct launch){.lookup = lookup, .say = say, .program = program_invocation_short_name});
}

/* The hooks stay on, since other threads and later destructors still lock. */
__attribute__((destructor)) static void note_exit(void)
{
    if (!segment.header || (modes() & MODE_OFF))
        return;
    /* A fork's exit can be the program's end only once the first process has gone. */
    struct header *header = segment.header;
    if (launch.server || process_id() == header->summary.pid ||
        RELAXED_LOAD(&header->summary.exited_ns) != 0) {
        RELAXED_STORE(&header->exited_pid, process_id());
        RELAXED_STORE(&header->summary.exited_ns, system_now());
    }
    thread_end();
}
