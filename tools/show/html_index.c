/* The front page of `spinshim serve`. */
#include "tools/cli/units.h"
#include "tools/show/html_page.h"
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

void index_write(FILE *out)
{
    char error[ERROR_MAX];
    page_begin(out, "Lock profiles");
    markup(out,
           "<p class=\"hint\">In $, newest first. Prometheus reads "
           "<a href=\"metrics\">/metrics</a>.</p>\n"
           "<table><tr><th>Profile<th>Program<th>State<th>Backend<th class=\"number\">Waits"
           "<th class=\"number\">Waited<th>Export\n",
           segment_folder());
    bool read = profiles_visit(PROFILE_NO_SYMBOLS | PROFILE_NO_STACKS, write_row, out, error);
    markup(out, "</table>\n");
    if (!read)
        markup(out, "<p class=\"warning\">$</p>\n", error);
    page_end(out);
}
