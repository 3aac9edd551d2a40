/* The front page of `spinshim serve`. */
#include <inttypes.h>

#include "tools/cli/units.h"
#include "tools/html/page.h"
#include "tools/model/target.h"

static void write_link(FILE *out, const char *route, const struct profile *profile,
                       const char *text)
{
    (void)fprintf(out, "<a href=\"%s?profile=%" PRId32 "\">", route, profile->pid);
    markup(out, "$</a> ", text);
}

static void write_row(const struct profile *profile, void *out)
{
    markup(out, "<tr><td>");
    write_link(out, "report", profile, profile->name);
    markup(out, "<td>$<td>$<td>$<td class=\"number\">$<td class=\"number\">$<td>", profile->program,
           profile->running ? "running" : "finished", profile->backend,
           human_count(profile->waits).text, human_time(profile->wait_ns).text);
    write_link(out, "debug/pprof/contention", profile, "pprof");
    write_link(out, "folded", profile, "folded");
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
