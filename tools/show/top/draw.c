#include "tools/show/top/draw.h"

#include <curses.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "tools/cli/memory.h"

static attr_t styles[STYLE_COUNT] = {
    [STYLE_STRONG] = A_BOLD,     [STYLE_FAINT] = A_DIM,
    [STYLE_HEADING] = A_REVERSE, [STYLE_SORTED] = A_REVERSE | A_BOLD | A_UNDERLINE,
    [STYLE_WARNING] = A_BOLD,    [STYLE_SELECTED] = A_REVERSE};

void styles_start(void)
{
    static const short colours[STYLE_COUNT] = {[STYLE_SORTED] = COLOR_YELLOW,
                                               [STYLE_SELECTED] = COLOR_CYAN,
                                               [STYLE_WARNING] = COLOR_RED,
                                               [STYLE_BAR] = COLOR_CYAN};
    const char *refusal = getenv("NO_COLOR");
    if ((refusal && *refusal) || !has_colors() || start_color() != OK || use_default_colors() != OK)
        return;
    for (int style = 1; style < STYLE_COUNT; style++)
        if (colours[style] && init_pair((short)style, colours[style], -1) == OK)
            styles[style] |= (attr_t)COLOR_PAIR(style);
}

/* A character at a time, because some are two cells wide and the locale may lack others. */
void draw_text(struct area area, int line, int column, enum style style, const char *text)
{
    if (line < 0 || line >= area.height || column < 0)
        return;
    (void)wattrset(stdscr, (int)styles[style]);
    while (*text) {
        wchar_t character = 0;
        int length = mbtowc(&character, text, MB_CUR_MAX);
        int width = length > 0 ? wcwidth(character) : -1;
        if (column + abs(width) > area.width)
            break;
        (void)mvaddnstr(area.top + line, area.left + column, width < 0 ? "?" : text,
                        width < 0 ? 1 : length);
        column += abs(width);
        do
            text++;
        while (((unsigned char)*text & 0xc0) == 0x80);
    }
}

void draw_band(struct area area, int line, enum style style, const char *text)
{
    for (int column = 0; column < area.width; column++)
        draw_text(area, line, column, style, " ");
    draw_text(area, line, 0, style, text);
}
