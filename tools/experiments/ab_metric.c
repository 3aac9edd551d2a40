#include "tools/experiments/ab_metric.h"

#define PCRE2_CODE_UNIT_WIDTH 8

#include <math.h>
#include <pcre2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"

/* Before version 14 pgbench prints two such lines. The last leaves out connecting. */
#define TPS_PATTERN "^tps = ([0-9.]+) \\("
#define DIGITS "0123456789"

/* An entry of PCRE2's table is a group's number in two bytes, and then its name. */
static void take_group_name(struct metric *metric)
{
    uint32_t count = 0;
    uint32_t size = 0;
    PCRE2_SPTR entry = NULL;
    (void)pcre2_pattern_info(metric->compiled, PCRE2_INFO_NAMECOUNT, &count);
    (void)pcre2_pattern_info(metric->compiled, PCRE2_INFO_NAMEENTRYSIZE, &size);
    (void)pcre2_pattern_info(metric->compiled, PCRE2_INFO_NAMETABLE, (void *)&entry);
    for (uint32_t i = 0; i < count; i++, entry += size) {
        if (entry[0] == 0 && entry[1] == 1)
            (void)snprintf(metric->name, sizeof metric->name, "%s", (const char *)entry + 2);
    }
}

struct metric metric_make(const char *pattern, bool lower_is_better, bool wall_time)
{
    if (pattern && wall_time)
        usage_error("--metric and --wall-time exclude each other");
    if (wall_time || (lower_is_better && !pattern))
        return (struct metric){.kind = METRIC_WALL_TIME, .lower_is_better = true};

    struct metric metric = {pattern ? METRIC_PATTERN : METRIC_UNDECIDED, lower_is_better,
                            pattern ? pattern : TPS_PATTERN, NULL, "metric"};
    int code = 0;
    PCRE2_SIZE offset = 0;
    metric.compiled = pcre2_compile((PCRE2_SPTR)metric.pattern, PCRE2_ZERO_TERMINATED,
                                    PCRE2_MULTILINE, &code, &offset, NULL);
    if (!metric.compiled) {
        PCRE2_UCHAR message[ERROR_MAX];
        pcre2_get_error_message(code, message, sizeof message);
        usage_error("--metric '%s' is no regular expression: %s", pattern, (char *)message);
    }
    take_group_name(&metric);
    return metric;
}

void metric_free(struct metric *metric)
{
    pcre2_code_free(metric->compiled);
}

/* From the last match: its first group, or all of it if there is no group. NULL if none. */
static char *capture(const struct metric *metric, const char *output)
{
    pcre2_match_data *match = must(pcre2_match_data_create_from_pattern(metric->compiled, NULL));
    const PCRE2_SIZE *whole = pcre2_get_ovector_pointer(match);
    const PCRE2_SIZE *wanted = pcre2_get_ovector_count(match) > 1 ? whole + 2 : whole;
    size_t length = strlen(output);
    char *found = NULL;
    for (size_t from = 0; from < length; from = whole[1]) {
        if (pcre2_match(metric->compiled, (PCRE2_SPTR)output, length, from, PCRE2_NOTEMPTY, match,
                        NULL) <= 0)
            break;
        if (wanted[0] != PCRE2_UNSET) {
            free(found);
            found = must(strndup(output + wanted[0], wanted[1] - wanted[0]));
        }
    }
    pcre2_match_data_free(match);
    return found;
}

/* Takes 1,234,567.8, but not a decimal comma. NAN if it is no number. */
static double read_number(const char *text)
{
    char *plain = copy_text(text);
    char *end = plain;
    text += strspn(text, " \t");
    const size_t leading = strspn(text, DIGITS);
    const bool grouped = leading >= 1 && leading <= 3 && *text != '0';
    for (; *text; text++) {
        if (*text != ',' || !grouped || strspn(text + 1, DIGITS) != 3)
            *end++ = *text;
    }
    *end = '\0';
    double number = strtod(plain, &end);
    bool whole = end > plain && end[strspn(end, " \t\r\n")] == '\0';
    free(plain);
    return whole ? number : NAN;
}

bool metric_read(struct metric *metric, const struct child *child, double *value,
                 char problem[ERROR_MAX])
{
    char *text = metric->kind == METRIC_WALL_TIME ? NULL : capture(metric, child->output);
    if (metric->kind == METRIC_UNDECIDED) {
        metric->kind = text ? METRIC_TPS : METRIC_WALL_TIME;
        metric->lower_is_better = !text;
    }
    if (metric->kind == METRIC_WALL_TIME) {
        *value = (double)child->wall_ns / 1e9;
        return true;
    }
    if (!text)
        return set_error(problem, "printed no metric: nothing matches '%s'", metric->pattern);
    double number = read_number(text);
    bool usable = isnormal(number) && number > 0;
    if (usable)
        *value = number;
    else
        set_error(problem, "printed '%.40s' as its metric; a ratio needs a number above 0", text);
    free(text);
    return usable;
}

const char *metric_name(const struct metric *metric)
{
    if (metric->kind == METRIC_PATTERN)
        return metric->name;
    return metric->kind == METRIC_TPS ? "tps" : "seconds";
}
