#include "tools/experiments/ab_subject.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "profile/folder.h"
#include "tools/cli/memory.h"
#include "tools/cli/preload.h"
#include "tools/sampler/sampler.h"
#include "tools/target/listing.h"
#include "tools/target/switch.h"

static void release_target(struct subject *subject)
{
    if (subject->claim >= 0)
        (void)close(subject->claim);
    target_close(&subject->target);
}

bool subject_open(struct subject *subject, struct experiment *experiment, char error[ERROR_MAX])
{
    *subject = (struct subject){.experiment = experiment, .claim = -1};
    if (!experiment->target)
        return (subject->library = find_library(error)) != NULL;
    if (!target_open_for(&subject->target, experiment->target, TARGET_TO_CHANGE, error))
        return false;
    struct summary summary = {0};
    (void)segment_read_summary(subject->target.file, &summary);
    experiment->target_pid = summary.pid;
    if (experiment->switches)
        subject->claim = switch_claim(&subject->target, experiment->target, error);
    if (experiment->switches &&
        (subject->claim < 0 || !switch_remember(&subject->target, &subject->rules_before, error))) {
        release_target(subject);
        return false;
    }
    subject->ancestors = ancestors_find(subject->target.file);
    if (subject->ancestors.count == 0)
        note_add(experiment, NULL,
                 "The target's CPU time is unknown, because /proc does not "
                 "show its processes to this user.");
    return true;
}

bool subject_close(struct subject *subject, char error[ERROR_MAX])
{
    free(subject->library);
    free(subject->ancestors.items);
    if (!subject->experiment->target)
        return true;
    bool restored = subject->claim < 0 ||
                    switch_restore(&subject->target, &subject->rules_before, error) ||
                    !segment_is_running(subject->target.file, NULL);
    release_target(subject);
    return restored;
}

static void take_waits(struct experiment *experiment, const struct profile *profile,
                       struct run *run)
{
    double *costs = run->costs;
    const uint32_t kinds = experiment_kinds(experiment);
    /* Dropped waits are of unknown kind. Counting them can only hold back "not the bottleneck". */
    costs[COST_WAITS] = (double)profile->waits + (double)profile->dropped;
    costs[COST_WAIT_NS] = (double)profile->wait_ns + (double)profile->dropped_ns;
    costs[COST_SWITCHABLE_NS] = (double)profile->dropped_ns;
    costs[COST_LWLOCK_NS] = 0;
    costs[COST_OBSERVED_NS] = (double)profile_class(profile, CLASS_UNKNOWN).wait_ns;
    for (size_t i = 0; i < profile->contended_count; i++) {
        const struct profile_site *site = &profile->sites[i];
        const bool switched = !site->sampled && (kinds & 1U << site->kind);
        const bool lwlock = !site->sampled && site->kind == KIND_LWLOCK;
        costs[COST_SWITCHABLE_NS] += switched ? (double)site_wait_ns(site) : 0;
        costs[COST_LWLOCK_NS] += lwlock ? (double)site_wait_ns(site) : 0;
        costs[COST_OBSERVED_NS] += switched || lwlock ? 0 : (double)site_wait_ns(site);
    }
    const struct profile_site *worst = profile->contended_count > 0 ? profile->sites : NULL;
    if (worst && site_wait_ns(worst) > 0)
        run->worst_site = pool_take_text(experiment->pool,
                                         format_text("%s (%s%s%s)", worst->frame.label,
                                                     site_kind(worst), worst->lock_name ? " " : "",
                                                     worst->lock_name ? worst->lock_name : ""));
    for (size_t i = 0; i < profile->hook_count; i++) {
        const struct profile_note *hook = &profile->hooks[i];
        experiment->postgres |= hook->state == NOTE_ON && strcmp(hook->name, "s_lock") == 0;
        if (hook->state != NOTE_FAILED || strcmp(hook->name, "stacks") == 0)
            continue;
        note_add(experiment, NULL, "Some waits were not counted, or not changed. %s: %s",
                 hook->name, hook->reason ? hook->reason : "no reason is recorded");
        costs[COST_WAITS] = costs[COST_WAIT_NS] = costs[COST_SWITCHABLE_NS] = NAN;
        if (strcmp(hook->name, "lwlock") == 0)
            costs[COST_LWLOCK_NS] = NAN;
    }
}

/* Every arm is sampled, stock too, so that all bear the same small cost. */
static struct sampler *start_sampling(const struct subject *subject)
{
    if (subject->experiment->target)
        return sampler_start(family_of(subject->target.file, 0), true);
    struct family family = {.kinship = KIN_DESCENDANTS, .root = getpid()};
    ids_append(&family.members, family.root);
    return sampler_start(family, true);
}

/* `profile` may be NULL. */
static void finish_sampling(struct experiment *experiment, struct sampler *sampler,
                            struct profile *profile)
{
    size_t first = profile ? profile->warning_count : 0;
    if (profile)
        sampler_add_to(sampler, profile);
    for (size_t i = first; profile && i < profile->warning_count; i++)
        note_add(experiment, NULL, "%s", profile->warnings[i].text);
    sampler_free(sampler);
}

