/* Judges whether the waits at a site are contention or idleness. */
#include "tools/read/assembly.h"

void sites_classify(struct profile *profile, struct profile_site *sites, size_t count)
{
    (void)profile;
    for (size_t i = 0; i < count; i++)
        sites[i].class = kind_class(sites[i].kind);
}
