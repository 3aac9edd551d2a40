/* `top` on a terminal: the keys and the clock. */
#include <curses.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/show/top/draw.h"

enum {
    KEY_ESCAPE = 27,
    KEY_CONTROL_L = 12,
    ESCAPE_DELAY_MS = 50,

    /* The longest sleep: a hang-up is noticed within this, even where no signal tells of it. */
    SLEEP_MS_MAX = 1000
};

struct screen {
    struct monitor *monitor;
    struct display display;
    char *followed; /* the site that the user chose; NULL keeps to the first row */
    bool rearrange;
    bool quit;
};

static char *identity(const struct monitor *monitor, size_t index)
{
    const struct profile_site *site = monitor->rows[index].site;
    return format_text("%d %s %s %s", (int)site->kind, site->lock_name ? site->lock_name : "",
                       monitor->by_lock ? "" : site->frame.label,
                       monitor->by_lock ? "" : frame_location(&site->frame).text);
}

static void select_row(struct screen *screen, long wanted)
{
    const struct monitor *monitor = screen->monitor;
    long last = (long)monitor->row_count - 1;
    wanted = wanted > last ? last : wanted;
    screen->display.selected = wanted > 0 ? (size_t)wanted : 0;
    screen->display.scrolled = 0;
    free(screen->followed);
    screen->followed = wanted > 0 || (wanted == 0 && screen->display.expanded)
                           ? identity(monitor, screen->display.selected)
                           : NULL;
}

/* Rows move as their figures change, and the selection moves with its site. */
static void follow_selection(struct screen *screen)
{
    const struct monitor *monitor = screen->monitor;
    if (screen->display.selected >= monitor->row_count)
        screen->display.selected = monitor->row_count ? monitor->row_count - 1 : 0;
    for (size_t i = 0; screen->followed && i < monitor->row_count; i++) {
        char *candidate = identity(monitor, i);
        if (strcmp(candidate, screen->followed) == 0)
            screen->display.selected = i;
        free(candidate);
    }
}

static void move_by(struct screen *screen, int lines)
{
    if (screen->display.expanded)
        screen->display.scrolled += lines;
    else
        select_row(screen, (long)screen->display.selected + lines);
}

static bool handle_movement(struct screen *screen, int key)
{
    const int far = INT_MAX / 4;
    const int page = screen->display.page_rows;
    const int moves[][2] = {{KEY_UP, -1},     {'k', -1},          {KEY_DOWN, 1},
                            {'j', 1},         {KEY_PPAGE, -page}, {KEY_NPAGE, page},
                            {KEY_HOME, -far}, {KEY_END, far}};
    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        if (key == moves[i][0]) {
            move_by(screen, moves[i][1]);
            return true;
        }
    }
    return false;
}

static bool handle_arrangement(struct monitor *monitor, int key)
{
    if (key == KEY_RIGHT || key == '>' || key == 's')
        monitor->sort = (monitor->sort + 1) % COLUMN_COUNT;
    else if (key == KEY_LEFT || key == '<')
        monitor->sort = (monitor->sort + COLUMN_COUNT - 1) % COLUMN_COUNT;
    else if (key == 'r')
        monitor->reversed = !monitor->reversed;
    else if (key == 't')
        monitor->totals = !monitor->totals;
    else if (key == 'l')
        monitor->by_lock = !monitor->by_lock;
    else if (key == 'H')
        monitor->threads = !monitor->threads;
    else if (key == 'i')
        monitor->class = monitor->class == CLASS_IDLE ? CLASS_CONTENTION : CLASS_IDLE;
    else if (key == 'u')
        monitor->class = monitor->class == CLASS_UNKNOWN ? CLASS_CONTENTION : CLASS_UNKNOWN;
    else
        return false;
    return true;
}

static void handle_key(struct screen *screen, int key)
{
    struct display *display = &screen->display;
    if (key == 'q' || key == 'Q') {
        screen->quit = true;
    } else if (key == KEY_RESIZE || key == KEY_CONTROL_L) {
        (void)clearok(stdscr, TRUE);
    } else if (display->help || key == '?' || key == 'h') {
        display->help = !display->help;
    } else if (key == '\n' || key == KEY_ENTER || key == KEY_ESCAPE) {
        display->expanded = key != KEY_ESCAPE && !display->expanded;
        select_row(screen, (long)display->selected);
    } else if (key == ' ' || key == 'p') {
        display->paused = !display->paused;
    } else if (!handle_movement(screen, key)) {
        screen->rearrange = handle_arrangement(screen->monitor, key);
    }
}

/* ERR if the time passes without one. */
static int next_key(struct screen *screen, uint64_t within_ns)
{
    uint64_t within_ms = within_ns / NS_PER_MS + 1;
    int sleep_ms = within_ms < SLEEP_MS_MAX ? (int)within_ms : SLEEP_MS_MAX;
    int key = getch();
    if (key != ERR)
        return key;
    /* Not ncurses's own time-out: at the end of input that returns at once, and this would spin. */
    struct pollfd input = {.fd = isatty(STDIN_FILENO) ? STDIN_FILENO : -1, .events = POLLIN};
    (void)poll(&input, 1, sleep_ms);
    screen->quit = !isatty(STDOUT_FILENO) || (input.revents & (POLLHUP | POLLERR));
    return getch();
}

static bool show(struct screen *screen, char error[ERROR_MAX])
{
    struct monitor *monitor = screen->monitor;
    uint64_t due_ns = monotonic_ns() + monitor->interval_ns;
    for (uint64_t done = 0; !screen->quit;) {
        bool ticking = monitor->profile->running && !monitor->target.saved;
        draw_monitor(monitor, &screen->display);
        if (monitor->refreshes > 0 && (done >= monitor->refreshes || !ticking))
            break;
        ticking &= !screen->display.paused;
        uint64_t now = monotonic_ns();
        int key = next_key(screen, !ticking ? UINT64_MAX : due_ns > now ? due_ns - now : 0);
        screen->rearrange = false;
        if (key != ERR)
            handle_key(screen, key);
        if (screen->rearrange && !monitor_arrange(monitor, error))
            return false;
        if (ticking && !screen->display.paused && monotonic_ns() >= due_ns) {
            if (!monitor_refresh(monitor, error))
                return false;
            due_ns = monotonic_ns() + monitor->interval_ns;
            done++;
        }
        follow_selection(screen);
    }
    return true;
}

int screen_run(struct monitor *monitor)
{
    (void)setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal)
        return fail("cannot drive this terminal: set TERM, or use --plain");
    (void)cbreak();
    (void)noecho();
    (void)nodelay(stdscr, TRUE);
    (void)keypad(stdscr, TRUE);
    (void)set_escdelay(ESCAPE_DELAY_MS);
    (void)curs_set(0);
    styles_start();

    char error[ERROR_MAX];
    struct screen screen = {.monitor = monitor};
    bool shown = show(&screen, error);
    free(screen.followed);
    (void)endwin();
    delscreen(terminal);
    return shown ? EXIT_DONE : fail("%s", error);
}
