#include "tools/target/switch.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "profile/control.h"
#include "profile/folder.h"
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/segment/naming.h"
#include "tools/symbols/cache.h"

static bool check_target(const struct target *target, char error[ERROR_MAX])
{
    struct summary summary;
    struct stat status;
    if (target->saved)
        return set_error(error, "%s is a saved profile, not a running program", target->path);
    if (!segment_check(target->file, &summary, error))
        return false;
    if (fstat(target->file, &status) != 0)
        return set_error(error, "cannot read %s: %s", target->path, strerror(errno));
    if (geteuid() != 0 && geteuid() != status.st_uid)
        return set_error(error,
                         "'%s' belongs to another user; only its owner or root may switch it",
                         summary.name);
    if (!segment_is_running(target->file, &summary))
        return set_error(error, "'%s' has finished, so there is nothing to switch", summary.name);
    if (!(summary.flags & HEADER_SWITCHABLE))
        return set_error(error, "'%s' forbids switching: it was started with SPINSHIM_SWITCH=off",
                         summary.name);
    return true;
}

int switch_claim(const struct target *target, const char *name, char error[ERROR_MAX])
{
    if (!check_target(target, error))
        return -1;
    /* The first byte's lock belongs to control_begin(). */
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 1, .l_len = 1};
    int file = segment_open_for_writing(target->file);
    if (file >= 0 && fcntl(file, F_OFD_SETLK, &lock) == 0)
        return file;
    set_error(error, "cannot experiment on '%s': %s", name,
              errno == EAGAIN ? "another 'spinshim ab' is doing so" : strerror(errno));
    if (file >= 0)
        (void)close(file);
    return -1;
}

/* Returns the locked segment, or -1. */
static int begin(const struct target *target, struct control *control, char error[ERROR_MAX])
{
    if (!check_target(target, error))
        return -1;
    int file = segment_open_for_writing(target->file);
    int problem = file < 0 ? errno : control_begin(file, control);
    if (problem == 0)
        return file;
    if (file >= 0)
        (void)close(file);
    set_error(error, "cannot change %s: %s", target->path,
              problem == EAGAIN ? "another command is changing it and has not finished"
                                : strerror(problem));
    return -1;
}

static bool commit(const struct target *target, int file, const struct control *control,
                   char error[ERROR_MAX])
{
    int problem = control_commit(file, control);
    (void)close(file);
    return problem == 0 ||
           set_error(error, "cannot change %s: %s", target->path, strerror(problem));
}

static bool frame_matches(const char *pattern, const struct frame *frame)
{
    return pattern_matches(pattern, frame->label) ||
           (frame->file && pattern_matches(pattern, frame->file)) ||
           (frame->module && pattern_matches(pattern, basename(frame->module))) ||
           pattern_matches(pattern, frame_location(frame).text);
}

static bool site_matches(struct naming *naming, const struct site *source, const char *pattern)
{
    struct frame frames[INLINE_DEPTH_MAX];
    struct profile_site site;
    /* A rule goes by the call itself, so it cannot tell the callers of a real wrapper apart. */
    struct site call = *source;
    call.callers[0] = 0;
    name_site(naming, &call, &site);
    bool found = frame_matches(pattern, &site.frame);
    for (size_t count = name_place(naming, source->caller, frames); count > 0; count--)
        found |= frame_matches(pattern, &frames[count - 1]);
    return found;
}

static int longest_waiting_first(const void *a, const void *b)
{
    return order_numbers(((const struct tally *)b)->figures[FIGURE_WAIT_NS],
                         ((const struct tally *)a)->figures[FIGURE_WAIT_NS]);
}

