/* The screen of `spinshim top` in a build without ncurses. */
#include "tools/show/top/monitor.h"

enum {
    ROWS = 20
};

int screen_run(struct monitor *monitor)
{
    complain("this spinshim was built without ncurses, so top prints plain lines");
    return plain_run(monitor, ROWS);
}
