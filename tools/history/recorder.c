#include "tools/history/recorder.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/cli/when.h"
#include "tools/sampler/observer.h"
#include "tools/target/listing.h"

/* Start-ups remove finished profiles, so new ones are opened this soon. */
#define GLANCE_US (US_PER_SECOND / 20)
/* A look that comes this soon after a whole second counts as on it. */
#define PUNCTUAL_US (US_PER_SECOND / 20)
/* A program that began so shortly before the recorder is recorded from its beginning. */
#define HEAD_START_US (2 * US_PER_SECOND)

enum {
    REUSED_BYTES = 32 << 20
};

struct followed {
    ino_t inode;
    uint64_t started_unix_ns;
    struct target target; /* its file is -1 once there is nothing more to record */
    struct observer *observer;
    struct run run;
    bool is_new; /* all that it has done is still to be recorded */
    bool listed; /* in the last walk of the folder */
};

struct recorder {
    struct writer writer;
    struct followed *programs;
    size_t program_count;
    struct timespec folder_changed;
    uint64_t looked_us;      /* the end of the last look */
    uint64_t looked_ns;      /* the same moment by the monotonic clock */
    uint64_t new_from_us;    /* programs that began since then have had no look */
    char trouble[ERROR_MAX]; /* the last that was told of */
};

static void let_go(struct followed *program)
{
    observer_free(program->observer);
    target_close(&program->target);
    free((void *)program->run.name);
    free(program->run.backend);
    program->observer = NULL;
    program->run = (struct run){0};
}

/* An earlier recorder may have had the program's first moments. */
static bool is_recorded(struct recorder *recorder, const struct followed *program)
{
    return json_array_size(sql(&recorder->writer.database,
                               "SELECT 1 FROM runs WHERE name = ?1 AND from_unix_us = ?2", "[s I]",
                               program->run.name, program->run.started_us)) > 0;
}

static void notice(const struct folder_entry *entry, void *context)
{
    struct recorder *recorder = context;
    const struct summary *summary = &entry->summary;
    for (size_t i = 0; i < recorder->program_count; i++) {
        struct followed *known = &recorder->programs[i];
        if (known->inode == entry->status.st_ino &&
            known->started_unix_ns == summary->started_unix_ns) {
            known->listed = true;
            return;
        }
    }
    const int file = entry->readable ? fcntl(entry->file, F_DUPFD_CLOEXEC, 0) : -1;
    if (file < 0) {
        recorder->folder_changed.tv_sec *= !entry->running; /* its header comes last; look again */
        return;
    }
    const char *name = summary->flags & HEADER_NAMED ? summary->name : summary->program;
    recorder->programs =
        grow(recorder->programs, recorder->program_count, sizeof *recorder->programs);
    struct followed *program = &recorder->programs[recorder->program_count++];
    *program = (struct followed){.inode = entry->status.st_ino,
                                 .started_unix_ns = summary->started_unix_ns,
                                 .target.file = file,
                                 .run = {.name = text_utf8(*name ? name : "unknown"),
                                         .uid = entry->status.st_uid,
                                         .started_us = summary->started_unix_ns / NS_PER_US},
                                 .listed = true};
    program->is_new =
        program->run.started_us >= recorder->new_from_us && !is_recorded(recorder, program);
    if (!entry->running && !(program->is_new && summary->contended))
        let_go(program);
}

static void walk(struct recorder *recorder)
{
    size_t kept = 0;
    for (size_t i = 0; i < recorder->program_count; i++)
        recorder->programs[i].listed = false;
    const bool failed = folder_walk(segment_folder(), notice, recorder) != 0;
    for (size_t i = 0; i < recorder->program_count; i++) {
        const struct followed *program = &recorder->programs[i];
        if (failed || program->listed || program->target.file >= 0)
            memmove(&recorder->programs[kept++], program, sizeof *program);
    }
    recorder->program_count = kept;
}

static void glance(struct recorder *recorder)
{
    struct stat status;
    if (stat(folder_home(segment_folder()).path, &status) == 0 &&
        memcmp(&status.st_mtim, &recorder->folder_changed, sizeof status.st_mtim) != 0) {
        recorder->folder_changed = status.st_mtim;
        walk(recorder);
    }
}

/* A program's times go by its own monotonic clock, which misses suspends and steps of the date. */
static void set_clock(struct profile *profile, uint64_t until_us)
{
    const uint64_t step_us =
        until_us - (profile->started_unix_ns + profile->duration_ns) / NS_PER_US;
    if (!profile->running || (uint64_t)llabs((long long)step_us) < US_PER_SECOND)
        return;
    profile->started_unix_ns += step_us * NS_PER_US;
    for (size_t i = 0; i < profile->stall_count; i++)
        profile->stalls[i].started_unix_us += step_us;
    for (size_t i = 0; i < profile->blocking.row_count; i++)
        profile->blocking.rows[i].last_unix_us += step_us;
    for (size_t i = 0; i < profile->blocking.deadlock_count; i++)
        profile->blocking.deadlocks[i].unix_us += step_us;
}

