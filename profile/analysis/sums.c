#include "profile/analysis/sums.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(struct part_key) == 5 * sizeof(uint64_t),
               "keys are compared as bytes, so they must have no padding");

struct part part_split(struct part *site, enum stack_role role,
                       const uint64_t context[CONTEXT_COUNT], uint64_t count, uint64_t ns)
{
    struct part part = *site;
    part.role = role;
    part.count = count;
    part.ns = ns;
    memcpy(part.context, context, sizeof part.context);
    if (context[CONTEXT_STATEMENT] == STATEMENT_ADVISORY)
        part.clue = CLUE_ADVISORY;
    if (role == STACK_WAITER) {
        site->count -= count < site->count ? count : site->count;
        site->ns -= ns < site->ns ? ns : site->ns;
    }
    return part;
}

struct part_key relation_key(enum lock_kind kind, const uint64_t context[CONTEXT_COUNT])
{
    const uint32_t number = (uint32_t)context[CONTEXT_RELATION];
    return (struct part_key){.database = (uint32_t)(context[CONTEXT_RELATION] >> 32),
                             .relfilenode = kind == KIND_PG_LOCK ? 0 : number,
                             .oid = kind == KIND_PG_LOCK ? number : 0,
                             .fork = (uint32_t)(context[CONTEXT_BLOCK] >> 32)};
}

/* False if the part has nothing to say about that. */
static bool key_of(const struct part *part, enum sum_by by, struct part_key *key)
{
    const uint64_t *context = part->context;
    *key = (struct part_key){0};
    if (by == SUM_BY_QUERY) {
        key->query_id = (int64_t)context[CONTEXT_QUERY];
        key->database = (uint32_t)context[CONTEXT_DATABASE];
        key->user = (uint32_t)context[CONTEXT_USER];
        return key->query_id != 0 || key->database != 0;
    }
    if (by == SUM_BY_INSTANCE) {
        key->instance = context[CONTEXT_INSTANCE];
        return key->instance != 0;
    }
    *key = relation_key(part->kind, context);
    key->block = by == SUM_BY_BLOCK ? (uint32_t)context[CONTEXT_BLOCK] : 0;
    return (key->oid != 0 || key->relfilenode != 0) && part->role == STACK_WAITER &&
           (by != SUM_BY_BLOCK || key->block != 0);
}

static int by_key(const struct part_sum *a, const struct part_sum *b)
{
    return memcmp(&a->key, &b->key, sizeof a->key);
}

static int by_key_and_lock(const void *first, const void *second)
{
    const struct part_sum *a = first;
    const struct part_sum *b = second;
    const int order = by_key(a, b);
    return order != 0 ? order : strcmp(a->lock ? a->lock : "", b->lock ? b->lock : "");
}

static int worst_first(const void *first, const void *second)
{
    const struct part_sum *a = first;
    const struct part_sum *b = second;
    if (a->wait_ns != b->wait_ns)
        return a->wait_ns > b->wait_ns ? -1 : 1;
    if (a->blamed_ns != b->blamed_ns)
        return a->blamed_ns > b->blamed_ns ? -1 : 1;
    return by_key(a, b);
}

static void add(struct part_sum *sum, const struct part_sum *more)
{
    sum->waits = add_figures(sum->waits, more->waits);
    sum->wait_ns = add_figures(sum->wait_ns, more->wait_ns);
    sum->blamed_ns = add_figures(sum->blamed_ns, more->blamed_ns);
    sum->sampled |= more->sampled;
}

static size_t fold_each_lock(struct part_sum *sums, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept > 0 && by_key_and_lock(&sums[kept - 1], &sums[i]) == 0)
            add(&sums[kept - 1], &sums[i]);
        else
            sums[kept++] = sums[i];
    }
    return kept;
}

static size_t fold_each_key(struct part_sum *sums, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count;) {
        struct part_sum sum = {.key = sums[i].key};
        uint64_t most_waited = 0;
        uint64_t most_blamed = 0;
        for (; i < count && by_key(&sum, &sums[i]) == 0; i++) {
            add(&sum, &sums[i]);
            if (sums[i].wait_ns > most_waited) {
                most_waited = sums[i].wait_ns;
                sum.lock = sums[i].lock;
            }
            if (sums[i].blamed_ns > most_blamed) {
                most_blamed = sums[i].blamed_ns;
                sum.blamed_lock = sums[i].lock;
            }
        }
        sums[kept++] = sum;
    }
    return kept;
}

size_t parts_sum(const struct part *parts, size_t count, enum sum_by by, struct part_sum *sums)
{
    size_t used = 0;
    for (const struct part *part = parts; part < parts + count; part++) {
        const bool waiter = part->role == STACK_WAITER;
        struct part_sum sum = {.waits = waiter ? part->count : 0,
                               .wait_ns = waiter ? part->ns : 0,
                               .blamed_ns = waiter ? 0 : part->ns,
                               .sampled = part->sampled,
                               .lock = part->lock};
        if ((part->count > 0 || part->ns > 0) && key_of(part, by, &sum.key))
            sums[used++] = sum;
    }
    if (used == 0)
        return 0;
    qsort(sums, used, sizeof *sums, by_key_and_lock);
    used = fold_each_key(sums, fold_each_lock(sums, used));
    qsort(sums, used, sizeof *sums, worst_first);
    return used;
}

bool part_keys_name_one_relation(const struct part_key *a, const struct part_key *b)
{
    return a->database == b->database && a->relfilenode == b->relfilenode && a->oid == b->oid &&
           a->fork == b->fork;
}

const char *part_key_fork(const struct part_key *key)
{
    static const char *const names[] = {NULL, "main", "fsm", "vm", "init"};
    return key->fork < sizeof names / sizeof *names ? names[key->fork] : NULL;
}

bool parts_lack_query_ids(const struct part *parts, size_t count)
{
    bool sessions_waited = false;
    for (const struct part *part = parts; part < parts + count; part++) {
        if (part->context[CONTEXT_QUERY] != 0)
            return false;
        sessions_waited |= part->context[CONTEXT_USER] != 0;
    }
    return sessions_waited;
}
