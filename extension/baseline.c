#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "utils/memutils.h"

#include "extension/baseline.h"

#define BASELINE_FILE PG_STAT_TMP_DIR "/spinshim.baseline"

/* The file has these sizes, so that no other build takes it for its own; then the interval. */
#define ITEM_SIZE(list, count) sizeof *((struct segment_copy *)NULL)->list,
static const size_t sizes[] = {INTERVAL_LISTS(ITEM_SIZE) sizeof(struct segment_copy)};

static bool put(FILE *file, const void *bytes, size_t size)
{
    return size == 0 || fwrite(bytes, size, 1, file) == 1;
}

void baseline_save(const struct segment_copy *interval)
{
    const char *draft = psprintf(BASELINE_FILE ".%d", MyProcPid);
    FILE *file = AllocateFile(draft, PG_BINARY_W);
    bool done = file && put(file, sizes, sizeof sizes) && put(file, interval, sizeof *interval);
#define PUT(list, count) \
    done = done && put(file, interval->list, interval->count * sizeof *interval->list);
    INTERVAL_LISTS(PUT)
    done = file && FreeFile(file) == 0 && done && rename(draft, BASELINE_FILE) == 0;
    if (done)
        return;
    const int error = errno;
    (void)unlink(draft);
    errno = error;
    ereport(ERROR, errcode_for_file_access(), errmsg("could not write \"%s\": %m", draft));
}

static void *get(FILE *file, size_t count, size_t size, bool *whole)
{
    *whole = *whole && count < MaxAllocSize / size;
    void *items = *whole ? palloc(count * size) : NULL;
    *whole = *whole && fread(items, size, count, file) == count;
    return items;
}

const struct segment_copy *baseline_load(uint64_t started_unix_ns)
{
    FILE *file = AllocateFile(BASELINE_FILE, PG_BINARY_R);
    if (!file && errno != ENOENT)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not read \"%s\": %m", BASELINE_FILE));
    if (!file)
        return NULL;
    bool whole = true;
    const void *its_sizes = get(file, 1, sizeof sizes, &whole);
    struct segment_copy *interval = get(file, 1, sizeof *interval, &whole);
    whole = whole && memcmp(its_sizes, sizes, sizeof sizes) == 0 &&
            interval->header.summary.started_unix_ns == started_unix_ns;
#define GET(list, count) \
    if (whole)           \
        interval->list = get(file, interval->count, sizeof *interval->list, &whole);
    INTERVAL_LISTS(GET)
    (void)FreeFile(file);
    return whole ? interval : NULL;
}
