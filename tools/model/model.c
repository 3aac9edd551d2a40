#include "tools/model/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/pool.h"

_Static_assert(FIGURE_COUNT <= 64, "`unrecorded` has a bit for each figure");

const char *const class_names[CLASS_COUNT] = {"contention", "unknown", "idle"};

void profile_warn(struct profile *profile, const char *id, const char *format, ...)
{
    char text[1024];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    struct profile_warning warning = {pool_text(profile->pool, id), pool_text(profile->pool, text)};
    for (size_t i = 0; i < profile->warning_count; i++) {
        if (profile->warnings[i].id == warning.id && profile->warnings[i].text == warning.text)
            return;
    }
    if (profile->warning_count < WARNINGS_MAX)
        profile->warnings[profile->warning_count++] = warning;
}

struct class_total profile_class(const struct profile *profile, enum wait_class class)
{
    struct class_total total = {0};
    for (size_t i = 0; i < profile->site_count; i++) {
        const struct profile_site *site = &profile->sites[i];
        if (site->class != class || !site_waited(site))
            continue;
        if (total.count++ == 0)
            total.sites = site;
        total.waits += site->waits;
        total.wait_ns += site_wait_ns(site);
        total.abandoned += site->figures[FIGURE_ABANDONED];
    }
    return total;
}

const struct profile_wait *profile_ongoing(const struct profile *profile, enum wait_class class,
                                           size_t *count)
{
    const struct profile_wait *first = NULL;
    *count = 0;
    for (size_t i = 0; i < profile->ongoing_count; i++) {
        if (profile->ongoing[i].class == class && (*count)++ == 0)
            first = &profile->ongoing[i];
    }
    return first;
}

size_t profile_contending(const struct profile *profile)
{
    size_t count;
    (void)profile_ongoing(profile, CLASS_CONTENTION, &count);
    return count;
}

enum wait_class kind_class(enum lock_kind kind)
{
    if (!kind_has(kind, ABILITY_IDLE))
        return CLASS_CONTENTION;
    return kind == KIND_SEM || kind == KIND_COND ? CLASS_IDLE : CLASS_UNKNOWN;
}

const char *site_kind(const struct profile_site *site)
{
    return site->other_kind ? site->other_kind : kind_names[site->kind];
}

const char *wait_kind(const struct profile_wait *wait)
{
    return wait->other_kind ? wait->other_kind : kind_names[wait->kind];
}

bool site_waited(const struct profile_site *site)
{
    return site->waits > 0 || site_wait_ns(site) > 0 || site->figures[FIGURE_UNFINISHED] > 0 ||
           site->figures[FIGURE_ABANDONED] > 0;
}

const struct profile_note *figure_counter(const struct profile *profile, enum figure figure)
{
    unsigned index = (unsigned)figure - FIGURE_COUNTER;
    return index < COUNTERS_MAX ? &profile->counters[index] : NULL;
}

struct frame_text frame_location(const struct frame *frame)
{
    struct frame_text result = {"-"};
    if (frame->file && frame->line != 0)
        (void)snprintf(result.text, sizeof result.text, "%.255s:%" PRIu32, frame->file,
                       frame->line);
    else if (frame->module || frame->address != 0)
        (void)snprintf(result.text, sizeof result.text, "%.255s%s0x%" PRIx64,
                       frame->module ? basename(frame->module) : "", frame->module ? "+" : "",
                       frame->address);
    return result;
}

