/* The keys of a profile and of its parts, for mapping_write() and mapping_read(). */
#ifndef SPINSHIM_TOOLS_STORE_KEYS_H
#define SPINSHIM_TOOLS_STORE_KEYS_H

#include "tools/store/mapping.h"

/* Sites are read in the light of their profile's settings, so read those first. */
extern const struct key profile_keys[], frame_keys[], site_place_keys[], stall_keys[],
    warning_keys[];

#endif
