#include "tools/show/values.h"

#include <inttypes.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"

enum {
    /* C++ names can fill a screen; the JSON and CSV reports have them whole. */
    FUNCTION_WIDTH = 80,
    LOCK_WIDTH = 40
};

size_t rows_shown(size_t count, const struct format_options *options, size_t usual)
{
    size_t most = options && options->top ? options->top : usual;
    return count < most ? count : most;
}

json_t *warnings_json(const struct profile *profile)
{
    json_t *list = json_array();
    for (size_t i = 0; i < profile->warning_count; i++)
        json_array_append_new(
            list, mapping_write(json_object(), warning_keys, &profile->warnings[i], profile));
    return list;
}

struct unit_text figure_time(total_t nanoseconds)
{
    return nanoseconds == UNMEASURED ? (struct unit_text){"-"} : human_time(nanoseconds);
}

struct unit_text waits_text(const struct profile_site *site)
{
    struct unit_text result = {"-"};
    if (site_waits(site) != UNMEASURED)
        (void)snprintf(result.text, sizeof result.text, "%s%.40s",
                       estimate_mark(site_is_estimate(site)), human_count(site->waits).text);
    return result;
}

const char *estimate_mark(bool estimated)
{
    return estimated ? "~" : "";
}

const char *ongoing_title(const struct profile *profile, size_t count)
{
    /* Waits without an age come first. A group may have both sorts. */
    if (count > 0 && profile->ongoing[count - 1].age_ns == UNMEASURED)
        return "Still waiting when the program ended";
    if (profile->timeline.range.until_us)
        return "Still waiting at the end of the range";
    return profile->saved ? "Still waiting when this was saved" : "Still waiting";
}

struct safe_text frame_title(const struct frame *frame)
{
    char title[sizeof(struct safe_text)];
    if (!frame->file && !(frame->function && (frame->module || frame->address != 0)))
        return text_terminal(frame->label);
    (void)snprintf(title, sizeof title, "%.1024s (%s)",
                   text_shortened(frame->label, FUNCTION_WIDTH).text, frame_location(frame).text);
    return text_terminal(title);
}

struct safe_text lock_title(const struct profile_site *site)
{
    struct safe_text title;
    const char *more = site->other_locks ? "+" : "";
    if (site->lock)
        return text_shortened(site->lock, LOCK_WIDTH);
    if (site->lock_count == 0)
        return text_terminal(site->other_locks ? "other locks" : "-");
    if (site->lock_name)
        (void)snprintf(title.text, sizeof title.text, "%.1024s (%" PRIu64 "%s locks)",
                       text_shortened(site->lock_name, LOCK_WIDTH).text, site->lock_count, more);
    else
        (void)snprintf(title.text, sizeof title.text, "%" PRIu64 "%s locks", site->lock_count,
                       more);
    return title;
}

struct safe_text thread_title(int32_t thread, const char *name)
{
    char title[128] = "-";
    if (thread != 0)
        (void)snprintf(title, sizeof title, "%" PRId32 "%s%.64s", thread, name ? " " : "",
                       name ? name : "");
    return text_terminal(title);
}

struct frame_text heavyweight_note(const struct profile *profile, const char *line_break)
{
    double sum = 0;
    for (size_t i = 0; i < profile->contended_count; i++) {
        if (profile->sites[i].kind == KIND_PG_LOCK)
            sum += (double)site_wait_ns(&profile->sites[i]);
    }
    struct frame_text note = {""};
    if (sum > 0)
        (void)snprintf(note.text, sizeof note.text,
                       "Holders of row, table and other heavyweight locks (%s of the waiting) are "
                       "not here;%sthey are the blockers that the report begins with.",
                       human_share(sum, (double)profile->wait_ns).text, line_break);
    return note;
}

void table_site_cells(struct table *table, const struct profile_site *site)
{
    table_cell(table, "%s", site_kind(site));
    table_cell(table, "%s", lock_title(site).text);
    table_cell(table, "%s", frame_title(&site->frame).text);
}
