/* Draws a monitor with ncurses, at whatever size the terminal has. */
#ifndef SPINSHIM_TOOLS_SHOW_TOP_DRAW_H
#define SPINSHIM_TOOLS_SHOW_TOP_DRAW_H

#include "tools/show/top/monitor.h"

enum style {
    STYLE_PLAIN,
    STYLE_STRONG,
    STYLE_FAINT,
    STYLE_HEADING,
    STYLE_SORTED,
    STYLE_SELECTED,
    STYLE_WARNING,
    STYLE_BAR,
    STYLE_COUNT
};

struct area {
    int top;
    int left;
    int height;
    int width;
};

struct display {
    size_t selected;  /* a row */
    size_t first_row; /* these three are kept in range by drawing */
    int page_rows;
    int scrolled;  /* lines of the stacks that are above the screen */
    bool expanded; /* the selected site has the whole screen */
    bool paused;
    bool help;
};

void styles_start(void);

/* Writes safe text on a line of an area, cut to fit; nothing if the line is outside it. */
void draw_text(struct area area, int line, int column, enum style style, const char *text);

/* A line in one style across the area, with `text` at its start. */
void draw_band(struct area area, int line, enum style style, const char *text);

/* The whole screen. */
void draw_monitor(const struct monitor *monitor, struct display *display);

void draw_table(struct area area, const struct monitor *monitor, struct display *display);

/* The selected site's histogram and stacks. */
void draw_site(struct area area, const struct monitor *monitor, struct display *display);

#endif
