/* Where a wait or an acquisition comes from, and the record that stands for it. */
#ifndef SPINSHIM_INTERPOSE_RECORD_ORIGIN_H
#define SPINSHIM_INTERPOSE_RECORD_ORIGIN_H

#include "profile/record.h"

/* Whose waits for a lock go on one meter (blame.h). */
enum __attribute__((packed)) queue {
    QUEUE_NONE, /* its releases are out of sight */
    QUEUE_PRIVATE,
    QUEUE_SHARED /* between processes */
};

static inline enum queue queue_of(bool shared)
{
    return shared ? QUEUE_SHARED : QUEUE_PRIVATE;
}

/* A host fills in the first three, and whatever else it knows. */
struct origin {
    enum lock_kind kind;
    const void *caller;        /* a return address */
    const volatile void *lock; /* NULL if unknown */
    uint32_t holder;           /* the id of a thread that has the lock */
    bool timed;                /* the wait has a time-out */
    enum queue queue;
    uint8_t role; /* an enum stack_role */
    int line;     /* with `file` and `function`: PostgreSQL's own arguments */
    const char *file;
    const char *function;
    const char *lock_name; /* it is read only for a new record, so it must follow from the rest */
    uint32_t event;        /* part of the key: tells apart locks that have a name but no address */
    unsigned caller_count; /* at most CALLERS_MAX */
    const uintptr_t *callers;    /* return addresses, outwards from `caller` */
    const uint64_t *context;     /* CONTEXT_COUNT words, without the thread's name */
    const struct record *victim; /* of a holder: a waiter's record, which says what lock it is */
};

/* The same in every process, and different for a module loaded where another one was. */
uint64_t origin_key(const struct origin *origin);

/* These may make system calls, and give NULL if the segment is full. */
struct record *origin_record(const struct origin *origin);
struct detail *origin_detail(const struct origin *origin, const struct record *record,
                             enum stack_role role);

static inline const char *base_name(const char *path)
{
    const char *slash = __builtin_strrchr(path, '/');
    return slash ? slash + 1 : path;
}

#endif
