#include "tools/model/causes.h"

#include <math.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/pool.h"

/* A cause must lead the next by this many standard deviations. Four samples that agree just do. */
#define LEAD_MIN 1.99

const char *const cause_names[CAUSE_COUNT] = {NULL,    "running", "page_faults", "preempted",
                                              "sleep", "io",      "lock"};

/* "table" for "table+0x40", and NULL for an address. */
static size_t lock_name_length(const char *lock)
{
    if (!lock || strncmp(lock, "0x", 2) == 0)
        return 0;
    const char *offset = strstr(lock, "+0x");
    return offset ? (size_t)(offset - lock) : strlen(lock);
}

void profile_add_activity(struct profile *profile, struct activity activity)
{
    struct pool *pool = profile->pool;
    const size_t length = lock_name_length(activity.lock);
    activity.holder = pool_text(pool, activity.holder);
    activity.lock = length ? pool_take_text(pool, must(strndup(activity.lock, length))) : NULL;
    activity.detail = pool_text(pool, activity.detail);
    activity.next = pool_text(pool, activity.next);
    for (size_t i = profile->activity_count; i-- > 0;) {
        struct activity *known = &profile->activities[i];
        if (known->holder == activity.holder && known->lock == activity.lock &&
            known->cause == activity.cause && known->detail == activity.detail) {
            known->ns += activity.ns;
            known->samples += activity.samples;
            return;
        }
    }
    if (profile->activity_count == ACTIVITIES_MAX)
        return;
    profile->activities = grow(profile->activities, profile->activity_count, sizeof activity);
    profile->activities[profile->activity_count++] = activity;
}

static bool is_of(const struct activity *activity, const struct profile_holder *holder)
{
    const size_t length = lock_name_length(holder->lock);
    return order_texts(activity->holder, holder->frame.label) == 0 &&
           lock_name_length(activity->lock) == length &&
           (length == 0 || strncmp(activity->lock, holder->lock, length) == 0);
}

struct diagnosis holder_diagnosis(const struct profile *profile,
                                  const struct profile_holder *holder)
{
    const struct activity *chief[CAUSE_COUNT] = {0};
    double ns[CAUSE_COUNT] = {0};
    double all_ns = 0;
    double samples = 0;
    for (size_t i = 0; i < profile->activity_count; i++) {
        const struct activity *activity = &profile->activities[i];
        if (!is_of(activity, holder))
            continue;
        if (!chief[activity->cause] || activity->ns > chief[activity->cause]->ns)
            chief[activity->cause] = activity;
        ns[activity->cause] += (double)activity->ns;
        all_ns += (double)activity->ns;
        samples += (double)activity->samples;
    }
    for (unsigned cause = CAUSE_RUNNING; cause < CAUSE_COUNT; cause++) {
        double next_ns = 0;
        for (unsigned other = 0; other < CAUSE_COUNT; other++)
            next_ns = other == cause ? next_ns : fmax(next_ns, ns[other]);
        if (ns[cause] > all_ns / 2 && chief[cause]->detail &&
            (ns[cause] - next_ns) * sqrt(samples / all_ns) >= LEAD_MIN * sqrt(ns[cause] + next_ns))
            return (struct diagnosis){chief[cause], (double)chief[cause]->ns / all_ns};
    }
    return (struct diagnosis){0};
}