/* False once there is nothing more to record. */
static bool look_at(struct recorder *recorder, struct followed *program, struct period period)
{
    char error[ERROR_MAX];
    struct summary summary;
    const bool first = !program->observer;
    if (first && !program_is_running(program->target.file) &&
        !(program->is_new && segment_read_summary(program->target.file, &summary) &&
          summary.contended))
        return false;
    if (first && (program->observer = observer_start(&program->target, 0, error)))
        observer_be_thrifty(program->observer);
    if (!program->observer || !observer_mark(program->observer, error)) {
        complain("%s is no longer recorded: %s", program->run.name, error);
        return false;
    }
    if (first && !program->is_new)
        return true; /* when it did all that is not known */
    struct profile *profile = observer_profile(program->observer, true);
    const bool running = profile->running;
    const uint64_t ended_us = (profile->started_unix_ns + profile->duration_ns) / NS_PER_US;
    set_clock(profile, unix_now_us());
    if (first) {
        period.from_us = program->run.started_us;
        profile->sampling_note = NULL; /* it would tell of a moment's sampling */
    }
    if (!running && profile->duration_ns != UNMEASURED && ended_us < period.until_us)
        period.until_us = ended_us;
    if (period.until_us <= period.from_us)
        period.until_us = period.from_us + 1;
    writer_add(&recorder->writer, &program->run, profile, period);
    profile_free(profile);
    return running;
}

/* What can still be read of a damaged file stays, under another name. */
static bool start_afresh(struct database *database, char error[ERROR_MAX])
{
    char *path = copy_text(database->path);
    char *aside = format_text("%s.damaged", path);
    complain("%s; moving it to %s, and beginning a new one", error, aside);
    database_close(database);
    static const char *const suffixes[] = {"-shm", "-wal", ""};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *from = format_text("%s%s", path, suffixes[i]);
        char *to = format_text("%s%s", aside, suffixes[i]);
        if (rename(from, to) != 0)
            (void)unlink(to);
        free(from);
        free(to);
    }
    const bool opened = database_open(database, path, true, error);
    free(path);
    free(aside);
    return opened;
}

static void look(struct recorder *recorder)
{
    char error[ERROR_MAX] = "";
    const uint64_t now_us = unix_now_us();
    const uint64_t now_ns = monotonic_ns();
    const uint64_t passed_us = (now_ns - recorder->looked_ns) / NS_PER_US;
    struct period period = {recorder->looked_us, now_us};
    if (now_us % US_PER_SECOND < PUNCTUAL_US && now_us - now_us % US_PER_SECOND > period.from_us)
        period.until_us -= now_us % US_PER_SECOND;
    if (now_us < period.from_us ||
        (uint64_t)llabs((long long)(now_us - period.from_us - passed_us)) > US_PER_SECOND)
        period.from_us = period.until_us - passed_us; /* the date was set */
    walk(recorder);
    writer_begin(&recorder->writer, period);
    for (size_t i = 0; i < recorder->program_count; i++) {
        struct followed *program = &recorder->programs[i];
        if (program->target.file >= 0 && !look_at(recorder, program, period))
            let_go(program);
    }
    recorder->looked_us = period.until_us;
    recorder->looked_ns = now_ns;
    recorder->new_from_us = period.until_us - HEAD_START_US;
    if (!writer_end(&recorder->writer, period.until_us, error)) {
        for (size_t i = 0; i < recorder->program_count; i++)
            recorder->programs[i].run.described_us = 0;
        if (recorder->writer.database.damaged && start_afresh(&recorder->writer.database, error))
            return;
    }
    if (error[0] && strcmp(error, recorder->trouble) != 0)
        complain("%s; this time will show as a gap", error);
    else if (!error[0] && recorder->trouble[0])
        complain("the history is being written again");
    memcpy(recorder->trouble, error, ERROR_MAX);
}

struct recorder *recorder_start(const char *path, struct history_limits limits, bool *taken,
                                char error[ERROR_MAX])
{
    struct recorder *recorder = allocate(1, sizeof *recorder);
    struct database *database = &recorder->writer.database;
    recorder->writer.limits = limits;
    /* Each look needs much the same memory, and fresh pages would take a third of its time. */
    (void)mallopt(M_MMAP_THRESHOLD, REUSED_BYTES);
    (void)mallopt(M_TRIM_THRESHOLD, REUSED_BYTES);
    if (!database_open(database, path, true, error) &&
        !(database->damaged && start_afresh(database, error))) {
        *taken = database->taken;
        database_close(database);
        free(recorder);
        return NULL;
    }
    recorder->looked_us = unix_now_us();
    recorder->looked_ns = monotonic_ns();
    recorder->new_from_us = recorder->looked_us - HEAD_START_US;
    look(recorder);
    return recorder;
}

uint64_t recorder_step(struct recorder *recorder)
{
    if (unix_now_us() / US_PER_SECOND != recorder->looked_us / US_PER_SECOND)
        look(recorder);
    else
        glance(recorder);
    return (GLANCE_US - unix_now_us() % GLANCE_US) * NS_PER_US;
}

void recorder_stop(struct recorder *recorder)
{
    look(recorder);
    for (size_t i = 0; i < recorder->program_count; i++)
        let_go(&recorder->programs[i]);
    database_close(&recorder->writer.database);
    free(recorder->programs);
    free(recorder);
}
