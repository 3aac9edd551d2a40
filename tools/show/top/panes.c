/* Divides the screen among the header, the table and the panes below it. */
#include <curses.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/show/blame.h"
#include "tools/show/blockers.h"
#include "tools/show/explanations.h"
#include "tools/show/top/draw.h"
#include "tools/show/values.h"

enum {
    WARNING_LINES_MAX = 3,
    ONGOING_LINES = 3,
    /* The site's pane comes and goes with the terminal's size, never with the figures. */
    SITE_PANE_MIN = 7,
    SITE_PANE_MAX = 18,
    ONGOING_SCREEN_MIN = 12,
    HOLDERS_SHOWN = 3
};

/* These two cut lines off an area, and return them. */
static struct area take_top(struct area *area, int lines)
{
    struct area taken = *area;
    taken.height = lines < area->height ? lines : area->height;
    area->top += taken.height;
    area->height -= taken.height;
    return taken;
}

static struct area take_bottom(struct area *area, int lines)
{
    struct area taken = *area;
    *area = take_top(&taken, area->height > lines ? area->height - lines : 0);
    return taken;
}

static void draw_help(struct area area)
{
    static const char *const lines[][2] = {
        {"Up Down j k", "choose a site; also PgUp, PgDn, Home and End"},
        {"Enter", "give the site's histogram and stacks the whole screen, and back"},
        {"Left Right s", "sort by another column"},
        {"r", "reverse the order"},
        {"t", "totals since the start, or rates per second"},
        {"l", "a row for each lock name, or for each call site"},
        {"H", "threads by name, and those that wait now; or sites"},
        {"i", "idle waits, or contention"},
        {"u", "unknown waits, which may be either, or contention"},
        {"Space p", "pause, and go on"},
        {"q", "quit"},
        {"", ""},
        {"WAIT/s", "time spent waiting each second: 2 s is two threads, all the time"},
        {"CPU", "the part of that which burnt CPU; the rest was asleep or pre-empted"},
        {"-  ~", "not measured; estimated from sampled stacks"},
        {"", ""},
        {"", "Any key goes back."}};
    for (int i = 0; i < (int)COUNT_OF(lines); i++) {
        draw_text(area, i, 1, STYLE_STRONG, lines[i][0]);
        draw_text(area, i, 15, STYLE_PLAIN, lines[i][1]);
    }
}

static void draw_keys(struct area area, const struct monitor *monitor,
                      const struct display *display)
{
    const char *const keys[][2] = {{"q", "quit"},
                                   {"?", "help"},
                                   {"Enter", display->expanded ? "back" : "expand"},
                                   {"< >", "sort"},
                                   {"t", monitor->totals ? "rates" : "totals"},
                                   {"l", monitor->by_lock ? "by site" : "by lock"},
                                   {"i", monitor->class == CLASS_IDLE ? "contention" : "idle"},
                                   {"p", display->paused ? "go on" : "pause"},
                                   {"H", monitor->threads ? "sites" : "threads"}};
    int column = 0;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        int label = column + (int)strlen(keys[i][0]) + 1;
        if (label + (int)strlen(keys[i][1]) > area.width)
            break;
        draw_text(area, 0, column, STYLE_STRONG, keys[i][0]);
        draw_text(area, 0, label, STYLE_FAINT, keys[i][1]);
        column = label + (int)strlen(keys[i][1]) + 2;
    }
}

/* The worst lock's rows, on one line. */
static struct safe_text blame_line(const struct profile *profile)
{
    size_t count;
    struct blame_row *rows = blame_rows(profile, 1, HOLDERS_SHOWN, &count);
    struct safe_text line = {""};
    for (const struct blame_row *row = rows; row < rows + count; row++) {
        if (row->level == BLAME_LOCK)
            line = safe_format("To blame for %s:", row->label);
        else
            line = safe_format("%s%s %s %s%s%s", line.text, row > rows + 1 ? "," : "",
                               text_shortened(row->label, 64).text,
                               estimate_mark(row->holder && row->holder->estimated),
                               human_share((double)row->ns, (double)row->lock->wait_ns).text,
                               cause_title(profile, row->holder).text);
    }
    free(rows);
    return line;
}

