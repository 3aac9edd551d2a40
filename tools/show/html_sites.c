/* The table of sites, and each one's histograms. */

#include "tools/cli/units.h"
#include "tools/show/bars.h"
#include "tools/show/html_page.h"
#include "tools/show/values.h"

enum {
    BARS_MAX = 40,
    TICKS = 5,
    OPEN_AT_FIRST = 2
};

typedef struct unit_text unit_writer(total_t value);

static struct unit_text short_count(total_t count)
{
    return human_number((double)count);
}

static void write_histogram(FILE *out, const char *title, const uint64_t *counts, unit_writer *unit)
{
    struct bars bars;
    bars_from(&bars, counts, BARS_MAX);
    if (bars.total == 0)
        return;
    markup(out, "<figure><figcaption>$ <small>tallest bar: $ wait$</small></figcaption>", title,
           human_count(bars.tallest).text, plural(bars.tallest));
    markup(out, "<div class=\"bars\">");
    size_t tick_step = (bars.count + TICKS - 1) / TICKS;
    for (size_t i = 0; i < bars.count; i++) {
        const struct bar *bar = &bars.items[i];
        markup(out, "<i title=\"$ to $: $ ($)\"", unit(bar->least).text,
               bar->most == UINT64_MAX ? "any" : unit(bar->most).text, human_count(bar->count).text,
               human_share((double)bar->count, (double)bars.total).text);
        if (i % tick_step == 0)
            markup(out, " data-tick=\"$\"", unit(bar->least).text);
        if (bar->count > 0)
            (void)fprintf(out, " style=\"--v:%.4f\"", (double)bar->count / (double)bars.tallest);
        markup(out, "></i>");
    }
    markup(out, "</div></figure>\n");
}

static void write_fact(FILE *out, const char *name, unit_writer *unit, total_t value,
                       bool estimated)
{
    if (value != UNMEASURED)
        markup(out, "<span>$ <b>$$</b></span>", name, estimate_mark(estimated), unit(value).text);
}

static bool is_estimated(const struct profile *profile, const struct profile_site *site,
                         enum figure figure)
{
    if (figure == FIGURE_HOLD_NS)
        return site_hold_is_estimated(profile, site);
    return site->estimated && figure != FIGURE_ACQUISITIONS && figure != FIGURE_HOLD_MAX_NS;
}

static void write_details(FILE *out, const struct profile *profile, const struct profile_site *site)
{
    static const struct {
        const char *name;
        enum figure figure;
        unit_writer *unit;
    } facts[] = {{"spins", FIGURE_SPINS, human_count},
                 {"sleeps", FIGURE_SLEEPS, human_count},
                 {"time-outs", FIGURE_TIMEOUTS, human_count},
                 {"acquisitions", FIGURE_ACQUISITIONS, human_count},
                 {"held for", FIGURE_HOLD_NS, human_time},
                 {"longest timed hold", FIGURE_HOLD_MAX_NS, human_time},
                 {"made others wait", FIGURE_BLAMED_NS, human_time},
                 {NULL, 0, NULL}};
    markup(out, "<div class=\"more\"><p class=\"facts\">");
    write_fact(out, "mean wait", human_time,
               site->waits ? site_wait_ns(site) / site->waits : UNMEASURED, site->estimated);
    for (size_t i = 0; facts[i].name; i++)
        write_fact(out, facts[i].name, facts[i].unit, site_figure(profile, site, facts[i].figure),
                   is_estimated(profile, site, facts[i].figure));
    if (site->via)
        markup(out, "<span>through <b>$</b></span>", site->via);
    if (site->sampled)
        markup(out, "<span><b>sampled</b> from outside</span>");
    if (site->estimated)
        markup(out, "<span><b>estimated</b> from sampled stacks</span>");
    markup(out, "</p><div class=\"figures\">");
    write_histogram(out, "Length of a wait", site->histograms[HISTOGRAM_WAIT], human_time);
    write_histogram(out, "Spins in a wait", site->histograms[HISTOGRAM_SPIN], short_count);
    bool in_time = profile->delay_counter == 0;
    char title[64];
    (void)snprintf(title, sizeof title, "%s in a sampled wait",
                   in_time ? "CPU time" : profile->counters[profile->delay_counter].name);
    write_histogram(out, title, site->histograms[HISTOGRAM_DELAY],
                    in_time ? human_time : short_count);
    markup(out, "</div></div>");
}

