/* pprof's format in a build without protobuf-c. */
#include "tools/cli/errors.h"
#include "tools/show/formats.h"
#include "tools/show/samples.h"

bool pprof_write(FILE *out, const struct profile *profile, const struct format_options *options)
{
    (void)out, (void)profile, (void)options;
    complain(PPROF_MISSING);
    return false;
}