static void draw_header(struct area *area, const struct monitor *monitor, bool paused)
{
    draw_text(take_top(area, 1), 0, 0, STYLE_STRONG,
              safe_format("%s%s", paused ? "PAUSED  " : "", monitor_title(monitor).text).text);
    for (size_t i = 0; i < WARNING_LINES_MAX && monitor_warning(monitor, i).text[0]; i++)
        draw_text(take_top(area, 1), 0, 0, STYLE_WARNING, monitor_warning(monitor, i).text);
    draw_text(take_top(area, 1), 0, 0, STYLE_PLAIN, monitor_summary(monitor).text);
    draw_text(take_top(area, 1), 0, 0, STYLE_PLAIN, blame_line(monitor->profile).text);
    char *blockers = blockers_lines(monitor->profile, 1, 0);
    char *rest = blockers;
    for (int line = 0; line < LINES / 4 && rest && *rest; line++)
        draw_text(take_top(area, 1), 0, 0, line ? STYLE_PLAIN : STYLE_WARNING, strsep(&rest, "\n"));
    free(blockers);
}

static void draw_ongoing(struct area area, const struct monitor *monitor)
{
    size_t count = 0;
    const struct profile_wait *waits = monitor_ongoing(monitor, &count);
    draw_band(area, 0, STYLE_HEADING,
              safe_format(" %s: %zu", ongoing_title(monitor->profile, count), count).text);
    for (int i = 0; i < area.height - 1 && (size_t)i < count; i++)
        draw_text(area, i + 1, 0,
                  waits[i].age_ns > NS_PER_SECOND && monitor->class == CLASS_CONTENTION
                      ? STYLE_WARNING
                      : STYLE_PLAIN,
                  wait_line(&waits[i]).text);
}

/* The names get at most half of the room, and the threads that wait now get the rest. */
static void draw_threads(struct area area, const struct monitor *monitor)
{
    char *lines = monitor_threads(monitor, area.height > 4 ? (size_t)area.height / 2 - 1 : 1);
    char *rest = lines;
    draw_band(take_top(&area, 1), 0, STYLE_HEADING, strsep(&rest, "\n"));
    while (rest)
        draw_text(take_top(&area, 1), 0, 0, STYLE_PLAIN, strsep(&rest, "\n"));
    free(lines);
    draw_ongoing(area, monitor);
}

void draw_monitor(const struct monitor *monitor, struct display *display)
{
    struct area area = {0, 0, LINES, COLS};
    (void)erase();
    draw_header(&area, monitor, display->paused);
    draw_keys(take_bottom(&area, 1), monitor, display);
    if (display->help) {
        draw_help(area);
    } else if (monitor->threads) {
        draw_threads(area, monitor);
    } else if (display->expanded && monitor->row_count > 0) {
        draw_site(area, monitor, display);
    } else {
        bool waiting = monitor->profile->running || (monitor->class == CLASS_CONTENTION &&
                                                     profile_contending(monitor->profile) > 0);
        /* With no waits ending, which is how a hang looks, those that go on get the room. */
        if (waiting && (LINES >= ONGOING_SCREEN_MIN || monitor->row_count == 0))
            draw_ongoing(take_bottom(&area, monitor->row_count ? 1 + ONGOING_LINES
                                                               : area.height - ONGOING_LINES),
                         monitor);
        int pane = area.height / 2 < SITE_PANE_MAX ? area.height / 2 : SITE_PANE_MAX;
        if (pane >= SITE_PANE_MIN && monitor->row_count > 0)
            draw_site(take_bottom(&area, pane), monitor, display);
        draw_table(area, monitor, display);
    }
    (void)refresh();
}