static void write_site(FILE *out, const struct profile *profile, const struct profile_site *site,
                       total_t whole_ns)
{
    double wait_ns = (double)site_wait_ns(site);
    double cpu_share = site_cpu_share(profile, site);
    markup(out, "<summary><span class=\"name\">$", estimate_mark(site_is_estimate(site)));
    markup_frame(out, &site->frame);
    markup(out, "</span><span class=\"name\"><small>$</small> $", site_kind(site),
           lock_title(site).text);
    (void)fprintf(out, "</span><span class=\"share\" style=\"--v:%.4f\">",
                  whole_ns ? wait_ns / (double)whole_ns : 0);
    markup(out,
           "$</span><span>$</span><span>$</span><span>$</span><span>$</span><span>$</span>"
           "<span>$</span></summary>\n",
           human_share(wait_ns, (double)whole_ns).text, human_time(site_wait_ns(site)).text,
           waits_text(site).text, figure_time(site_percentile(site, P50)).text,
           figure_time(site_percentile(site, P99)).text,
           figure_time(site_longest_ns(profile, site)).text,
           human_share(cpu_share, cpu_share >= 0).text);
    write_details(out, profile, site);
}

void sites_write(FILE *out, const struct profile *profile, const struct profile_site *sites,
                 size_t count, size_t most, total_t whole_ns)
{
    markup(out, "<div class=\"sites\"><div class=\"heading\"><span class=\"name\">Site</span>"
                "<span class=\"name\">Lock</span><span>Share</span><span>Waited</span>"
                "<span>Waits</span><span>p50</span><span>p99</span><span>Longest</span>"
                "<span title=\"The part of the waiting that burnt CPU; the rest was asleep or "
                "pre-empted\">On CPU</span></div>\n");
    total_t hidden_ns = 0;
    for (size_t i = 0; i < count; i++) {
        if (i >= most) {
            hidden_ns += site_wait_ns(&sites[i]);
            continue;
        }
        markup(out, "<details$>", i < OPEN_AT_FIRST && whole_ns > 0 ? " open" : "");
        write_site(out, profile, &sites[i], whole_ns);
        markup(out, "</details>\n");
    }
    markup(out, "</div>\n");
    if (count > most)
        markup(out, "<p class=\"hint\">$ more site$ waited $ in all; --top shows more.</p>\n",
               human_count(count - most).text, plural(count - most), human_time(hidden_ns).text);
}

void holds_write(FILE *out, const struct profile *profile, size_t first, size_t end, size_t most)
{
    markup(out,
           "<h2>Sites that never waited <small>$ in all</small></h2>\n"
           "<table><tr><th>Site<th>Lock<th class=\"number\">Acquisitions"
           "<th class=\"number\">Held for<th class=\"number\">Longest timed hold\n",
           human_count(end - first).text);
    for (size_t i = first; i < end && i - first < most; i++) {
        const struct profile_site *site = &profile->sites[i];
        total_t acquisitions = site_figure(profile, site, FIGURE_ACQUISITIONS);
        markup(out, "<tr><td>");
        markup_frame(out, &site->frame);
        markup(out,
               "<td><small>$</small> $<td class=\"number\">$<td class=\"number\">$$"
               "<td class=\"number\">$\n",
               site_kind(site), lock_title(site).text,
               acquisitions == UNMEASURED ? "-" : human_count(acquisitions).text,
               estimate_mark(site_hold_is_estimated(profile, site)),
               figure_time(site_figure(profile, site, FIGURE_HOLD_NS)).text,
               figure_time(site_figure(profile, site, FIGURE_HOLD_MAX_NS)).text);
    }
    markup(out, "</table>\n");
}
