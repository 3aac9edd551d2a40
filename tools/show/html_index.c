/* The front page of `spinshim serve`: the choice of a program and a range, and their report. */
#include <string.h>

#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/show/html_page.h"
#include "tools/show/html_report.h"
#include "tools/target/listing.h"

/* Only the file's name is one profile's alone: an exec keeps a pid, and containers repeat them. */
static void write_link(FILE *out, const char *route, const char *file_name, const char *text)
{
    markup(out, "<a href=\"$?profile=$\">$</a> ", route, file_name, text);
}

static void write_row(const struct profile *profile, const char *file_name, void *out)
{
    markup(out, "<tr><td>");
    write_link(out, "report", file_name, profile->name);
    markup(out, "<td>$<td>$<td>$<td class=\"number\">$<td class=\"number\">$<td>", profile->program,
           profile->running ? "running" : "finished", profile->backend,
           human_count(profile->waits).text, human_time(profile->wait_ns).text);
    write_link(out, "debug/pprof/contention", file_name, "pprof");
    write_link(out, "folded", file_name, "folded");
    markup(out, "\n");
}

static void write_profiles(FILE *out)
{
    char error[ERROR_MAX];
    markup(out,
           "<h2>Profiles</h2><p class=\"hint\">In $, newest first. Prometheus reads "
           "<a href=\"metrics\">/metrics</a>.</p>\n"
           "<table><tr><th>Profile<th>Program<th>State<th>Backend<th class=\"number\">Waits"
           "<th class=\"number\">Waited<th>Export\n",
           segment_folder());
    bool read = profiles_visit(PROFILE_NO_SYMBOLS | PROFILE_NO_STACKS, write_row, out, error);
    markup(out, "</table>\n");
    if (!read)
        markup(out, "<p class=\"warning\">$</p>\n", error);
}

static void write_option(FILE *out, const char *value, const char *text, bool selected)
{
    markup(out, "<option value=\"$\"$>$</option>", value, selected ? " selected" : "", text);
}

/* The history's programs, or else the folder's profiles. */
static void write_programs(FILE *out, const struct front_page *page)
{
    char ignored[ERROR_MAX];
    const struct profile *shown = page->profile;
    struct listing listing = {0};
    if (!page->source.history)
        (void)listing_read(&listing, ignored);
    markup(out, "<select id=\"profile\" name=\"profile\" aria-label=\"Program\">");
    if (!shown)
        write_option(out, "", "Any program", true);
    for (const struct history_program *known =
             page->source.history ? history_programs(page->source.history) : NULL;
         known && known->name; known++)
        write_option(out, text_terminal(known->name).text, known->name,
                     shown && strcmp(known->name, shown->name) == 0);
    for (size_t i = 0; i < listing.count; i++) {
        const struct listed_segment *segment = &listing.segments[i];
        if (segment->readable)
            write_option(out, basename(segment->path), segment->summary.name,
                         shown && segment->summary.started_unix_ns == shown->started_unix_ns);
    }
    markup(out, "</select>\n");
    listing_free(&listing);
}

void index_write(FILE *out, const struct front_page *page)
{
    live_page_begin(out, page->profile ? page->profile->name : "Lock profiles");
    markup(out, "<form class=\"range\">");
    write_programs(out, page);
    markup(out,
           "<label>from <input id=\"since\" name=\"since\" value=\"$\" placeholder=\"03:12 or "
           "15m\"></label><label>to <input id=\"until\" name=\"until\" value=\"$\" "
           "placeholder=\"now\"></label><button id=\"show\">Show</button></form>\n",
           page->since, page->until);
    if (!page->recording)
        markup(out, "<p class=\"note\">Nothing is being recorded, so a range applies only to the "
                    "chart and the incidents. For the whole report of any range, across restarts, "
                    "run <b>spinshim serve --history FILE</b>.</p>\n");
    if (page->profile)
        report_write(out, page->profile, &(struct format_options){0}, &page->source);
    else
        markup(out, "<p class=\"warning\">$</p>\n", page->problem);
    write_profiles(out);
    page_end(out);
}
