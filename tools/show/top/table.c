/* The table of sites: which columns fit, and which rows. */
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/show/top/draw.h"

enum {
    GAP = 1,
    TEXT_GAP = 2,
    FUNCTION_WIDTH_MIN = 22
};

/* In the order in which they get room; what is left goes to texts that need more. */
static const struct {
    enum column_id id;
    int width;
} priorities[] = {{COLUMN_FUNCTION, FUNCTION_WIDTH_MIN},
                  {COLUMN_WAIT, 8},
                  {COLUMN_WAITS, 7},
                  {COLUMN_LOCK, 14},
                  {COLUMN_SHARE, 5},
                  {COLUMN_KIND, 6},
                  {COLUMN_P99, 7},
                  {COLUMN_CPU, 5},
                  {COLUMN_WHERE, 17},
                  {COLUMN_P50, 7},
                  {COLUMN_SLEEPS, 8},
                  {COLUMN_SPINS, 7}};

static int gap_before(enum column_id column)
{
    return column >= COLUMN_FIRST_TEXT ? TEXT_GAP : GAP;
}

static int widest_cell(const struct monitor *monitor, enum column_id column)
{
    size_t widest = 0;
    for (size_t i = 0; i < monitor->row_count; i++) {
        size_t width = text_width(row_cell(&monitor->rows[i], column).text);
        widest = width > widest ? width : widest;
    }
    return (int)widest;
}

static void lay_out(const struct monitor *monitor, int room, int widths[COLUMN_COUNT])
{
    /* The first pass is for the columns that are always there. */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < COUNT_OF(priorities); i++) {
            enum column_id id = priorities[i].id;
            int needed = priorities[i].width + gap_before(id);
            bool always = id == COLUMN_FUNCTION || id == monitor->sort;
            if (pass == 0 ? always : !always && needed <= room) {
                widths[id] = priorities[i].width;
                room -= needed;
            }
        }
    }
    int wanted[COLUMN_COUNT] = {0};
    for (enum column_id id = COLUMN_FIRST_TEXT; id < COLUMN_COUNT; id++)
        wanted[id] = widths[id] ? widest_cell(monitor, id) : 0;
    for (int before = 0; room > 0 && room != before;) {
        before = room;
        for (enum column_id id = COLUMN_FIRST_TEXT; id < COLUMN_COUNT && room > 0; id++) {
            if (widths[id] < wanted[id]) {
                widths[id]++;
                room--;
            }
        }
    }
}

/* The heading if `row` is NULL. */
static void draw_row(struct area area, int line, const struct monitor *monitor,
                     const struct row *row, const int widths[COLUMN_COUNT], enum style style)
{
    draw_band(area, line, style, "");
    int left = 0;
    for (enum column_id id = 0; id < COLUMN_COUNT; id++) {
        if (widths[id] == 0)
            continue;
        struct safe_text cell = text_shortened(
            row ? row_cell(row, id).text : monitor_heading(monitor, id), (size_t)widths[id]);
        left += gap_before(id);
        struct area bounds = area;
        if (left + widths[id] < area.width)
            bounds.width = left + widths[id];
        draw_text(bounds, line,
                  left + (id < COLUMN_FIRST_TEXT ? widths[id] - (int)strlen(cell.text) : 0),
                  !row && id == monitor->sort ? STYLE_SORTED : style, cell.text);
        left += widths[id];
    }
}

void draw_table(struct area area, const struct monitor *monitor, struct display *display)
{
    int widths[COLUMN_COUNT] = {0};
    lay_out(monitor, area.width, widths);
    draw_row(area, 0, monitor, NULL, widths, STYLE_HEADING);
    if (monitor->row_count == 0)
        draw_text(area, 1, 1, STYLE_FAINT,
                  monitor->rates ? "No wait ended in this interval. Press t for the totals."
                                 : "No wait has been recorded.");

    display->page_rows = area.height > 1 ? area.height - 1 : 1;
    size_t page = (size_t)display->page_rows;
    if (display->first_row + page > monitor->row_count)
        display->first_row = monitor->row_count > page ? monitor->row_count - page : 0;
    if (display->selected < display->first_row)
        display->first_row = display->selected;
    if (display->selected >= display->first_row + page)
        display->first_row = display->selected - page + 1;
    for (size_t i = display->first_row; i < monitor->row_count && i < display->first_row + page;
         i++)
        draw_row(area, 1 + (int)(i - display->first_row), monitor, &monitor->rows[i], widths,
                 i == display->selected ? STYLE_SELECTED : STYLE_PLAIN);
}
