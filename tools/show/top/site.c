/* The pane of the selected site: its histogram on the left, and its stacks on the right. */
#include <langinfo.h>
#include <math.h>
#include <string.h>

#include "tools/cli/units.h"
#include "tools/show/bars.h"
#include "tools/show/top/draw.h"

enum {
    BAR_COLUMN = 18, /* after the bound and the count */
    HISTOGRAM_WIDTH_MIN = 30,
    HISTOGRAM_WIDTH_MAX = 56,
    HISTOGRAM_LINES_MAX = 24,
    EIGHTHS = 8
};

static void draw_bar(struct area area, int line, double part)
{
    static const char *const blocks[EIGHTHS] = {"\u258f", "\u258e", "\u258d", "\u258c",
                                                "\u258b", "\u258a", "\u2589", "\u2588"};
    bool unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    int left = (int)ceil(part * (area.width - BAR_COLUMN - 1) * EIGHTHS);
    for (int column = BAR_COLUMN; left > 0; column++, left -= EIGHTHS)
        draw_text(area, line, column, STYLE_BAR,
                  unicode ? blocks[(left < EIGHTHS ? left : EIGHTHS) - 1] : "#");
}

static void draw_histogram(struct area area, const struct profile_site *site)
{
    if (area.height < 2)
        return;
    struct bars bars;
    bars_from(&bars, site->histograms[HISTOGRAM_WAIT],
              area.height > HISTOGRAM_LINES_MAX ? HISTOGRAM_LINES_MAX : (unsigned)area.height - 1);
    draw_text(area, 0, 0, STYLE_FAINT, "    up to   waits");
    for (size_t i = 0; i < bars.count && bars.tallest > 0; i++) {
        const struct bar *bar = &bars.items[i];
        draw_text(area, (int)i + 1, 0, STYLE_PLAIN,
                  safe_format("%9s %7s",
                              bar->most == UINT64_MAX ? "any" : human_time(bar->most).text,
                              human_number((double)bar->count).text)
                      .text);
        draw_bar(area, (int)i + 1, (double)bar->count / (double)bars.tallest);
    }
}

/* Returns the line after the last, which may be far below the area. */
static int draw_stacks(struct area area, int line, const struct profile_site *site)
{
    for (size_t i = 0; i < site->stack_count; i++) {
        const struct profile_stack *stack = &site->stacks[i];
        bool holder = stack->role == STACK_HOLDER;
        total_t whole = site_role_ns(site, stack->role);
        draw_text(area, line++, 0, STYLE_STRONG,
                  safe_format("%s of its %s, from %s sample%s",
                              human_share((double)stack->ns, (double)whole).text,
                              holder ? "blame as holder" : "waiting",
                              human_count(stack->samples).text, plural(stack->samples))
                      .text);
        for (size_t level = 0; level < stack->depth; level++, line++) {
            if (line < 0 || line >= area.height)
                continue;
            const struct frame *frame = &stack->frames[level];
            struct safe_text label = text_terminal(frame->label);
            draw_text(area, line, 2, STYLE_PLAIN, label.text);
            if (frame->file)
                draw_text(area, line, 4 + (int)text_width(label.text), STYLE_FAINT,
                          text_terminal(frame_location(frame).text).text);
        }
    }
    return line;
}

void draw_site(struct area area, const struct monitor *monitor, struct display *display)
{
    const struct row *row = &monitor->rows[display->selected];
    draw_band(area, 0, STYLE_HEADING,
              safe_format(" %zu/%zu  %s  %s  %s %s", display->selected + 1, monitor->row_count,
                          row_cell(row, COLUMN_FUNCTION).text, row_cell(row, COLUMN_WHERE).text,
                          row_cell(row, COLUMN_KIND).text, row_cell(row, COLUMN_LOCK).text)
                  .text);
    struct area left = {area.top + 1, area.left, area.height - 1, area.width * 2 / 5};
    if (left.width > HISTOGRAM_WIDTH_MAX)
        left.width = HISTOGRAM_WIDTH_MAX;
    if (left.width < HISTOGRAM_WIDTH_MIN)
        left.width = area.width < HISTOGRAM_WIDTH_MIN ? area.width : HISTOGRAM_WIDTH_MIN;
    struct area right = {left.top, left.left + left.width + 1, left.height,
                         area.width - left.width - 1};
    draw_histogram(left, row->site);

    const struct profile *profile = monitor->profile;
    if (row->site->stack_count == 0 && profile->stacks_on) {
        draw_text(right, 0, 0, STYLE_FAINT, "No stack was sampled here.");
    } else if (row->site->stack_count == 0) {
        draw_text(right, 0, 0, STYLE_FAINT, "Stacks are off. To turn them on:");
        draw_text(right, 1, 2, STYLE_FAINT,
                  profile->running && profile->switchable
                      ? safe_format("spinshim set %d --stacks on", (int)profile->pid).text
                      : "start the program with SPINSHIM_STACKS=on");
    }
    int beyond = draw_stacks((struct area){0}, 0, row->site) - right.height;
    if (display->scrolled > beyond)
        display->scrolled = beyond;
    if (display->scrolled < 0)
        display->scrolled = 0;
    (void)draw_stacks(right, -display->scrolled, row->site);
}
