/* Folded stacks, for flame graph tools: "outer;inner NANOSECONDS", a line for each stack. */
#include <ctype.h>
#include <stdlib.h>

#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/show/formats.h"
#include "tools/show/samples.h"

/* Readers split at semicolons, and take a number after a space for the weight. */
static void write_label(FILE *out, const char *label)
{
    struct safe_text safe = text_terminal(label);
    for (const char *at = safe.text; *at; at++) {
        if (*at == ';' || (*at == ' ' && isdigit((unsigned char)at[1])))
            (void)fprintf(out, "\\x%02x", (unsigned)*at);
        else
            (void)fputc(*at, out);
    }
}

bool folded_write(FILE *out, const struct profile *profile, const struct format_options *options)
{
    const enum view view = options->view;
    struct samples samples = samples_of(profile, view);
    total_t ns = 0;
    for (size_t i = 0; i < samples.count; i++) {
        const struct sample *sample = &samples.items[i];
        ns += sample->ns;
        if (ns == 0 || (i + 1 < samples.count && sample_compare(sample, sample + 1) == 0))
            continue;
        for (size_t level = 0; level < sample->depth; level++) {
            (void)fputs(level > 0 ? ";" : "", out);
            write_label(out, sample_label(sample, level));
        }
        (void)fprintf(out, " %s\n", decimal(ns).text);
        ns = 0;
    }
    free(samples.items);
    return true;
}
