/* Joins the timeline with a profile's stalls, to tell what each holder did while others waited. */
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/model/causes.h"
#include "tools/sampler/kernel.h"
#include "tools/sampler/timeline.h"
#include "tools/symbols/names.h"

struct join {
    struct profile *profile;
    struct profile_stall *by_waiter; /* a copy of its stalls */
};

/* A stall's times, on the clock of the looks. */
static uint64_t clock_ns(const struct profile_stall *stall, uint64_t unix_us)
{
    return stall->started_ns + (unix_us - stall->started_unix_us) * NS_PER_US;
}

static const char *name_of_lock(const struct profile_stall *stall)
{
    return stall->wait.lock && strncmp(stall->wait.lock, "0x", 2) != 0 ? stall->wait.lock : NULL;
}

static int by_waiter(const void *left, const void *right)
{
    const struct profile_stall *a = left;
    const struct profile_stall *b = right;
    return FIRST_DIFFERENCE(order_numbers((uint32_t)a->wait.thread, (uint32_t)b->wait.thread),
                            order_numbers(a->started_ns, b->started_ns));
}

/* Some locks give each waiter an address of its own, so only names tell locks apart. */
static int by_holder(const struct profile_stall *a, const struct profile_stall *b)
{
    return FIRST_DIFFERENCE(order_numbers((uint32_t)a->holder, (uint32_t)b->holder),
                            order_texts(a->holder_frame.label, b->holder_frame.label),
                            order_texts(name_of_lock(a), name_of_lock(b)));
}

static int by_hold(const void *left, const void *right)
{
    const struct profile_stall *a = left;
    const struct profile_stall *b = right;
    return FIRST_DIFFERENCE(by_holder(a, b), order_numbers(a->held_from_us, b->held_from_us));
}

static int by_thread(const void *left, const void *right)
{
    const struct look *a = left;
    const struct look *b = right;
    return FIRST_DIFFERENCE(order_numbers((uint32_t)a->thread, (uint32_t)b->thread),
                            order_numbers(a->at_ns, b->at_ns));
}

static int look_against_stall(const void *left, const void *right)
{
    const struct look *look = left;
    const struct profile_stall *stall = right;
    return FIRST_DIFFERENCE(order_numbers((uint32_t)look->thread, (uint32_t)stall->wait.thread),
                            -(look->at_ns < stall->started_ns),
                            look->at_ns > stall->started_ns + stall->wait.age_ns);
}

/* The index of the holder's first look that is not before that time. */
static size_t first_look(const struct timeline *timeline, const struct profile_stall *hold,
                         uint64_t unix_us)
{
    const struct look wanted = {.thread = hold->holder, .at_ns = clock_ns(hold, unix_us)};
    return first_not_before(&wanted, timeline->looks, timeline->count, sizeof wanted, by_thread);
}

/* Sets the cause, and returns its detail, to free. */
static char *describe_wait(const struct profile_stall *stall, struct activity *activity)
{
    if (stall->wait.class != CLASS_CONTENTION)
        return NULL;
    const bool named = name_of_lock(stall) != NULL;
    activity->cause = CAUSE_LOCK;
    activity->next = stall->holder_frame.label;
    return format_text("%s%s%s%s", named ? "" : "another ",
                       named ? stall->wait.lock : wait_kind(&stall->wait),
                       activity->next ? ", held by " : "", activity->next ? activity->next : "");
}

/* Likewise. */
static char *describe_call(const struct look *look, struct activity *activity)
{
    static const char *const subjects[] = {[DESCRIPTOR_OTHER] = "",
                                           [DESCRIPTOR_FILE] = " on a file",
                                           [DESCRIPTOR_PIPE] = " on a pipe",
                                           [DESCRIPTOR_SOCKET] = " on a socket"};
    char *name = call_name(&(struct task_call){.pc = 1, .number = look->call});
    if (look->posture == POSTURE_NAP ||
        name_is_listed(name, "*nanosleep, pause, rt_sig*, wait4, waitid"))
        activity->cause = CAUSE_SLEEP;
    else if (look->subject != DESCRIPTOR_OTHER ||
             name_is_listed(name, "*read*, *write*, *sync*, *poll*, *select*, open*, *stat*, "
                                  "unlink*, rename*, ioctl, io_*, msg*, mq_*"))
        activity->cause = CAUSE_IO;
    char *detail = activity->cause ? format_text("%s%s", name, subjects[look->subject]) : NULL;
    free(name);
    return detail;
}

