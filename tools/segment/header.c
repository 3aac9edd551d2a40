/* What a segment's header has to tell beside the figures: switches, and what found no room. */
#include "backends/catalogue.h"
#include "profile/control.h"
#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/segment/steps.h"

const char *spec_text(struct pool *pool, uint64_t packed)
{
    struct backend_spec spec;
    char text[SPEC_TEXT_MAX] = "damaged";
    if (spec_unpack(packed, &spec))
        spec_format(&spec, text);
    return pool_text(pool, text);
}

static const char *then(struct pool *pool, const char *before, const char *after)
{
    return before ? pool_take_text(pool, format_text("%s, then %s", before, after)) : after;
}

static const char *history_from_log(struct profile *profile, const struct switch_log *log,
                                    uint64_t first)
{
    struct pool *pool = profile->pool;
    const char *history = log->count - first > SWITCHES_KEPT ? "others" : NULL;
    const char *last = NULL;
    for (uint64_t i = history ? log->count - SWITCHES_KEPT : first; i != log->count; i++) {
        const char *name = spec_text(pool, log->latest[i % SWITCHES_KEPT].spec_before);
        history = name == last ? history : then(pool, history, name); /* a pool has one of each */
        last = name;
    }
    const uint64_t when_ns = log->latest[(log->count - 1) % SWITCHES_KEPT].unix_ns;
    const uint64_t after_ns =
        when_ns > profile->started_unix_ns ? when_ns - profile->started_unix_ns : 0;
    return pool_take_text(
        pool,
        format_text("%s (%s %s into this period)",
                    last == profile->backend ? history : then(pool, history, profile->backend),
                    last == profile->backend ? "its rules last changed" : "last switched",
                    human_time(after_ns).text));
}

void profile_describe_switches(struct profile *profile, const struct header_copy *earlier,
                               const struct header_copy *later)
{
    const uint64_t first = earlier ? earlier->switches.count : 0;
    const bool changed = earlier && control_rules_differ(&earlier->control, &later->control);
    profile->backend_history = NULL;
    if (later->switches.count > first)
        profile->backend_history = history_from_log(profile, &later->switches, first);
    else if (changed)
        profile->backend_history = pool_take_text(
            profile->pool,
            format_text("%s (its settings were changed in this period)", profile->backend));
}

void profile_add_overflow(struct profile *profile, const struct segment_copy *copy)
{
    static const char remedy[] = "A larger SPINSHIM_SIZE, or more space in its folder, makes room.";
    const struct header_copy *header = &copy->header;
    const struct overflow_copy *idle = &header->overflow[1];
    const char *were = copy->running ? "now" : "at the end";
    profile->dropped += header->overflow[0].waits;
    profile->dropped_ns += header->overflow[0].ns;
    profile->dropped_acquisitions += header->dropped_acquisitions;
    profile->dropped_stacks += header->dropped_stacks;
    if (header->overflow[0].waiting > 0)
        profile_warn(profile, "unlisted_waiters",
                     "The profile had no room to list %s more thread%s waiting for a lock %s. %s",
                     human_count(header->overflow[0].waiting).text,
                     plural(header->overflow[0].waiting), were, remedy);
    if (idle->waits > 0 || (idle->waiting > 0 && copy->running))
        profile_warn(profile, "dropped_idle_waits",
                     "The profile had no room for %s finished and %s unfinished waits on "
                     "conditions, semaphores or futexes, which may be idleness or contention. %s",
                     human_count(idle->waits).text, human_count(idle->waiting).text, remedy);
    if (header->dropped_details > 0)
        profile_warn(profile, "dropped_details",
                     "The profile had no room for the queries and relations of %s wait%s, so the "
                     "tables by query and by relation are incomplete. %s",
                     human_count(header->dropped_details).text, plural(header->dropped_details),
                     remedy);
}
