/* Where a wait or an acquisition comes from, and the record that stands for it. */
#ifndef SPINSHIM_INTERPOSE_RECORD_ORIGIN_H
#define SPINSHIM_INTERPOSE_RECORD_ORIGIN_H

#include "profile/layout.h"

struct origin {
    enum lock_kind kind;
    int line;                  /* with `file` and `function`: PostgreSQL's own arguments, if any */
    const void *caller;        /* a return address */
    const volatile void *lock; /* NULL if unknown */
    const char *file;
    const char *function;
    uint32_t event; /* PostgreSQL's wait event, with the function that names it; or 0 */
    const char *(*name_event)(uint32_t);
};

/* The same in every process, and different for a module loaded where another one was. */
uint64_t origin_key(const struct origin *origin);

/* 0 if the segment is full. This may make a system call. */
uint32_t origin_record(const struct origin *origin);

static inline const char *base_name(const char *path)
{
    const char *slash = __builtin_strrchr(path, '/');
    return slash ? slash + 1 : path;
}

#endif
