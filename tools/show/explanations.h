/* Words for why holders were slow, and for what to do next, in programs of any sort. */
#ifndef SPINSHIM_TOOLS_SHOW_EXPLANATIONS_H
#define SPINSHIM_TOOLS_SHOW_EXPLANATIONS_H

#include <stdio.h>

#include "tools/cli/text.h"
#include "tools/model/model.h"

/* " [io: read on a pipe]", to follow a holder's name. Empty if `holder` is NULL or has no cause. */
struct safe_text cause_title(const struct profile *profile, const struct profile_holder *holder);

/* Each writes nothing if there is nothing to say. */
void explanations_write_text(FILE *out, const struct profile *profile);
void explanations_write_html(FILE *out, const struct profile *profile);

#endif
