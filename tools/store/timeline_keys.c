#include "tools/store/timeline_keys.h"

#include "tools/model/pool.h"

#define MOMENT(tag, key, member, traits) KEY(tag, key, member, traits, .most = UINT64_MAX / 1000)

static const char *const mark_kinds[MARK_KIND_COUNT] = {"start", "end", "switch", "not_running",
                                                        "not_recorded"};

const struct key incident_keys[] = {
    MOMENT(incident, "from_unix_us", period.from_us, REQUIRED),
    MOMENT(incident, "until_unix_us", period.until_us, REQUIRED),
    MOMENT(incident, "longest_from_unix_us", longest.from_us, REQUIRED),
    MOMENT(incident, "longest_until_unix_us", longest.until_us, REQUIRED),
    KEY(incident, "waiters", waiters, 0),
    KEY(incident, "wait_ns", wait_ns, 0),
    KEY(incident, "kind", kind, REQUIRED),
    KEY(incident, "lock", lock, REQUIRED),
    KEY(incident, "relation", relation, 0),
    KEY(incident, "site", site, 0),
    KEY(incident, "holder", holder, NULL_IF_ZERO),
    KEY(incident, "holder_name", holder_name, 0),
    KEY(incident, "held_in", held_in, 0),
    KEY(incident, "cause", cause, 0),
    {0},
};

const struct key mark_keys[] = {
    CHOICE(mark, "kind", kind, mark_kinds, 0, .otherwise = MARK_NOT_RECORDED),
    MOMENT(mark, "from_unix_us", period.from_us, REQUIRED),
    MOMENT(mark, "until_unix_us", period.until_us, REQUIRED),
    KEY(mark, "text", text, 0),
    {0},
};

static void adopt_lists(struct loading *loading, const json_t *object, void *item)
{
    struct profile_timeline *timeline = item;
    (void)object;
    pool_adopt(loading->profile->pool, timeline->incidents);
    pool_adopt(loading->profile->pool, timeline->marks);
}

const struct key timeline_keys[] = {
    MOMENT(profile_timeline, "since_unix_us", range.from_us, ABSENT_IF_ZERO),
    MOMENT(profile_timeline, "until_unix_us", range.until_us, ABSENT_IF_ZERO),
    LIST(profile_timeline, "incidents", incidents, incident_count, incident_keys, 0),
    LIST(profile_timeline, "marks", marks, mark_count, mark_keys, 0),
    {.read = adopt_lists},
    {0},
};
