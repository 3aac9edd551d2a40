#include "tools/segment/build.h"

#include <inttypes.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/segment/holds.h"
#include "tools/segment/naming.h"
#include "tools/symbols/cache.h"

enum {
    /* Threads go on locking while their process exits. Within 1% of the duration, no matter. */
    EXIT_SLACK_DIVISOR = 100
};

static const char *text_or(struct pool *pool, const char *text, const char *fallback)
{
    return pool_text(pool, text[0] ? text : fallback);
}

static struct profile_note note_from(struct pool *pool, const struct note *note)
{
    if (note->state == NOTE_UNUSED)
        return (struct profile_note){NOTE_UNUSED, NULL, NULL};
    return (struct profile_note){(enum note_state)note->state, text_or(pool, note->name, "unknown"),
                                 pool_text(pool, note->reason)};
}

static void describe_rules(struct profile *profile, const struct control *control)
{
    profile->rule_count = control->rule_count;
    for (size_t i = 0; i < profile->rule_count; i++) {
        profile->rules[i] = (struct profile_rule){
            spec_text(profile->pool, control->rules[i].spec), control->rules[i].kinds,
            pool_text(profile->pool, control->rules[i].pattern)};
    }
    profile->backend = profile->rule_count ? profile->rules[0].backend : "damaged";
}

static uint64_t duration_of(const struct segment_copy *copy)
{
    const struct summary *summary = &copy->header.summary;
    uint64_t ended_ns = copy->running ? copy->taken_ns : summary->exited_ns;
    if (ended_ns <= summary->started_ns)
        return UNMEASURED;
    uint64_t duration_ns = ended_ns - summary->started_ns;
    /* Some process, such as a daemon, went on after the last exit and left no time of its end. */
    bool outlived = !copy->running && copy->active_ns > ended_ns &&
                    copy->active_ns - ended_ns > duration_ns / EXIT_SLACK_DIVISOR;
    return outlived ? UNMEASURED : duration_ns;
}

void profile_describe(struct profile *profile, const struct snapshot *snapshot)
{
    const struct segment_copy *copy = snapshot->copy;
    const struct header_copy *header = &copy->header;
    const struct summary *summary = &header->summary;
    profile->name = text_or(profile->pool, summary->name, "unknown");
    profile->program = text_or(profile->pool, summary->program, "unknown");
    profile->pid = snapshot->pid;
    profile->cpus = summary->cpus;
    profile->switchable = summary->flags & HEADER_SWITCHABLE;
    profile->stacks_on = header->control.stacks == STACKS_ON;
    profile->started_unix_ns = summary->started_unix_ns;
    profile->duration_ns = duration_of(copy);
    for (size_t i = 0; i < COUNTERS_MAX; i++)
        profile->counters[i] = note_from(profile->pool, &header->counters[i]);
    profile->delay_counter = header->delay_counter;
    describe_rules(profile, &header->control);
    profile_describe_switches(profile, NULL, header);
}

static int urgency(enum note_state state)
{
    return 2 * (state == NOTE_FAILED) + (state == NOTE_ON);
}

void profile_add_hook(struct profile *profile, struct profile_note note)
{
    struct profile_note *hooks = profile->hooks;
    size_t at = 0;
    while (at < profile->hook_count && strcmp(hooks[at].name, note.name) != 0)
        at++;
    if (at == NOTES_MAX ||
        (at < profile->hook_count && urgency(hooks[at].state) >= urgency(note.state)))
        return;
    profile->hook_count += at == profile->hook_count;
    for (; at > 0 && note.state == NOTE_FAILED && hooks[at - 1].state != NOTE_FAILED; at--)
        hooks[at] = hooks[at - 1];
    hooks[at] = note;
}

static void add_stack(struct naming *naming, struct profile_site *site,
                      const struct stack_copy *source)
{
    struct frame *frames = NULL;
    size_t depth = 0;
    for (unsigned i = 0; i < source->depth; i++) {
        struct frame found[INLINE_DEPTH_MAX];
        size_t count = name_place(naming, source->frames[i], found);
        frames = must(reallocarray(frames, depth + count, sizeof *frames));
        memcpy(frames + depth, found, count * sizeof *frames);
        depth += count;
    }
    *site_add_stack(site) =
        (struct profile_stack){.role = source->role,
                               .samples = source->samples,
                               .count = source->samples,
                               .ns = source->sampled_ns,
                               .depth = depth,
                               .frames = pool_adopt(naming->profile->pool, frames)};
}

/*
 * A condition wait begins with a mutex held, so it is never unwound, and its callers stand in. They
 * do so at an unknown site too, since the reader needs them to judge it.
 */
