#include "tools/model/names.h"

#include <inttypes.h>

#include "backends/words.h"
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/pool.h"

const char *const name_kinds[NAME_KIND_COUNT] = {"database", "user",  "relation", "relfilenode",
                                                 "query",    "index", "session"};

int names_compare(const void *left, const void *right)
{
    const struct profile_name *a = left;
    const struct profile_name *b = right;
    return FIRST_DIFFERENCE(order_numbers(a->kind, b->kind),
                            order_numbers(a->database, b->database), order_numbers(a->id, b->id));
}

/* The index of the first name that does not come before `key`. */
static size_t place_of(const struct profile *profile, const struct profile_name *key)
{
    size_t low = 0;
    for (size_t high = profile->name_count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (names_compare(&profile->names[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(const struct profile *profile, size_t at, const struct profile_name *key)
{
    return at < profile->name_count && names_compare(&profile->names[at], key) == 0;
}

void profile_add_name(struct profile *profile, struct profile_name name)
{
    const size_t at = place_of(profile, &name);
    name.text = pool_text(profile->pool, name.text);
    if (!name.text)
        return;
    if (!is_at(profile, at, &name)) {
        profile->names = must(reallocarray(profile->names, profile->name_count + 1, sizeof name));
        memmove(&profile->names[at + 1], &profile->names[at],
                (profile->name_count++ - at) * sizeof name);
    }
    profile->names[at] = name;
}

static const char *find(const struct profile *profile, enum name_kind kind, uint32_t database,
                        uint64_t id)
{
    const struct profile_name key = {.kind = kind, .database = database, .id = id};
    const size_t at = place_of(profile, &key);
    return is_at(profile, at, &key) ? profile->names[at].text : NULL;
}

const char *database_name(const struct profile *profile, uint64_t oid)
{
    return find(profile, NAME_DATABASE, 0, oid);
}

const char *user_name(const struct profile *profile, uint64_t oid)
{
    return find(profile, NAME_USER, 0, oid);
}

const char *relation_name(const struct profile *profile, const struct part_key *key)
{
    return key->oid ? find(profile, NAME_RELATION, key->database, key->oid)
                    : find(profile, NAME_RELFILENODE, key->database, key->relfilenode);
}

const char *index_method(const struct profile *profile, const struct part_key *key)
{
    return find(profile, NAME_INDEX, key->database, key->relfilenode);
}

const char *query_text(const struct profile *profile, uint64_t query_id)
{
    return find(profile, NAME_QUERY, 0, query_id);
}

const char *session_text(const struct profile *profile, int32_t pid)
{
    return find(profile, NAME_SESSION, 0, (uint32_t)pid);
}

static struct frame_text label(const char *name, const char *prefix, uint64_t number)
{
    struct frame_text result = {""};
    if (name || number == 0)
        text_append(result.text, sizeof result.text, "%s", name ? name : "-");
    else
        text_append(result.text, sizeof result.text, "%s%" PRId64, prefix, (int64_t)number);
    return result;
}

struct frame_text database_label(const struct profile *profile, uint64_t oid)
{
    return label(database_name(profile, oid), "", oid);
}

struct frame_text user_label(const struct profile *profile, uint64_t oid)
{
    return label(user_name(profile, oid), "", oid);
}

struct frame_text relation_label(const struct profile *profile, const struct part_key *key)
{
    return label(relation_name(profile, key), key->oid ? "OID " : "relfilenode ",
                 key->oid ? key->oid : key->relfilenode);
}

struct frame_text statement_label(const char *text, size_t width)
{
    struct frame_text result = label(text, "", 0);
    size_t cut = width < sizeof result.text - 5 ? width : sizeof result.text - 5;
    if (strlen(result.text) <= cut)
        return result;
    while (cut > 0 && (result.text[cut] & 0xC0) == 0x80)
        cut--; /* not inside a character */
    memcpy(result.text + cut, "...", sizeof "...");
    return result;
}

struct frame_text query_label(const struct profile *profile, uint64_t query_id, size_t width)
{
    const char *text = query_text(profile, query_id);
    return text ? statement_label(text, width) : label(NULL, "", query_id);
}
