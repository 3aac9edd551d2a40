/* A flame graph: a box for each run of samples that share their functions up to its level. */
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/show/html_page.h"

/* Narrower boxes are left out: their parents still count them, and the page stays small. */
#define SHARE_MIN 0.0002

enum {
    /* Shades from red to yellow, by name, so that a function has one colour everywhere. */
    HUES = 48
};

struct box {
    const struct sample *sample; /* the first in it */
    size_t level;                /* 0 is the whole; one beyond the functions is the lock */
    total_t start_ns;
    total_t ns;
    total_t count;
};

/* How many levels two samples have in common, counting the whole. */
static size_t shared_levels(const struct sample *first, const struct sample *second)
{
    size_t level = 0;
    while (level < first->depth &&
           order_texts(sample_label(first, level), sample_label(second, level)) == 0)
        level++;
    bool same_lock = level == first->depth && level == second->depth &&
                     first->site->kind == second->site->kind &&
                     order_texts(first->site->lock_name, second->site->lock_name) == 0;
    return 1 + level + same_lock;
}

static void write_box(FILE *out, const struct box *box, total_t whole_ns, const char *unit)
{
    double share = (double)box->ns / (double)whole_ns;
    if (share < SHARE_MIN)
        return;
    const struct profile_site *site = box->sample->site;
    const char *function = box->level == 0 ? "all" : sample_label(box->sample, box->level - 1);
    char *label = function
                      ? copy_text(function)
                      : format_text("%s%s%s", kind_names[site->kind], site->lock_name ? " " : "",
                                    site->lock_name ? site->lock_name : "");
    const char *class = function ? "" : " class=\"lock\"";
    if (function && box->level > 0 &&
        !box->sample->frames[box->sample->depth - box->level].function)
        class = " class=\"nameless\"";
    unsigned hue = 0;
    for (const char *at = label; *at; at++)
        hue = hue * 31 + (unsigned char)*at;
    (void)fprintf(out, "<button%s style=\"--x:%.7f;--w:%.7f;--y:%zu;--h:%u\"", class,
                  (double)box->start_ns / (double)whole_ns, share, box->level, hue % HUES);
    markup(out, " title=\"$: $, $ of all, $ $$\">$</button>\n", label, human_time(box->ns).text,
           human_share(share, 1).text, human_count(box->count).text, unit, plural(box->count),
           label);
    free(label);
}

void flame_write(FILE *out, const struct profile *profile, enum view view, const char *caption)
{
    struct samples samples = samples_of(profile, view);
    size_t levels = 0;
    for (size_t i = 0; i < samples.count; i++)
        if (samples.items[i].depth + 2 > levels)
            levels = samples.items[i].depth + 2;
    if (samples.ns == 0) {
        free(samples.items);
        return;
    }
    (void)fprintf(
        out,
        "<section class=\"flame\">%s\n<div class=\"tools\"><output>Click a box to zoom "
        "in, and \"all\" to zoom out.</output><input type=\"search\" placeholder=\"Find a "
        "function or lock\" aria-label=\"Find a function or lock\"></div>\n"
        "<div class=\"boxes\" style=\"--levels:%zu\">\n",
        caption, levels);
    struct box *open = allocate(levels, sizeof *open);
    size_t open_count = 0;
    total_t start_ns = 0;
    for (size_t i = 0; i < samples.count; i++) {
        const struct sample *sample = &samples.items[i];
        for (; open_count < sample->depth + 2; open_count++)
            open[open_count] = (struct box){sample, open_count, start_ns, 0, 0};
        for (size_t level = 0; level < open_count; level++) {
            open[level].ns += sample->ns;
            open[level].count += sample->count;
        }
        start_ns += sample->ns;
        size_t staying = i + 1 < samples.count ? shared_levels(sample, sample + 1) : 0;
        while (open_count > staying)
            write_box(out, &open[--open_count], samples.ns, view == VIEW_HOLDERS ? "hold" : "wait");
    }
    markup(out, "</div></section>\n");
    free(open);
    free(samples.items);
}