static void add_callers_as_stack(struct naming *naming, struct profile_site *site,
                                 const struct site *source)
{
    const bool in_doubt = site->class == CLASS_UNKNOWN && site->stack_count == 0;
    if (!in_doubt && !(naming->profile->stacks_used && kind_has(site->kind, ABILITY_LOCKED)))
        return;
    struct stack_copy stack = {.role = STACK_WAITER,
                               .depth = 1,
                               .samples = site->waits + (uint64_t)site->figures[FIGURE_UNFINISHED],
                               .sampled_ns = (uint64_t)site_wait_ns(site),
                               .frames = {source->caller}};
    for (; stack.depth <= CALLERS_MAX && source->callers[stack.depth - 1]; stack.depth++)
        stack.frames[stack.depth] = source->callers[stack.depth - 1];
    if (stack.depth > 1 && stack.samples > 0)
        add_stack(naming, site, &stack);
}

static void add_ongoing(struct profile *profile, const struct profile_site *site,
                        const struct snapshot *snapshot, size_t index)
{
    const struct wait_copy *wait = &snapshot->copy->waits[index];
    uint64_t age_ns = snapshot->copy->running ? wait->earlier_ns + wait->age_ns : UNMEASURED;
    /* Idle threads outlast most programs, but a contended wait that did may be a deadlock. */
    if (!snapshot->copy->running && site->class != CLASS_CONTENTION)
        return;
    struct profile_wait added = wait_at(profile->pool, site, wait->lock);
    added.pid = wait->pid;
    added.thread = wait->thread;
    added.thread_name = pool_text(profile->pool, snapshot->copy->threads[wait->owner].name);
    added.age_ns = age_ns;
    profile->ongoing = grow(profile->ongoing, profile->ongoing_count, sizeof *profile->ongoing);
    profile->ongoing[profile->ongoing_count++] = added;
}

static void add_sites(struct naming *naming)
{
    struct profile *profile = naming->profile;
    const struct segment_copy *copy = naming->snapshot->copy;
    bool estimates = !(naming->flags & PROFILE_NO_ESTIMATES);
    bool stacks = !(naming->flags & PROFILE_NO_STACKS);
    size_t first = profile->site_count;
    for (size_t number = 0; number < copy->tally_count; number++) {
        const struct tally *tally = &copy->tallies[number];
        struct profile_site *site = profile_add_site(profile);
        name_site(naming, &tally->site, site);
        site->other_kind = pool_text(profile->pool, tally->kind_name);
        site->unrecorded = copy->unrecorded;
        site->waits = tally->waits;
        for (unsigned i = 0; i < FIGURE_COUNT; i++)
            site->figures[i] = tally->figures[i];
        memcpy(site->histograms, tally->histograms, sizeof site->histograms);
    }
    for (size_t i = 0; i < copy->detail_count; i++)
        *site_add_detail(&profile->sites[first + copy->details[i].tally]) =
            detail_from(profile->pool, &copy->details[i]);
    for (size_t i = 0; i < copy->stack_count; i++) {
        struct profile_site *site = &profile->sites[first + copy->stacks[i].tally];
        if (copy->stacks[i].samples > 0 && (stacks || (estimates && site->frame.wrapper)))
            add_stack(naming, site, &copy->stacks[i]);
    }
    if (copy->tally_count > 0) {
        sites_classify(profile, &profile->sites[first], naming->snapshot);
        sites_join_holders(&profile->sites[first], copy);
    }
    for (size_t i = 0; stacks && i < copy->tally_count; i++)
        add_callers_as_stack(naming, &profile->sites[first + i], &copy->tallies[i].site);
    for (size_t i = 0; i < copy->wait_count; i++)
        add_ongoing(profile, &profile->sites[first + copy->waits[i].tally], naming->snapshot, i);
    if (stacks && copy->tally_count > 0)
        profile_add_stalls(profile, &profile->sites[first], naming->snapshot);
    for (size_t i = first; estimates && i < first + copy->tally_count; i++) {
        if (profile->sites[i].frame.wrapper) {
            profile_look_through(profile, i, STACK_WAITER);
            profile_look_through(profile, i, STACK_HOLDER);
        }
    }
    for (size_t i = first; !stacks && i < profile->site_count; i++)
        profile->sites[i].stack_count = 0;
}

void profile_add_snapshot(struct profile *profile, const struct snapshot *snapshot, unsigned flags)
{
    const struct header_copy *header = &snapshot->copy->header;
    profile->merged++;
    if (header->summary.flags & HEADER_JOINED)
        profile_warn(profile, "sessions_only", SESSIONS_ONLY_WARNING);
    profile->running |= snapshot->copy->running;
    profile->full |= (header->summary.flags & HEADER_FULL) != 0;
    profile->stacks_used |= header->stacks_used || header->control.stacks == STACKS_ON;
    profile_add_overflow(profile, snapshot->copy);
    profile->dropped_details += header->dropped_details;
    for (size_t at = 0; at < NOTES_MAX; at++) {
        const struct note *hook = &header->hooks[at];
        if (hook->state != NOTE_UNUSED)
            profile_add_hook(profile, note_from(profile->pool, hook));
    }
    add_sites(&(struct naming){.profile = profile, .snapshot = snapshot, .flags = flags});
    cache_trim();
}
