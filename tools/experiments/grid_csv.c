#include <inttypes.h>

#include "tools/cli/text.h"
#include "tools/experiments/grid.h"
#include "tools/experiments/measured.h"

void grid_write_csv(FILE *out, const struct grid *grid)
{
    fputs("backend,workload,lock,mode,workers,inside_ns,outside_ns", out);
    for (size_t reading = 0; reading < READING_COUNT; reading++)
        fprintf(out, ",%s", reading_keys[reading]);
    fputc('\n', out);
    for (size_t i = 0; i < grid->setting_count; i++) {
        const struct setting *setting = &grid->settings[i];
        for (size_t row = 0; row < setting->row_count; row++) {
            text_write_csv(out, setting->rows[row].arm.name);
            fprintf(out, ",%s,%s,%s,%" PRIu32 ",%" PRIu32 ",%" PRIu32, setting->workload,
                    setting->lock, setting->processes ? "processes" : "threads", setting->workers,
                    setting->inside_ns, setting->outside_ns);
            for (size_t reading = 0; reading < READING_COUNT; reading++)
                measured_write_csv(out, setting->rows[row].readings[reading]);
            fputc('\n', out);
        }
    }
}
