#include "tools/experiments/progress.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tools/cli/text.h"
#include "tools/cli/units.h"

#define LOG_INTERVAL_NS (10 * NS_PER_SECOND)
#define ERASE_LINE "\r\033[K"

/* 0 if stderr is not a terminal that can rewrite a line. */
static size_t terminal_width(void)
{
    const char *terminal = getenv("TERM");
    struct winsize size;
    if ((terminal && strcmp(terminal, "dumb") == 0) || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0)
        return 0;
    return size.ws_col > 10 ? size.ws_col : 80;
}

void progress_step(struct progress *progress, const char *format, ...)
{
    uint64_t now = monotonic_ns();
    size_t finished = progress->begun++;
    size_t width = terminal_width();
    if (finished == 0)
        progress->started_ns = now;
    /* A log gets the first run and the first estimate, and then a line now and then. */
    if (progress->quiet || (!width && finished > 1 && now - progress->logged_ns < LOG_INTERVAL_NS))
        return;
    progress->logged_ns = now;

    char left[64] = "";
    if (finished > 0) {
        uint64_t left_ns = (now - progress->started_ns) / finished * (progress->total - finished);
        uint64_t seconds = left_ns / NS_PER_SECOND + 1;
        if (seconds < 120)
            snprintf(left, sizeof left, ", about %u s left", (unsigned)seconds);
        else
            snprintf(left, sizeof left, ", about %.26s min left", human_count(seconds / 60).text);
    }
    char line[512];
    int length =
        snprintf(line, sizeof line, "run %zu of %zu%s: ", finished + 1, progress->total, left);
    va_list values;
    va_start(values, format);
    vsnprintf(line + length, sizeof line - (size_t)length, format, values);
    va_end(values);
    if (width)
        fprintf(stderr, ERASE_LINE "%s", text_shortened(line, width - 1).text);
    else
        fprintf(stderr, "%s\n", text_terminal(line).text);
}

void progress_clear(const struct progress *progress)
{
    if (!progress->quiet && terminal_width())
        fputs(ERASE_LINE, stderr);
}
