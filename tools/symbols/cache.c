#include "tools/symbols/cache.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"

/* Room for every module of one profile, and for a large server with its debug information. */
#define BINARIES_MAX 256
#define WEIGHT_MAX (UINT64_C(1) << 30)
/* A missing binary is looked for again after this long: the search may read all of /proc. */
#define RETRY_NS (30 * NS_PER_SECOND)

struct entry {
    struct module_entry module;
    uid_t user; /* with whose rights it was read */
    uint64_t started_unix_ns;
    uint64_t opened_ns;
    uint64_t used_ns;
    struct binary *binary;
};

static struct entry *entries;
static size_t entry_count;
static struct owner owner;

void cache_act_for(const struct stat *segment)
{
    owner = (struct owner){segment->st_uid, segment->st_gid};
}

/* Only a build id that was found shows that two programs have the same file. */
static bool serves(const struct entry *entry, const struct module_entry *module,
                   const struct module_origin *origin)
{
    if (entry->user != owner.user || entry->module.build_id_size != module->build_id_size ||
        memcmp(entry->module.build_id, module->build_id, module->build_id_size) != 0 ||
        strcmp(entry->module.path, module->path) != 0)
        return false;
    return (module->build_id_size > 0 && !binary_problem(entry->binary)) ||
           entry->started_unix_ns == origin->started_unix_ns;
}

struct binary *cache_binary(const struct module_entry *module, const struct module_origin *origin)
{
    size_t at = 0;
    while (at < entry_count && !serves(&entries[at], module, origin))
        at++;
    if (at == entry_count) {
        entries = grow(entries, entry_count++, sizeof *entries);
        memcpy(&entries[at].module, module, sizeof *module);
        entries[at].started_unix_ns = origin->started_unix_ns;
        entries[at].user = owner.user;
        entries[at].binary = binary_open(module, origin, owner);
        entries[at].opened_ns = monotonic_ns();
    }
    entries[at].used_ns = monotonic_ns();
    return entries[at].binary;
}

static int most_recent_first(const void *a, const void *b)
{
    return order_numbers(((const struct entry *)b)->used_ns, ((const struct entry *)a)->used_ns);
}

void cache_trim(void)
{
    uint64_t now = monotonic_ns();
    uint64_t weight = 0;
    size_t kept = 0;
    sort(entries, entry_count, sizeof *entries, most_recent_first);
    for (struct entry *entry = entries; entry && entry < entries + entry_count; entry++) {
        bool stale = binary_problem(entry->binary) && now - entry->opened_ns > RETRY_NS;
        if (stale || kept == BINARIES_MAX || weight > WEIGHT_MAX) {
            binary_close(entry->binary);
            continue;
        }
        weight += binary_weight(entry->binary);
        memmove(&entries[kept++], entry, sizeof *entry);
    }
    entry_count = kept;
}
