/* One row for each site. A figure that was not measured is an empty field. */
#include <inttypes.h>

#include "tools/cli/memory.h"
#include "tools/show/formats.h"
#include "tools/show/postgres.h"
#include "tools/show/values.h"

/* These keep their places in the middle of a row. Every other figure gets a column at its end. */
static const enum figure columns[] = {
    FIGURE_WAIT_NS,      FIGURE_MAX_NS,  FIGURE_SPINS,       FIGURE_SLEEPS, FIGURE_TIMEOUTS,
    FIGURE_ACQUISITIONS, FIGURE_HOLD_NS, FIGURE_HOLD_MAX_NS, FIGURE_BLAMES, FIGURE_BLAMED_NS};

static bool comes_last(enum figure figure)
{
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        if (columns[i] == figure)
            return false;
    }
    return !figure_has(figure, TRAIT_RAW);
}

static void write_text(FILE *out, const char *text)
{
    (void)fputc(',', out);
    text_write_csv(out, text);
}

static void write_figure(FILE *out, total_t figure)
{
    (void)fputc(',', out);
    if (figure != UNMEASURED)
        (void)fputs(decimal(figure).text, out);
}

static void write_site(FILE *out, const struct profile *profile, const struct profile_site *site)
{
    double cpu_share = site_cpu_share(profile, site);
    text_write_csv(out, site_kind(site));
    write_text(out, site->lock);
    write_text(out, site->frame.function);
    write_text(out, site->frame.file);
    write_figure(out, site->frame.line ? site->frame.line : UNMEASURED);
    write_figure(out, site_waits(site));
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
    (void)fprintf(out, ",0x%" PRIx64, site->frame.address);
    write_text(out, class_names[site->class]);
    write_text(out, site->sampled ? "true" : "false");
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if (comes_last(figure))
            write_figure(out, site_figure(profile, site, figure));
    }
    (void)fputc('\n', out);
}

bool csv_write(FILE *out, const struct profile *profile, const struct format_options *options)
{
    if (options && options->by != BY_SITE) {
        postgres_write_csv(out, profile, options);
        return true;
    }
    (void)fputs("kind,lock,function,file,line,contended", out);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        write_text(out, figure_table[columns[i]].name);
    (void)fputs(",p50_ns,p99_ns,cpu_share,estimated,via,module,address,class,sampled", out);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if (comes_last(figure))
            write_text(out, figure_table[figure].name);
    }
    (void)fputc('\n', out);
    for (size_t i = 0; i < rows_shown(profile->site_count, options, SIZE_MAX); i++)
        write_site(out, profile, &profile->sites[i]);
    return true;
}
