#include "tools/sampler/observer.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/model/assembly.h"
#include "tools/postgres/server.h"
#include "tools/sampler/sampler.h"
#include "tools/segment/snapshot.h"

struct observer {
    int segment; /* or -1 */
    int32_t pid;
    struct task_status status; /* of a process without a profile */
    struct sampler *sampler;   /* NULL if the program had finished */
    struct pg_server *server;  /* NULL unless it is PostgreSQL */
    struct snapshot *earlier;
    struct snapshot *later;
    uint64_t started_ns;
    uint64_t marks_ns[2]; /* the last, and the one before; 0 until then */
};

bool target_open_or_process(struct target *target, const char *name, bool live, int32_t *pid,
                            char error[ERROR_MAX])
{
    uint64_t number;
    struct task_status status;
    struct summary summary;
    bool opened = target_open(target, name, error);
    *pid = 0;
    if ((!opened || (live && !target->saved && !program_is_running(target->file))) &&
        pg_find_server(name, pid, error)) {
        target_close(target);
        return true;
    }
    if (!name || !parse_count(name, &number) || number > INT32_MAX ||
        !task_read_status((int32_t)number, &status))
        return opened;
    if (opened && (target->saved || (segment_read_summary(target->file, &summary) &&
                                     strcmp(summary.name, name) == 0)))
        return true; /* the number is the name of a file or of a profile */
    *pid = status.pid;
    /* A finished profile is what the pid ran before an exec, or in an earlier life. */
    if (opened && live && !program_is_running(target->file) && status.state != 'Z')
        target_close(target);
    return true;
}

static bool may_trace(int32_t pid)
{
    struct ids threads = process_threads(pid);
    struct task_call call;
    bool may = false;
    for (size_t i = 0; i < threads.count && !may; i++)
        may = task_call_now(pid, threads.items[i], &call);
    free(threads.items);
    return may;
}

struct observer *observer_start(const struct target *target, int32_t pid, char error[ERROR_MAX])
{
    struct observer observer = {.segment = target->file, .pid = pid};
    observer.server = pg_server_open(target->file, pid);
    /* A server without the library says more about its own waits than /proc does. */
    const bool asked = pg_server_watch(observer.server, error) && target->file < 0;
    if (target->file < 0 && !task_read_status(pid, &observer.status))
        (void)strcpy(observer.status.name, "postgres");
    if (target->file < 0 && !asked && !may_trace(pid)) {
        char *obstacle = trace_obstacle(pid);
        if (pid != 0)
            set_error(error,
                      "process %d has no profile that we can read, and cannot be sampled: %s%s",
                      pid, obstacle, observer.server ? "; --connect needs only a login" : "");
        free(obstacle);
        pg_server_close(observer.server);
        return NULL;
    }
    if (!asked && observer_sees_it_running(&observer)) {
        observer.sampler = sampler_start(family_of(target->file, pid), target->file >= 0);
        sampler_set_pace(observer.sampler, PACE_HASTY);
    }
    observer.started_ns = monotonic_ns();
    return copy_array(&observer, 1, sizeof observer);
}

void observer_free(struct observer *observer)
{
    if (!observer)
        return;
    sampler_free(observer->sampler);
    pg_server_close(observer->server);
    snapshot_free(observer->earlier);
    snapshot_free(observer->later);
    free(observer);
}

void observer_be_thrifty(struct observer *observer)
{
    if (observer->sampler)
        sampler_set_pace(observer->sampler, PACE_THRIFTY);
}

bool observer_sees_it_running(const struct observer *observer)
{
    struct task_status status;
    if (observer->segment >= 0)
        return program_is_running(observer->segment);
    if (!task_read_status(observer->pid, &status))
        return observer->pid == 0; /* a server that only --connect reaches */
    /* The first thread may have left the others to go on. */
    struct ids threads = status.state == 'Z' ? process_threads(observer->pid) : (struct ids){0};
    free(threads.items);
    return status.state != 'Z' || threads.count > 1;
}

bool observer_mark(struct observer *observer, char error[ERROR_MAX])
{
    struct snapshot *latest =
        observer->segment >= 0 ? snapshot_take(observer->segment, error) : NULL;
    if (observer->segment >= 0 && !latest)
        return false;
    snapshot_free(observer->earlier);
    observer->earlier = observer->later;
    observer->later = latest;
    observer->marks_ns[1] = observer->marks_ns[0];
    observer->marks_ns[0] = monotonic_ns();
    if (observer->sampler)
        sampler_mark(observer->sampler);
    pg_server_mark(observer->server);
    return true;
}

struct profile *profile_of_bare_process(const char *program, int32_t pid, uint64_t duration_ns)
{
    struct timespec now;
    struct profile *profile = profile_new();
    (void)clock_gettime(CLOCK_REALTIME, &now);
    profile->program = pool_text(profile->pool, *program ? program : "unknown");
    profile->name = pool_take_text(profile->pool, format_text("%s.%d", profile->program, pid));
    profile->backend = "native";
    profile->pid = pid;
    profile->cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
    profile->merged = 1;
    profile->duration_ns = duration_ns;
    profile->started_unix_ns =
        (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec - duration_ns;
    profile_warn(profile, "no_profile",
                 "The process has no profile, so it was sampled from outside. Times are estimates, "
                 "and spinning and rare waits are not seen; libspinshim.so would record those.");
    return profile;
}

/* The profile goes back further than the samples do. */
static void note_short_sampling(const struct observer *observer, struct profile *profile)
{
    struct unit_text length = human_time(observer->marks_ns[0] - observer->started_ns);
    bool found = false;
    for (size_t i = 0; i < profile->site_count; i++)
        found |= profile->sites[i].sampled && profile->sites[i].class != CLASS_IDLE;
    if (found)
        profile_warn(profile, "sampled_briefly",
                     "Sampled sites cover only the last %s, and the others the whole run. "
                     "--interval measures them alike.",
                     length.text);
    if (!profile->sampling_note)
        profile->sampling_note = pool_take_text(
            profile->pool,
            format_text("Waits that bypass the hooks were looked for only in the last %s.",
                        length.text));
}

struct profile *observer_profile(const struct observer *observer, bool window)
{
    struct profile *profile;
    window &= observer->marks_ns[1] != 0;
    if (observer->segment >= 0) {
        profile = profile_between(window ? observer->earlier : NULL, observer->later, 0);
    } else {
        profile = profile_of_bare_process(
            observer->status.name, observer->pid,
            observer->marks_ns[0] - (window ? observer->marks_ns[1] : observer->started_ns));
        profile->window = window;
        profile->running = observer_sees_it_running(observer);
    }
    if (observer->sampler)
        sampler_add_to(observer->sampler, profile);
    if (observer->segment >= 0 && !window && profile->unseen_futex_ns != UNMEASURED)
        note_short_sampling(observer, profile);
    pg_server_add_to(observer->server, profile);
    return profile;
}
