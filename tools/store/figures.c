#include "tools/store/figures.h"

#include "tools/cli/memory.h"
#include "tools/cli/text.h"

#define SET json_object_set_new
#define HISTOGRAM_KEY(id, name) name "_histogram",

static const char *const histogram_keys[] = {HISTOGRAM_TABLE(HISTOGRAM_KEY)};

/* Every release writes these. Any other figure may be absent, and is then unmeasured. */
static const enum figure required_figures[] = {
    FIGURE_WAIT_NS,      FIGURE_SPINS,         FIGURE_SLEEPS,       FIGURE_SLEEPS_UNSEEN,
    FIGURE_SPINS_UNSEEN, FIGURE_TIMEOUTS,      FIGURE_ACQUISITIONS, FIGURE_HOLDS_TIMED,
    FIGURE_HOLD_NS,      FIGURE_COUNTED_WAITS, FIGURE_COUNTED_NS};

static void add_bucket(json_t *list, uint64_t count, json_t *bound)
{
    json_array_append_new(list, json_pack("{so so}", "le", bound, "count", count_json(count)));
}

static json_t *histogram_json(const struct profile_site *site, enum histogram_id id)
{
    json_t *list = json_array();
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        if (site->histograms[id][bucket] > 0)
            add_bucket(list, site->histograms[id][bucket], count_json(histogram_bound(bucket)));
    }
    if (id == HISTOGRAM_SPIN && site->figures[FIGURE_SPINS_UNSEEN] > 0)
        add_bucket(list, (uint64_t)site->figures[FIGURE_SPINS_UNSEEN], json_null());
    return list;
}

void figures_write(json_t *object, const void *item, const struct profile *profile)
{
    const struct profile_site *site = item;
    json_t *counters = json_object();
    double cpu_share = site_cpu_share(profile, site);
    SET(object, "contended", figure_json(site_waits(site)));
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        const struct profile_note *counter = figure_counter(profile, figure);
        const char *key = counter ? counter->name : figure_table[figure].name;
        if (key)
            SET(counter ? counters : object, key, figure_json(site_figure(profile, site, figure)));
    }
    SET(object, "p50_ns", figure_json(site_percentile(site, 0.5)));
    SET(object, "p99_ns", figure_json(site_percentile(site, 0.99)));
    SET(object, "cpu_share", cpu_share < 0 ? json_null() : json_real(cpu_share));
    SET(object, "counters", counters);
    for (enum histogram_id id = 0; id < HISTOGRAM_COUNT; id++)
        SET(object, histogram_keys[id], histogram_json(site, id));
}

/* The buckets with a bound must add up to `total`. */
static void read_histogram(struct loading *loading, const json_t *object, enum histogram_id id,
                           struct profile_site *site, total_t total)
{
    const json_t *list = load_array(loading, object, histogram_keys[id], HISTOGRAM_BUCKETS + 1);
    bool exceeded = false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *bucket = json_array_get(list, i);
        uint64_t bound = (uint64_t)load_number(loading, bucket, "le", MEASURED, UINT64_MAX);
        uint64_t count = (uint64_t)load_number(loading, bucket, "count", REQUIRED, UINT64_MAX);
        if (bound == UNMEASURED)
            continue;
        site->histograms[id][histogram_bucket(bound)] += count;
        exceeded |= count > total;
        total -= count;
    }
    if ((exceeded || total != 0) && !site->sampled)
        load_refuse(loading, histogram_keys[id], "does not add up to the site's waits");
}

void figures_read(struct loading *loading, const json_t *object, void *item)
{
    struct profile_site *site = item;
    total_t *figures = site->figures;
    uint64_t absent = 0;
    uint64_t gaps = 0;
    site->waits = (uint64_t)load_number(loading, object, "contended", site->sampled ? 0 : REQUIRED,
                                        INT64_MAX);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        const struct profile_note *counter = figure_counter(loading->profile, figure);
        const char *key = counter ? counter->name : figure_table[figure].name;
        const json_t *parent = counter ? json_object_get(object, "counters") : object;
        figures[figure] =
            key ? load_number(loading, parent, key, MEASURED, ~(total_t)0) : UNMEASURED;
        if (figures[figure] == UNMEASURED && !figure_has(figure, TRAIT_MAXIMUM)) {
            absent |= UINT64_C(1) << figure;
            figures[figure] = 0;
        }
    }
    if (site->waits == 0)
        figures[FIGURE_MAX_NS] = 0;
    if (figures[FIGURE_HOLDS_TIMED] == 0)
        figures[FIGURE_HOLD_MAX_NS] = 0;
    /* A gap must not turn into a measured 0. */
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if (site_figure(loading->profile, site, figure) != UNMEASURED)
            gaps |= absent & UINT64_C(1) << figure;
    }
    site->unrecorded = gaps;
    for (size_t i = 0; i < COUNT_OF(required_figures); i++) {
        if (gaps >> required_figures[i] & 1)
            load_refuse(loading, figure_table[required_figures[i]].name, "is missing from a site");
    }
    read_histogram(loading, object, HISTOGRAM_WAIT, site, site->waits);
    read_histogram(loading, object, HISTOGRAM_SPIN, site,
                   site->waits - figures[FIGURE_SPINS_UNSEEN]);
    read_histogram(loading, object, HISTOGRAM_DELAY, site, figures[FIGURE_COUNTED_WAITS]);
}
