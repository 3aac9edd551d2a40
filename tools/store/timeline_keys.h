/* The keys of a profile's timeline. Those of an incident are also the columns of a history. */
#ifndef SPINSHIM_TOOLS_STORE_TIMELINE_KEYS_H
#define SPINSHIM_TOOLS_STORE_TIMELINE_KEYS_H

#include "tools/store/mapping.h"

extern const struct key timeline_keys[], incident_keys[], mark_keys[];

#endif
