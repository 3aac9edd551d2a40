#include "tools/show/html_page.h"

#include <stdarg.h>
#include <string.h>

#include "tools/cli/text.h"

static const unsigned char style[] = {
#include "page.css.h"
};

static const unsigned char script[] = {
#include "page.js.h"
};

void markup(FILE *out, const char *markup, ...)
{
    va_list texts;
    va_start(texts, markup);
    for (const char *hole; (hole = strchr(markup, '$')); markup = hole + 1) {
        (void)fwrite(markup, 1, (size_t)(hole - markup), out);
        text_write_html(out, va_arg(texts, const char *));
    }
    (void)fputs(markup, out);
    va_end(texts);
}

void markup_frame(FILE *out, const struct frame *frame)
{
    markup(out, "<b>$</b>", frame->label);
    if (strcmp(frame->label, frame_location(frame).text) != 0)
        markup(out, " <small>$</small>", frame_location(frame).text);
}

static void begin(FILE *out, const char *title, const char *permissions)
{
    markup(out,
           "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
           "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
           "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
           "style-src 'unsafe-inline'; script-src 'unsafe-inline'$\">\n"
           "<title>$ - spinshim</title>\n<style>\n",
           permissions, title);
    (void)fwrite(style, 1, sizeof style, out);
    markup(out, "</style></head>\n<body><main>\n<h1>$</h1>\n", title);
}

void page_begin(FILE *out, const char *title)
{
    begin(out, title, "");
}

void live_page_begin(FILE *out, const char *title)
{
    begin(out, title, "; connect-src 'self'");
}

void page_end(FILE *out)
{
    markup(out, "<footer>spinshim " SPINSHIM_VERSION "</footer></main>\n<script>\n");
    (void)fwrite(script, 1, sizeof script, out);
    markup(out, "</script></body></html>\n");
}
