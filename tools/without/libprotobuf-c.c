/* pprof's format in a build without protobuf-c. */
#include "tools/cli/errors.h"
#include "tools/show/formats.h"
#include "tools/show/samples.h"

void pprof_write_view(FILE *out, const struct profile *profile, enum view view)
{
    (void)out, (void)profile, (void)view;
    complain(PPROF_MISSING);
}

bool pprof_write(FILE *out, const struct profile *profile, const struct format_options *options)
{
    (void)options;
    pprof_write_view(out, profile, VIEW_WAITERS);
    return false;
}
