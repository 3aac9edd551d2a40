/* One profile as OpenMetrics text, with the same metrics as `spinshim serve`. */
#include "tools/metrics/exposition.h"
#include "tools/metrics/label.h"
#include "tools/show/formats.h"

bool openmetrics_write(FILE *out, const struct profile *profile,
                       const struct format_options *options)
{
    struct ledger ledger = {.profiles_max = 1,
                            .sites_max = options->top ? options->top : LEDGER_SITES_DEFAULT};
    if (ledger.sites_max > profile->site_count)
        ledger.sites_max = profile->site_count;
    struct profile labelled = *profile;
    labelled.name = lasting_name(profile);
    ledger_add(&ledger, &labelled);
    ledger_settle(&ledger);
    exposition_write(out, &ledger, DIALECT_BOTH);
    ledger_free(&ledger);
    return true;
}
