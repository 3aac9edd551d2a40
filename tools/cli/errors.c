#include "tools/cli/errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/cli/text.h"

static const char *command_name;

void errors_name_command(const char *name)
{
    command_name = name;
}

__attribute__((format(printf, 1, 0))) static void print_message(const char *format, va_list values)
{
    char message[2 * ERROR_MAX];
    (void)vsnprintf(message, sizeof message, format, values);
    (void)fprintf(stderr, "spinshim: %s\n", text_terminal(message).text);
}

void complain(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_message(format, values);
    va_end(values);
}

int fail(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_message(format, values);
    va_end(values);
    return EXIT_FAILED;
}

void usage_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_message(format, values);
    va_end(values);
    (void)fprintf(stderr, "Try 'spinshim %s%s--help'.\n", command_name ? command_name : "",
                  command_name ? " " : "");
    exit(EXIT_USAGE);
}

bool set_error(char error[ERROR_MAX], const char *format, ...)
{
    va_list values;
    va_start(values, format);
    (void)vsnprintf(error, ERROR_MAX, format, values);
    va_end(values);
    return false;
}