/* Only the part of the look's span that lies within the hold counts, and only what is certain. */
static void add_runnable(struct profile *profile, const struct look *look, uint64_t until_ns,
                         struct activity activity)
{
    static const char *const details[CAUSE_COUNT] = {[CAUSE_RUNNING] = "on a CPU",
                                                     [CAUSE_PAGE_FAULTS] = "touching new pages",
                                                     [CAUSE_PREEMPTED] = "waiting for a CPU"};
    const uint64_t left_us = (until_ns - look->at_ns) / NS_PER_US + 1;
    const uint64_t inside_us = left_us < look->span_us ? left_us : look->span_us;
    const uint64_t outside_us = look->span_us - inside_us;
    uint64_t us[CAUSE_COUNT] = {0};
    us[look->subject] = inside_us > look->queued_us ? inside_us - look->queued_us : 0;
    us[CAUSE_PREEMPTED] = look->queued_us > outside_us ? look->queued_us - outside_us : 0;
    us[CAUSE_UNKNOWN] += inside_us - us[look->subject] - us[CAUSE_PREEMPTED];
    for (unsigned cause = 0; inside_us > 0 && cause < CAUSE_COUNT; cause++) {
        if (us[cause] == 0)
            continue;
        activity.cause = (enum cause)cause;
        activity.detail = details[cause];
        activity.ns = (total_t)look->weight_us * NS_PER_US * us[cause] / inside_us;
        profile_add_activity(profile, activity);
        activity.samples = 0;
    }
}

static void add_look(const struct join *join, const struct profile_stall *hold,
                     const struct look *look)
{
    struct profile *profile = join->profile;
    struct activity activity = {.holder = hold->holder_frame.label,
                                .lock = hold->wait.lock,
                                .ns = (total_t)look->weight_us * NS_PER_US,
                                .samples = 1};
    const struct profile_stall *own_wait =
        bsearch(look, join->by_waiter, profile->stall_count, sizeof *own_wait, look_against_stall);
    /* A holder's own wait for the lock lasts until it has woken up, and so overlaps its hold. */
    if (own_wait && look->posture == POSTURE_RUNNABLE &&
        order_texts(own_wait->wait.lock, hold->wait.lock) == 0)
        own_wait = NULL;
    char *detail = own_wait ? describe_wait(own_wait, &activity) : NULL;
    switch (own_wait ? POSTURE_UNKNOWN : look->posture) {
    case POSTURE_RUNNABLE:
        add_runnable(profile, look, clock_ns(hold, hold->held_until_us), activity);
        return;
    case POSTURE_STOPPED:
        activity.cause = CAUSE_PREEMPTED;
        detail = copy_text("stopped by a signal or a debugger");
        break;
    case POSTURE_FAULT:
        activity.cause = CAUSE_PAGE_FAULTS;
        detail = copy_text("waiting for a page");
        break;
    case POSTURE_KERNEL_LOCK:
        activity.cause = CAUSE_LOCK;
        detail = format_text("the kernel's %s", kernel_lock_names[look->subject]);
        break;
    case POSTURE_PARKED: /* with no stall, it was an idle wait, unless its stall has been lost */
        if (hold->held_from_us > profile->stalls_lost_until_us) {
            activity.cause = CAUSE_SLEEP;
            detail = copy_text("a wait for a condition or a thread");
        }
        break;
    case POSTURE_NAP:
    case POSTURE_CALL:
        detail = describe_call(look, &activity);
        break;
    default:
        break;
    }
    activity.detail = detail;
    profile_add_activity(profile, activity);
    free(detail);
}

void timeline_explain(struct timeline *timeline, struct profile *profile)
{
    const size_t count = profile->stall_count;
    struct profile_stall *holds = copy_array(profile->stalls, count, sizeof *holds);
    const struct join join = {profile, copy_array(profile->stalls, count, sizeof *holds)};
    sort(holds, count, sizeof *holds, by_hold);
    sort(join.by_waiter, count, sizeof *holds, by_waiter);
    sort(timeline->looks, timeline->count, sizeof *timeline->looks, by_thread);
    size_t next = 0; /* many stalls may have waited for one hold, and a look counts once */
    for (const struct profile_stall *hold = holds; hold < holds + count; hold++) {
        if (hold > holds && by_holder(hold, hold - 1) != 0)
            next = 0;
        if (!hold->holder_frame.label || hold->held_until_us == 0)
            continue;
        const size_t first = first_look(timeline, hold, hold->held_from_us);
        const size_t end = first_look(timeline, hold, hold->held_until_us);
        for (next = next > first ? next : first; next < end; next++)
            add_look(&join, hold, &timeline->looks[next]);
    }
    free(holds);
    free(join.by_waiter);
}
