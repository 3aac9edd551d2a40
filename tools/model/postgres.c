#include "tools/model/postgres.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/names.h"

static const uint32_t postgres_kinds = 1U << KIND_S_LOCK | 1U << KIND_SPIN_DELAY |
                                       1U << KIND_LWLOCK | 1U << KIND_PG_LOCK | 1U << KIND_PG_WAIT;

static void note_wait(const struct profile_site *site, const char *lock, uint64_t ns,
                      uint64_t *longest_ns)
{
    if (ns != UNMEASURED && ns > *longest_ns && order_texts(lock, site->lock_name) == 0)
        *longest_ns = ns;
}

/* A window's sites and sampled ones have no maximum, and many short waits hide one in the mean. */
static uint64_t longest_at(const struct profile *profile, const struct profile_site *site)
{
    uint64_t longest_ns = 0;
    if (site->kind != KIND_PG_LOCK && !site->sampled)
        return 0;
    for (size_t i = 0; i < profile->ongoing_count; i++)
        note_wait(site, profile->ongoing[i].lock, profile->ongoing[i].age_ns, &longest_ns);
    for (size_t i = 0; i < profile->stall_count; i++)
        note_wait(site, profile->stalls[i].wait.lock, profile->stalls[i].wait.age_ns, &longest_ns);
    for (size_t i = 0; site->sampled && i < profile->blocking.row_count; i++) {
        const struct blocking *row = &profile->blocking.rows[i];
        const uint64_t waits = row->waits + row->waiting;
        note_wait(site, row->lock.type, narrow_figure(row->ns / (waits ? waits : 1)), &longest_ns);
    }
    return longest_ns;
}

static const char *clue_for(const struct profile *profile, const struct part *part)
{
    const struct part_key key = relation_key(part->kind, part->context);
    const char *sql = query_text(profile, part->context[CONTEXT_QUERY]);
    if (index_method(profile, &key))
        return CLUE_INDEX;
    const bool in_lock_table = part->sampled && order_texts(part->lock, "LockManager") == 0;
    return in_lock_table && sql && strcasestr(sql, "_advisory_") ? CLUE_ADVISORY : part->clue;
}

static struct part *parts_of(const struct profile *profile, size_t *count)
{
    size_t room = profile->site_count;
    for (size_t i = 0; i < profile->site_count; i++)
        room += profile->sites[i].detail_count;
    struct part *parts = allocate(room, sizeof *parts);
    *count = 0;
    for (size_t i = 0; i < profile->site_count; i++) {
        const struct profile_site *site = &profile->sites[i];
        if (site->class != CLASS_CONTENTION)
            continue;
        struct part *rest = &parts[(*count)++];
        *rest = (struct part){.kind = site->kind,
                              .role = STACK_WAITER,
                              .lock = site->lock_name,
                              .function = site->frame.function,
                              .file = site->frame.file,
                              .clue = site->sampled ? CLUE_SAMPLED : NULL,
                              .sampled = site->sampled,
                              .longest_ns = longest_at(profile, site),
                              .count = site->waits,
                              .ns = narrow_figure(site_wait_ns(site))};
        for (size_t j = 0; j < site->detail_count; j++) {
            const struct profile_detail *detail = &site->details[j];
            struct part *part = &parts[(*count)++];
            *part = part_split(rest, detail->role, detail->context, detail->count,
                               narrow_figure(detail->ns));
            part->clue = clue_for(profile, part);
        }
    }
    return parts;
}

static struct sums sums_of(const struct workload *workload, enum sum_by by)
{
    struct sums sums = {allocate(workload->part_count, sizeof *sums.items), 0};
    sums.count = parts_sum(workload->parts, workload->part_count, by, sums.items);
    return sums;
}

static unsigned major_of(const struct profile *profile)
{
    unsigned major = profile->server.major;
    for (size_t i = 0; i < profile->hook_count && major == 0; i++)
        major = major_in_note(profile->hooks[i].name, profile->hooks[i].reason);
    return major;
}

bool profile_is_postgres(const struct profile *profile)
{
    for (size_t i = 0; i < profile->site_count; i++) {
        if (postgres_kinds >> profile->sites[i].kind & 1)
            return true;
    }
    return major_of(profile) != 0;
}

static void name_evidence(const struct profile *profile, struct advice *advice)
{
    advice->query_text = query_text(profile, (uint64_t)advice->query.key.query_id);
    advice->holder_text = query_text(profile, (uint64_t)advice->holder.key.query_id);
    advice->relation_name = relation_name(profile, &advice->relation.key);
    advice->database_name = database_name(profile, advice->relation.key.database);
    advice->overflow = profile->server.overflow;
}

struct postgres_findings *postgres_find(const struct profile *profile)
{
    struct postgres_findings *findings = allocate(1, sizeof *findings);
    if (!profile_is_postgres(profile))
        return findings;
    findings->major = major_of(profile);
    struct workload workload = {
        .major = findings->major, .cpus = profile->cpus, .duration_ns = profile->duration_ns};
    struct part *parts = parts_of(profile, &workload.part_count);
    workload.parts = parts;
    findings->lacks_query_ids =
        profile->server.query_ids_off && parts_lack_query_ids(parts, workload.part_count);
    findings->queries = sums_of(&workload, SUM_BY_QUERY);
    findings->relations = sums_of(&workload, SUM_BY_RELATION);
    findings->blocks = sums_of(&workload, SUM_BY_BLOCK);
    struct advice_scratch scratch = {allocate(workload.part_count, sizeof *scratch.parts),
                                     allocate(workload.part_count, sizeof *scratch.sums)};
    if (findings->major != 0 && profile->duration_ns != UNMEASURED)
        findings->advice_count = advise(&workload, scratch, findings->advice);
    for (size_t i = 0; i < findings->advice_count; i++)
        name_evidence(profile, &findings->advice[i]);
    free(scratch.parts);
    free(scratch.sums);
    free(parts);
    return findings;
}

void postgres_findings_free(struct postgres_findings *findings)
{
    free(findings->queries.items);
    free(findings->relations.items);
    free(findings->blocks.items);
    free(findings);
}

size_t postgres_blocks_of(const struct postgres_findings *findings, const struct part_sum *relation,
                          const struct part_sum **hottest, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < findings->blocks.count && count < most; i++) {
        if (part_keys_name_one_relation(&findings->blocks.items[i].key, &relation->key))
            hottest[count++] = &findings->blocks.items[i];
    }
    return count;
}
