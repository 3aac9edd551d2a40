/* One row for each site. A figure that was not measured is an empty field. */
#include <inttypes.h>

#include "tools/cli/memory.h"
#include "tools/read/saved.h"
#include "tools/show/formats.h"
#include "tools/show/values.h"

static const enum figure columns[] = {
    FIGURE_WAIT_NS,      FIGURE_MAX_NS,  FIGURE_SPINS,       FIGURE_SLEEPS, FIGURE_TIMEOUTS,
    FIGURE_ACQUISITIONS, FIGURE_HOLD_NS, FIGURE_HOLD_MAX_NS, FIGURE_BLAMES, FIGURE_BLAMED_NS};

static void write_text(FILE *out, const char *text)
{
    (void)fputc(',', out);
    text_write_csv(out, text);
}

static void write_figure(FILE *out, uint64_t figure)
{
    (void)fputc(',', out);
    if (figure != UNMEASURED)
        (void)fprintf(out, "%" PRIu64, figure);
}

static void write_site(FILE *out, const struct profile *profile, const struct profile_site *site)
{
    double cpu_share = site_cpu_share(profile, site);
    (void)fputs(kind_names[site->kind], out);
    write_text(out, site->lock);
    write_text(out, site->frame.function);
    write_text(out, site->frame.file);
    write_figure(out, site->frame.line ? site->frame.line : UNMEASURED);
    write_figure(out, site->waits);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        write_figure(out, site_figure(profile, site, columns[i]));
    write_figure(out, site_percentile(site, P50));
    write_figure(out, site_percentile(site, P99));
    (void)fputc(',', out);
    if (cpu_share >= 0)
        (void)fprintf(out, "%.4f", cpu_share);
    write_text(out, site->estimated ? "true" : "false");
    write_text(out, site->via);
    write_text(out, site->frame.module);
    (void)fprintf(out, ",0x%" PRIx64 "\n", site->frame.address);
}

bool csv_write(FILE *out, const struct profile *profile, const struct format_options *options)
{
    (void)fputs("kind,lock,function,file,line,contended", out);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        write_text(out, figure_keys[columns[i]]);
    (void)fputs(",p50_ns,p99_ns,cpu_share,estimated,via,module,address\n", out);
    for (size_t i = 0; i < rows_shown(profile->site_count, options, SIZE_MAX); i++)
        write_site(out, profile, &profile->sites[i]);
    return true;
}
