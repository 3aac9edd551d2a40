/* A comparison for scripts. docs/formats.md lists its keys. */
#include <math.h>

#include "tools/show/comparison.h"
#include "tools/show/values.h"

static json_t *failed_hooks_json(const struct profile *profile)
{
    json_t *list = json_array();
    for (size_t i = 0; i < profile->hook_count && profile->hooks[i].state == NOTE_FAILED; i++)
        json_array_append_new(list,
                              json_pack("{so so}", "symbol", text_json(profile->hooks[i].name),
                                        "reason", text_json(profile->hooks[i].reason)));
    return list;
}

static json_t *profile_json(const struct profile *profile)
{
    return json_pack(
        "{so so so so so so so so so so so so}", "name", text_json(profile->name), "program",
        text_json(profile->program), "backend", text_json(profile->backend), "duration_ns",
        figure_json(profile->duration_ns), "contended", count_json(profile->waits), "wait_ns",
        count_json(profile->wait_ns), "dropped", count_json(profile->dropped), "ongoing",
        count_json(profile_contending(profile)), "failed_hooks", failed_hooks_json(profile),
        "unknown_ns", count_json(profile_class(profile, CLASS_UNKNOWN).wait_ns), "unseen_futex_ns",
        figure_json(profile->unseen_futex_ns), "warnings", warnings_json(profile));
}

static json_t *side_json(const struct pair *pair, enum side side)
{
    return json_pack("{so so so so so sb}", "contended", count_json(pair_waits(pair, side)),
                     "wait_ns", count_json(pair_wait_ns(pair, side)), "compared_ns",
                     count_json(pair->compared_ns[side]), "p50_ns",
                     figure_json(pair_percentile(pair, side, P50)), "p99_ns",
                     figure_json(pair_percentile(pair, side, P99)), "estimated",
                     pair->sites[side] && site_is_estimate(pair->sites[side]));
}

void comparison_write_json(FILE *out, const struct comparison *comparison,
                           const struct format_options *options)
{
    struct profile *const *profiles = comparison->profiles;
    const double growth = comparison_growth(comparison);
    json_t *sites = json_array();
    for (size_t i = 0; i < rows_shown(comparison->count, options, SIZE_MAX); i++) {
        const struct pair *pair = &comparison->pairs[i];
        const struct profile_site *site = pair_site(pair);
        json_array_append_new(
            sites,
            json_pack("{ss ss so so so so so so so}", "kind", site_kind(site), "class",
                      class_names[site->class], "lock", text_json(site->lock_name), "function",
                      text_json(site->frame.function), "file", text_json(site->frame.file),
                      "location", text_json(frame_location(&site->frame).text), "before",
                      side_json(pair, BEFORE), "after", side_json(pair, AFTER), "change_ns",
                      change_json(pair_wait_ns(pair, BEFORE), pair_wait_ns(pair, AFTER))));
    }
    text_write_json(
        out, json_pack("{si sb so so so so so}", "format", 1, "by_rate", comparison->by_rate,
                       "change_percent", isinf(growth) ? json_null() : json_real(100 * growth),
                       "before", profile_json(profiles[BEFORE]), "after",
                       profile_json(profiles[AFTER]), "change_ns",
                       change_json(compared_ns(profiles[BEFORE]), compared_ns(profiles[AFTER])),
                       "sites", sites));
}
