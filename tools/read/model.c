#include "tools/read/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/read/assembly.h"

__extension__ typedef unsigned __int128 wide_t;

struct profile *profile_new(void)
{
    struct profile *profile = allocate(1, sizeof *profile);
    profile->pool = pool_new();
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    for (size_t i = 0; i < profile->site_count; i++)
        free(profile->sites[i].stacks);
    free(profile->sites);
    free(profile->holders);
    free(profile->ongoing);
    free(profile->modules);
    pool_release(profile->pool);
    free(profile);
}

size_t profile_contending(const struct profile *profile)
{
    size_t count = 0;
    while (count < profile->ongoing_count && !kind_has(profile->ongoing[count].kind, ABILITY_IDLE))
        count++;
    return count;
}

struct profile_site *profile_add_site(struct profile *profile)
{
    profile->sites = grow(profile->sites, profile->site_count, sizeof *profile->sites);
    return &profile->sites[profile->site_count++];
}

struct profile_stack *site_add_stack(struct profile_site *site)
{
    site->stacks = grow(site->stacks, site->stack_count, sizeof *site->stacks);
    return &site->stacks[site->stack_count++];
}

uint64_t share_of(uint64_t total, uint64_t part, uint64_t whole)
{
    return part >= whole ? total : (uint64_t)((wide_t)total * part / whole);
}

static struct frame_text frame_address(const struct frame *frame)
{
    struct frame_text result;
    (void)snprintf(result.text, sizeof result.text, "%.255s%s0x%" PRIx64,
                   frame->module ? basename(frame->module) : "", frame->module ? "+" : "",
                   frame->address);
    return result;
}

void frame_set_label(struct frame *frame, struct pool *pool)
{
    frame->label = frame->function ? frame->function : pool_text(pool, frame_address(frame).text);
}

struct frame_text frame_location(const struct frame *frame)
{
    struct frame_text result;
    if (!frame->file || frame->line == 0)
        return frame_address(frame);
    (void)snprintf(result.text, sizeof result.text, "%.255s:%" PRIu32, frame->file, frame->line);
    return result;
}

int frames_compare(const struct frame *a, const struct frame *b, bool by_line)
{
    int order = FIRST_DIFFERENCE(order_texts(a->label, b->label), order_texts(a->file, b->file));
    if (order != 0 || !by_line)
        return order;
    return FIRST_DIFFERENCE(order_numbers(a->line, b->line), order_texts(a->module, b->module),
                            a->line ? 0 : order_numbers(a->address, b->address));
}

struct frame_text rule_text(const struct profile_rule *rule)
{
    struct frame_text result;
    char kinds[sizeof result.text / 4] = "";
    char *end = kinds;
    for (unsigned kind = 0; kind < KIND_COUNT && rule->kinds != KINDS_SWITCHABLE; kind++) {
        if (rule->kinds & 1U << kind)
            end = stpcpy(stpcpy(end, end == kinds ? " --kind " : ","), kind_names[kind]);
    }
    (void)snprintf(result.text, sizeof result.text, "%.96s%s%s%.128s%s", rule->backend, kinds,
                   rule->pattern ? " --site '" : "", rule->pattern ? rule->pattern : "",
                   rule->pattern ? "'" : "");
    return result;
}

static bool is_measured(const struct profile *profile, const struct profile_site *site,
                        enum figure figure)
{
    const uint64_t *figures = site->figures;
    bool has_holder =
        kind_has(site->kind, ABILITY_BLAME); /* the other kinds' unlocks are out of sight */
    switch (figure) {
    case FIGURE_SPINS:
        return site->waits == 0 || figures[FIGURE_SPINS_UNSEEN] < site->waits;
    case FIGURE_SLEEPS:
        return site->waits == 0 || figures[FIGURE_SLEEPS_UNSEEN] < site->waits;
    case FIGURE_ACQUISITIONS:
    case FIGURE_HOLDS_TIMED:
        /* A wrapper's callers get its waits, but its acquisitions have no stacks. */
        return profile->full && has_holder && figures[FIGURE_ACQUISITIONS] > 0;
    case FIGURE_HOLD_NS:
    case FIGURE_HOLD_MAX_NS:
        return profile->full && figures[FIGURE_HOLDS_TIMED] > 0;
    case FIGURE_BLAMES:
    case FIGURE_BLAMED_NS:
        return profile->stacks_used && has_holder;
    case FIGURE_COUNTED_NS:
        return figures[FIGURE_COUNTED_WAITS] > 0;
    default:
        return figure < FIGURE_COUNTER || figure_has(figure, TRAIT_MAXIMUM) ||
               (profile->counters[figure - FIGURE_COUNTER].state == NOTE_ON &&
                figures[FIGURE_COUNTED_WAITS] > 0);
    }
}

uint64_t site_figure(const struct profile *profile, const struct profile_site *site,
                     enum figure figure)
{
    return is_measured(profile, site, figure) ? site->figures[figure] : UNMEASURED;
}

uint64_t site_percentile(const struct profile_site *site, double fraction)
{
    const uint64_t *counts = site->histograms[HISTOGRAM_WAIT];
    uint64_t longest = site->figures[FIGURE_MAX_NS];
    /* An estimated site's histogram has the shape of its wrapper's, which mixes all callers. */
    if (site->waits == 0 || site->estimated)
        return UNMEASURED;
    double rank = fmax(1, ceil(fraction * (double)site->waits));
    if (rank >= (double)site->waits && longest != UNMEASURED)
        return longest;
    unsigned bucket = 0;
    for (uint64_t seen = counts[0]; bucket < HISTOGRAM_BUCKETS - 1 && (double)seen < rank;)
        seen += counts[++bucket];
    if (bucket == HISTOGRAM_BUCKETS - 1) /* it has no upper bound */
        return counts[bucket] == 1 ? longest : UNMEASURED;
    uint64_t high = histogram_bound(bucket);
    uint64_t middle = bucket ? high - (high - histogram_bound(bucket - 1) - 1) / 2 : 0;
    return middle < longest ? middle : longest;
}

bool site_hold_is_estimated(const struct profile *profile, const struct profile_site *site)
{
    return is_measured(profile, site, FIGURE_HOLD_NS) &&
           site->figures[FIGURE_HOLDS_TIMED] < site->figures[FIGURE_ACQUISITIONS];
}

double site_cpu_share(const struct profile *profile, const struct profile_site *site)
{
    uint64_t burnt = site_figure(profile, site, FIGURE_COUNTER);
    uint64_t counted = site->figures[FIGURE_COUNTED_NS];
    if (burnt == UNMEASURED || counted == 0)
        return -1;
    /* Two clocks, read one after the other, can disagree a little. */
    return fmin(1, (double)burnt / (double)counted);
}
