/* The JSON report: the saved form of a profile, and what is worked out from that. */
#include <stdlib.h>

#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/model/incidents.h"
#include "tools/show/blockers.h"
#include "tools/show/formats.h"
#include "tools/show/postgres.h"
#include "tools/show/threads.h"
#include "tools/show/values.h"
#include "tools/show/verdict.h"
#include "tools/store/saved.h"

#define SET json_object_set_new

static json_t *thread_names_json(const struct profile *profile)
{
    json_t *list = json_array();
    struct thread_rows rows = threads_of(profile);
    for (size_t i = 0; i < rows.count; i++) {
        const struct thread_row *row = &rows.items[i];
        json_array_append_new(list, json_pack("{so so so so so}", "name", text_json(row->name),
                                              "contended", count_json(row->waits), "wait_ns",
                                              count_json(row->wait_ns[CLASS_CONTENTION]),
                                              "unknown_ns", count_json(row->wait_ns[CLASS_UNKNOWN]),
                                              "idle_ns", count_json(row->wait_ns[CLASS_IDLE])));
    }
    free(rows.items);
    return list;
}

bool json_write(FILE *out, const struct profile *profile, const struct format_options *options)
{
    struct profile shown = *profile;
    struct class_total unknown = profile_class(profile, CLASS_UNKNOWN);
    shown.site_count = rows_shown(profile->site_count, options, SIZE_MAX);
    shown.timeline.incidents = incidents_of(profile, &shown.timeline.incident_count);
    json_t *root = saved_to_json(&shown);
    free(shown.timeline.incidents);
    SET(root, "sites_omitted", count_json(profile->site_count - shown.site_count));
    SET(root, "unknown",
        json_pack("{so so}", "waits", count_json(unknown.waits), "wait_ns",
                  count_json(unknown.wait_ns)));
    SET(root, "all_clear", json_boolean(profile_verdict(profile).clear));
    SET(root, "thread_names", thread_names_json(profile));
    postgres_add_json(root, profile, options);
    if (json_is_object(json_object_get(root, "postgres")))
        blockers_add_json(json_object_get(root, "postgres"), profile, options);
    text_write_json(out, root);
    return true;
}