static char **command_of(const struct experiment *experiment, const struct run *run)
{
    return experiment->points[run->point].cells[run->arm].command;
}

static void run_started(struct subject *subject, struct run *run, struct child *child)
{
    struct experiment *experiment = subject->experiment;
    const struct arm *arm = &experiment->arms[run->arm];
    struct sampler *sampler = start_sampling(subject);
    struct profile *profile = arm_run(arm, subject->library, command_of(experiment, run),
                                      experiment->timeout_ns, 0, child);
    sampler_mark(sampler);
    /* The shell always leaves a profile, which must not pass for that of a program without one. */
    struct task_status stray;
    const bool strayed = arm->command && profile && sampler_found_unprofiled(sampler, &stray);
    const bool unseen = strayed && profile->waits == 0;
    finish_sampling(experiment, sampler, profile);
    if (child->end != CHILD_UNSTARTED)
        run->costs[COST_CPU_NS] = (double)child->cpu_ns;
    if (!profile) {
        if (!arm->stock && child->end == CHILD_DONE && profiles_expected())
            note_add(experiment, NULL,
                     "The command left no profile, so the library may not have been loaded and "
                     "the arms may not differ. 'spinshim doctor' looks for the cause.");
        return;
    }
    if (!unseen)
        take_waits(experiment, profile, run);
    if (strayed)
        note_add(experiment, NULL,
                 "In %s, %s ran without a profile, so its waits are missing. It may be static, or "
                 "have lost the library: add to LD_PRELOAD, as in LD_PRELOAD=$LD_PRELOAD:other.so.",
                 arm->name, stray.name);
    if (arm->stock)
        note_add(experiment, NULL,
                 "The library was loaded under stock too, by the command "
                 "itself or by /etc/ld.so.preload.");
    experiment->left_running |= profile->running;
    if (profile->running)
        note_add(experiment, NULL,
                 "The command left a program running, which keeps the backend "
                 "that it started with. For a server, use --target.");
    profile_free(profile);
}

/* Whether the run was what it claims to be. */
static void check_target(const struct profile *window, const struct arm *arm, bool switched,
                         struct child *child)
{
    const bool covers_all =
        (KINDS_BY_DEFAULT & ~switch_kinds(&arm->scope)) == 0 && !arm->scope.pattern;
    const size_t rules = covers_all ? 1 : 2;
    if (!window->running) {
        child->end = CHILD_UNSTARTED;
        set_error(child->problem, "the target ended during the run");
    } else if (switched && child->end == CHILD_DONE &&
               (window->rule_count != rules ||
                strcmp(rule_text(&window->rules[rules - 1]).text, arm_rule(arm).text) != 0)) {
        child->end = CHILD_FAILED;
        set_error(child->problem, "was spoilt, because something else switched the target");
    }
}

static void run_against_target(struct subject *subject, struct run *run, struct child *child)
{
    struct experiment *experiment = subject->experiment;
    const struct arm *arm = &experiment->arms[run->arm];
    struct snapshot *before = NULL;
    *child = (struct child){.end = CHILD_UNSTARTED};
    struct switch_request request = arm->scope;
    request.spec = &arm->spec;
    request.alone = true;
    if ((experiment->switches && !switch_apply(&subject->target, &request, child->problem)) ||
        !(before = snapshot_take(subject->target.file, child->problem)))
        return;

    char **environment = preload_environment(NULL, NULL);
    struct sampler *sampler = start_sampling(subject);
    double cpu_before = ancestors_cpu_ns(&subject->ancestors);
    child_run(command_of(experiment, run), environment, experiment->timeout_ns, child);
    double cpu = ancestors_cpu_ns(&subject->ancestors) - cpu_before;
    sampler_mark(sampler);
    environment_free(environment);
    /* It shrinks only if the target discards its children's times, by ignoring SIGCHLD. */
    run->costs[COST_CPU_NS] = cpu >= 0 ? cpu : NAN;

    struct snapshot *after = snapshot_take(subject->target.file, child->problem);
    if (after) {
        struct profile *window =
            profile_between(before, after, PROFILE_NO_STACKS | PROFILE_NO_ESTIMATES);
        finish_sampling(experiment, sampler, window);
        take_waits(experiment, window, run);
        check_target(window, arm, experiment->switches, child);
        profile_free(window);
        snapshot_free(after);
    } else {
        sampler_free(sampler);
        child->end = CHILD_UNSTARTED;
    }
    snapshot_free(before);
}

void subject_run(struct subject *subject, struct run *run, struct child *child)
{
    for (size_t cost = 0; cost < COST_COUNT; cost++)
        run->costs[cost] = NAN;
    if (subject->experiment->target)
        run_against_target(subject, run, child);
    else
        run_started(subject, run, child);
    if (child->end != CHILD_UNSTARTED)
        run->costs[COST_WALL_NS] = (double)child->wall_ns;
}
