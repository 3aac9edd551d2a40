#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#if PG_VERSION_NUM >= 160000
#include "utils/relfilenumbermap.h"
#else
#include "utils/relfilenodemap.h"
#define RelidByRelfilenumber RelidByRelfilenode
#endif

#include "extension/present.h"
#include "profile/postgres.h"

static bool is_recorded(const struct segment_copy *copy, int pid)
{
    for (size_t i = 0; i < copy->wait_count; i++) {
        if (copy->threads[copy->waits[i].owner].pid == pid)
            return true;
    }
    return false;
}

static struct part part_of(const LockInstanceData *lock, uint64_t most_ns)
{
    const LOCKTAG *tag = &lock->locktag;
    const uint64_t ns = 1000 * less((uint64_t)GetCurrentTimestamp(), (uint64_t)lock->waitStart);
    struct part part = {.kind = KIND_PG_LOCK,
                        .role = STACK_WAITER,
                        .lock = GetLockNameFromTagType(tag->locktag_type),
                        .count = 1,
                        .ns = Min(ns, most_ns),
                        .longest_ns = ns};
    if (tag->locktag_type == LOCKTAG_RELATION || tag->locktag_type == LOCKTAG_TUPLE)
        part.context[CONTEXT_RELATION] = pg_relation_word(tag->locktag_field1, tag->locktag_field2);
    return part;
}

static bool is_on_index(const struct part *part)
{
    const struct part_key key = relation_key(part->kind, part->context);
    return key.relfilenode != 0 && key.database == MyDatabaseId &&
           get_rel_relkind(RelidByRelfilenumber(0, key.relfilenode)) == RELKIND_INDEX;
}

struct workload present_workload(const struct reading *reading, size_t *unseen)
{
    const struct segment_copy *copy = reading->copy;
    const struct summary *summary = &copy->header.summary;
    struct workload workload = {.major = PG_VERSION_NUM / 10000,
                                .cpus = summary->cpus,
                                .duration_ns = less(copy->taken_ns, copy->since_ns)};
    const LockData *locks = summary->flags & HEADER_JOINED ? GetLockStatusData() : &(LockData){0};
    /* Unless the views were reset, a wait may well be older than the profile. */
    const uint64_t most_ns =
        copy->since_ns > summary->started_ns ? workload.duration_ns : UINT64_MAX;
    size_t count;
    struct part *parts = reading_parts(reading, &count);
    parts = repalloc(parts, (count + (size_t)locks->nelements) * sizeof *parts);
    for (size_t i = 0; i < count; i++)
        parts[i].clue = is_on_index(&parts[i]) ? CLUE_INDEX : parts[i].clue;
    workload.parts = parts;
    workload.part_count = count;
    for (int i = 0; i < locks->nelements; i++) {
        const LockInstanceData *lock = &locks->locks[i];
        if (lock->waitLockMode == NoLock || lock->waitStart == 0 || is_recorded(copy, lock->pid))
            continue;
        const struct part part = parts[workload.part_count++] = part_of(lock, most_ns);
        workload.duration_ns = Max(workload.duration_ns, part.ns);
    }
    *unseen = workload.part_count - count;
    return workload;
}

/* These are read without a lock, as the server's own statistics read them. */
const char *present_overflow(void)
{
    for (uint32 i = 0; i < ProcGlobal->allProcCount; i++) {
        const PGPROC *process = &ProcGlobal->allProcs[i];
        if (process->pid != 0 && process->subxidStatus.overflowed)
            return psprintf("Session %d has overflowed.", process->pid);
    }
    return NULL;
}

/* Under `auto`, this very statement shows whether a module has asked for them. */
bool query_ids_are_off(void)
{
    return strcmp(GetConfigOption("compute_query_id", false, false), "on") != 0 &&
           pgstat_get_my_query_id() == 0;
}
