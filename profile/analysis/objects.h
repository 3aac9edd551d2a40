/* The row or the key that a heavyweight wait was for, in the words of the server's own messages. */
#ifndef SPINSHIM_PROFILE_ANALYSIS_OBJECTS_H
#define SPINSHIM_PROFILE_ANALYSIS_OBJECTS_H

#include <inttypes.h>
#include <stdio.h>

#include "profile/postgres.h"

struct object_text {
    char text[40]; /* empty if there is no object */
};

static inline struct object_text pg_object_text(uint64_t form, uint64_t word)
{
    struct object_text object = {""};
    if (form == PG_OBJECT_KEY)
        (void)snprintf(object.text, sizeof object.text, "key %" PRId64, (int64_t)word);
    else if (form == PG_OBJECT_KEY_PAIR)
        (void)snprintf(object.text, sizeof object.text, "key (%" PRId32 ",%" PRId32 ")",
                       (int32_t)(word >> 32), (int32_t)word);
    else if (form == PG_OBJECT_ROW)
        (void)snprintf(object.text, sizeof object.text, "row (%" PRIu32 ",%u)",
                       (uint32_t)(word >> 16), (unsigned)(uint16_t)word);
    return object;
}

#endif