/* The matching return addresses, to free, of the sites seen so far; the worst first. */
static place_t *find_places(const struct target *target, const struct switch_request *request,
                            size_t *count)
{
    char ignored[ERROR_MAX];
    struct snapshot *snapshot = request->pattern ? snapshot_take(target->file, ignored) : NULL;
    *count = 0;
    if (!snapshot)
        return NULL;
    struct segment_copy *copy = snapshot->copy;
    cache_act_for(&snapshot->status);
    struct naming naming = {.profile = profile_new(), .snapshot = snapshot};
    place_t *places = allocate(copy->tally_count, sizeof *places);
    sort(copy->tallies, copy->tally_count, sizeof *copy->tallies, longest_waiting_first);
    for (size_t i = 0; i < copy->tally_count; i++) {
        const struct site *site = &copy->tallies[i].site;
        size_t known = 0;
        while (known < *count && places[known] != site->caller)
            known++;
        if (known == *count && (switch_kinds(request) & 1U << site->kind) &&
            site_matches(&naming, site, request->pattern))
            places[(*count)++] = site->caller;
    }
    profile_free(naming.profile);
    snapshot_free(snapshot);
    return places;
}

struct site_matches switch_preview(const struct target *target,
                                   const struct switch_request *request)
{
    char ignored[ERROR_MAX];
    struct site_matches matches = {0};
    free(find_places(target, request, &matches.matched));
    matches.left_out = matches.matched > RULE_PLACES_MAX ? matches.matched - RULE_PLACES_MAX : 0;
    struct profile *profile = request->pattern && matches.matched == 0
                                  ? target_profile(target, PROFILE_NO_STACKS, ignored)
                                  : NULL;
    for (size_t i = 0; profile && i < profile->site_count; i++) {
        const struct profile_site *site = &profile->sites[i];
        if (!(switch_kinds(request) & 1U << site->kind))
            continue;
        /* The library goes by a tranche's name itself, since one call can take several. */
        if (site->kind == KIND_LWLOCK && site->lock_name &&
            pattern_matches(request->pattern, site->lock_name))
            matches.matched++;
        else
            matches.shared += site->via && frame_matches(request->pattern, &site->frame);
    }
    profile_free(profile);
    return matches;
}

static bool add_rule(struct control *control, const struct switch_request *request,
                     const place_t *places, size_t count, char error[ERROR_MAX])
{
    const char *pattern = request->pattern ? request->pattern : "";
    if (strlen(pattern) >= RULE_PATTERN_MAX)
        return set_error(error, "a site pattern may have %d bytes at most", RULE_PATTERN_MAX - 1);
    if (request->alone)
        control_add(control, spec_pack(&(struct backend_spec){0}), KINDS_BY_DEFAULT, "");
    struct rule *rule =
        control_add(control, spec_pack(request->spec), switch_kinds(request), pattern);
    if (!rule)
        return set_error(error,
                         "there is room for %d rules; setting a backend without --kind or "
                         "--site replaces them all",
                         RULES_MAX);
    for (size_t i = 0; i < count && i < RULE_PLACES_MAX; i++)
        rule->places[rule->place_count++] = places[i];
    return true;
}

static bool has_kinds(const struct target *target, uint32_t kinds, char error[ERROR_MAX])
{
    return (kinds & ~control_switchable_kinds(target->file)) == 0 ||
           set_error(error, "this program's LWLocks are not hooked: that takes PostgreSQL 14 or "
                            "later, started with this release of the library");
}

bool switch_apply(const struct target *target, const struct switch_request *request,
                  char error[ERROR_MAX])
{
    struct control control;
    size_t count;
    /* Before the lock is taken, because reading debug information may take seconds. */
    place_t *places = find_places(target, request, &count);
    int file = begin(target, &control, error);
    bool ready = file >= 0 && has_kinds(target, request->kinds, error) &&
                 (!request->spec || add_rule(&control, request, places, count, error));
    free(places);
    if (!ready) {
        if (file >= 0)
            (void)close(file);
        return false;
    }
    if (request->stacks != STACKS_KEEP)
        control.stacks = request->stacks == STACKS_START ? STACKS_ON : 0;
    return commit(target, file, &control, error);
}

bool switch_remember(const struct target *target, struct control *rules, char error[ERROR_MAX])
{
    int file = begin(target, rules, error);
    if (file >= 0)
        (void)close(file);
    return file >= 0;
}

bool switch_restore(const struct target *target, const struct control *rules, char error[ERROR_MAX])
{
    struct control control;
    int file = begin(target, &control, error);
    if (file < 0)
        return false;
    control.rule_count = rules->rule_count;
    memcpy(control.rules, rules->rules, sizeof control.rules);
    return commit(target, file, &control, error);
}
