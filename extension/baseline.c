/*
 * The profile itself is never reset, because the command and its exporter read it too. The views
 * subtract a copy of its amounts instead, kept in a folder that backups leave out.
 */
#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "utils/memutils.h"

#include "extension/reading.h"

#define BASELINE_FILE PG_STAT_TMP_DIR "/spinshim.baseline"

struct baseline {
    uint64_t started_unix_ns; /* of the profile that it belongs to */
    uint64_t taken_ns;
    uint64_t count; /* of the amounts that follow */
};

void baseline_save(const struct reading *reading)
{
    const struct segment_copy *copy = reading->copy;
    const struct baseline baseline = {copy->header.summary.started_unix_ns, copy->taken_ns,
                                      copy->tally_count + copy->detail_count};
    const char *draft = psprintf(BASELINE_FILE ".%d", MyProcPid);
    FILE *file = AllocateFile(draft, PG_BINARY_W);
    bool done = file && fwrite(&baseline, sizeof baseline, 1, file) == 1 &&
                fwrite(reading->sites, sizeof(struct amounts), copy->tally_count, file) ==
                    copy->tally_count &&
                fwrite(reading->details, sizeof(struct amounts), copy->detail_count, file) ==
                    copy->detail_count;
    done = file && FreeFile(file) == 0 && done && rename(draft, BASELINE_FILE) == 0;
    if (done)
        return;
    const int error = errno;
    (void)unlink(draft);
    errno = error;
    ereport(ERROR, errcode_for_file_access(), errmsg("could not write \"%s\": %m", draft));
}

static int by_entry(const void *first, const void *second)
{
    const struct amounts *a = first;
    const struct amounts *b = second;
    return (a->entry > b->entry) - (a->entry < b->entry);
}

static void subtract(struct amounts *now, size_t count, const struct amounts *then, size_t known)
{
    for (size_t i = 0; i < count; i++) {
        const struct amounts *old = bsearch(&now[i], then, known, sizeof *then, by_entry);
        if (!old || now[i].entry == NO_RECORD)
            continue;
        now[i].count = less(now[i].count, old->count);
        now[i].ns = less(now[i].ns, old->ns);
        now[i].blames = less(now[i].blames, old->blames);
        now[i].blamed_ns = less(now[i].blamed_ns, old->blamed_ns);
    }
}

/* Without a baseline of this profile, the reading stays whole, and says so in `since_ns`. */
void baseline_subtract(struct reading *reading)
{
    const struct segment_copy *copy = reading->copy;
    struct baseline baseline;
    FILE *file = AllocateFile(BASELINE_FILE, PG_BINARY_R);
    if (!file && errno != ENOENT)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not read \"%s\": %m", BASELINE_FILE));
    if (!file)
        return;
    if (fread(&baseline, sizeof baseline, 1, file) == 1 &&
        baseline.started_unix_ns == copy->header.summary.started_unix_ns &&
        baseline.count < MaxAllocSize / sizeof(struct amounts)) {
        struct amounts *then = palloc(baseline.count * sizeof *then);
        if (fread(then, sizeof *then, baseline.count, file) == baseline.count) {
            qsort(then, baseline.count, sizeof *then, by_entry);
            subtract(reading->sites, copy->tally_count, then, baseline.count);
            subtract(reading->details, copy->detail_count, then, baseline.count);
            reading->since_ns = baseline.taken_ns;
        }
    }
    (void)FreeFile(file);
}
