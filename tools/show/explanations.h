/* Words for why holders were slow, and for what to do next, in programs of any sort. */
#ifndef SPINSHIM_TOOLS_SHOW_EXPLANATIONS_H
#define SPINSHIM_TOOLS_SHOW_EXPLANATIONS_H

#include <stdio.h>

#include "tools/model/model.h"

/* "sleep: in clock_nanosleep", to free; NULL if the cause is not known. */
char *cause_title(const struct profile *profile, const struct profile_holder *holder);

/* Each writes nothing if there is nothing to say. */
void explanations_write_text(FILE *out, const struct profile *profile);
void explanations_write_html(FILE *out, const struct profile *profile);

#endif