struct frame_text rule_text(const struct profile_rule *rule)
{
    struct frame_text result;
    char kinds[sizeof result.text / 4] = "";
    char *end = kinds;
    for (unsigned kind = 0; kind < KIND_COUNT && rule->kinds != KINDS_BY_DEFAULT; kind++) {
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
    const total_t *figures = site->figures;
    const unsigned counter = (unsigned)figure - FIGURE_COUNTER;
    bool has_holder = kind_has(site->kind, ABILITY_BLAME); /* else its unlocks are out of sight */
    if (site->unrecorded >> figure & 1)
        return false;
    if (site->sampled)
        return figure == FIGURE_WAIT_NS;
    if (counter < COUNTERS_MAX)
        return profile->counters[counter].state == NOTE_ON && figures[FIGURE_COUNTED_WAITS] > 0;
    if (figure_has(figure, TRAIT_BLAME))
        return kind_has(site->kind, ABILITY_METER) || (profile->stacks_used && has_holder) ||
               figures[FIGURE_BLAMES] > 0 || figures[FIGURE_BLAMED_NS] > 0;
    if (figure_has(figure, TRAIT_FULL) && figure_has(figure, TRAIT_TIME))
        return profile->full && figures[FIGURE_HOLDS_TIMED] > 0;
    /* A wrapper's callers get its waits, but its acquisitions have no stacks. */
    if (figure_has(figure, TRAIT_FULL))
        return profile->full && has_holder && figures[FIGURE_ACQUISITIONS] > 0;
    switch (figure) {
    case FIGURE_SPINS:
        return !site_waited(site) || figures[FIGURE_SPINS_UNSEEN] < site->waits;
    case FIGURE_SLEEPS:
        return !site_waited(site) || figures[FIGURE_SLEEPS_UNSEEN] < site->waits;
    case FIGURE_MAX_NS: /* of the waits that have ended */
        return !site_waited(site) || site->waits > 0;
    case FIGURE_COUNTED_NS:
        return figures[FIGURE_COUNTED_WAITS] > 0;
    default:
        return true;
    }
}

total_t site_figure(const struct profile *profile, const struct profile_site *site,
                    enum figure figure)
{
    total_t value = site->figures[figure];
    if (!is_measured(profile, site, figure))
        return UNMEASURED;
    /* A sum may pass through the value of UNMEASURED on its way up. */
    return value == UNMEASURED && !figure_has(figure, TRAIT_MAXIMUM) ? value - 1 : value;
}

uint64_t site_percentile(const struct profile_site *site, double fraction)
{
    const uint64_t *counts = site->histograms[HISTOGRAM_WAIT];
    uint64_t longest = (uint64_t)site->figures[FIGURE_MAX_NS];
    /* An estimated site's histogram has the shape of its wrapper's, which mixes all callers. */
    if (site->waits == 0 || site_is_estimate(site))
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

total_t site_policy_ns(const struct profile_site *site)
{
    total_t sum = 0;
    for (unsigned i = 0; i < POLICY_FIGURES; i++)
        sum += site->figures[FIGURE_SPIN_POLICY_NS + i];
    return sum;
}

double site_cpu_share(const struct profile *profile, const struct profile_site *site)
{
    /* The first release has only task-clock, for the waits that its counters covered. */
    const bool by_counter = site->unrecorded >> FIGURE_CPU_NS & 1;
    total_t burnt = site_figure(profile, site, by_counter ? FIGURE_COUNTER : FIGURE_CPU_NS);
    total_t known = site->figures[by_counter ? FIGURE_COUNTED_NS : FIGURE_CPU_KNOWN_NS];
    /* Whatever the other tenth did, the answer is within ten points. */
    if (burnt == UNMEASURED || known == 0 || known < site_wait_ns(site) / 10 * 9 || site->estimated)
        return -1;
    /* Two clocks, read one after the other, can disagree a little. */
    return fmin(1, (double)burnt / (double)known);
}

static int by_query(const void *left, const void *right)
{
    return order_numbers(((const struct profile_detail *)left)->context[CONTEXT_QUERY],
                         ((const struct profile_detail *)right)->context[CONTEXT_QUERY]);
}

uint64_t site_holding_query(const struct profile_site *site)
{
    struct profile_detail *details = copy_array(site->details, site->detail_count, sizeof *details);
    uint64_t worst = 0;
    total_t worst_ns = 0;
    total_t ns = 0;
    sort(details, site->detail_count, sizeof *details, by_query);
    for (size_t i = 0; i < site->detail_count; i++) {
        ns = i > 0 && by_query(&details[i - 1], &details[i]) == 0 ? ns : 0;
        ns += details[i].role == STACK_HOLDER ? details[i].ns : 0;
        if (ns > worst_ns) {
            worst_ns = ns;
            worst = details[i].context[CONTEXT_QUERY];
        }
    }
    free(details);
    return worst;
}
