/* What the adapter knows of the running server: its version's row, and its symbols. */
#ifndef SPINSHIM_INTERPOSE_HOSTS_POSTGRES_VERSION_H
#define SPINSHIM_INTERPOSE_HOSTS_POSTGRES_VERSION_H

#include "backends/system.h"

/* A wait event is a class above a number. */
enum {
    EVENT_CLASS_SHIFT = 24,
    EVENT_LWLOCK = 0x01 << EVENT_CLASS_SHIFT,
    EVENT_LOCK = 0x03 << EVENT_CLASS_SHIFT,
    EVENT_BUFFER = 0x04 << EVENT_CLASS_SHIFT,
    EVENT_IPC = 0x08 << EVENT_CLASS_SHIFT,
    EVENT_TIMEOUT = 0x09 << EVENT_CLASS_SHIFT
};

static inline uint32_t event_class(uint32_t event)
{
    return event >> EVENT_CLASS_SHIFT << EVENT_CLASS_SHIFT;
}

/* LWLock. It has no owner. */
struct lwlock {
    uint16_t tranche;
    _Atomic uint32_t state; /* the count of shared holders, below the exclusive bit */
    _Atomic uint32_t first_waiter;
    uint32_t last_waiter;
};

/* An empty queue begins with INT32_MAX up to PostgreSQL 16, and with -1 from 17. */
static inline bool lwlock_has_queue(const struct lwlock *lock)
{
    return RELAXED_LOAD(&lock->first_waiter) < INT32_MAX;
}

enum {
    LW_EXCLUSIVE,
    LW_SHARED
};

/* All that differs between major versions. */
struct version {
    int major;
    uint32_t exclusive_bit;
    uint32_t wake_bit;
    uint32_t waking;         /* the value of that bit while a woken waiter has yet to run */
    uint32_t content_lock;   /* its offset in a buffer's descriptor; 0 where it is no LWLock */
    uint32_t named_tranches; /* naming a later one takes a lock, and can raise an error */
    bool indexes_in_header;  /* shared memory's header points to the index of its structures */
};

/* The start of PGShmemHeader, with which shared memory begins. */
struct shared_header {
    int32_t magic;
    int32_t creator;
    size_t size;
    size_t offset;
    uint32_t control_handle; /* random, and drawn anew after a crash */
    uintptr_t index;         /* only where `indexes_in_header` */
};

/* Each function here only reads memory: it takes no lock, allocates nothing and raises no error. */
struct server {
    const struct version *version; /* NULL unless all of the rest is there and has been checked */
    volatile uint32_t *const *wait_event;
    const volatile uint32_t *interrupts_held;
    const uint32_t *database;
    const int *backend_type;
    const char *const *buffers;
    const int *buffer_count;
    const struct shared_header *const *interlock; /* a System V segment with only a header */
    bool (*is_shared)(const void *address);       /* whether it lies in the main shared memory */
    bool (*is_held)(const void *lock);            /* by this process */
    uint64_t (*query_id)(void);
    void (*user)(uint32_t *user, int *security_context);
    const char *(*backend_type_name)(int type);
    const char *(*event_name)(uint32_t event); /* pure only for the classes above */
    uint32_t spin_delay_event;                 /* 0 before version 16 */
    uint32_t group_events[2];                  /* in the order of group_event_names */
};

extern HIDDEN struct server server;
extern HIDDEN const char *const group_event_names[2];

/* The address, if it is aligned and so many bytes from there lie in shared memory; else NULL. */
static inline const void *shared_at(uintptr_t address, size_t size)
{
    return address % sizeof(uintptr_t) == 0 && server.is_shared((const void *)address) &&
                   server.is_shared((const void *)(address + size))
               ? (const void *)address
               : NULL;
}

/* A waiter has been woken and has yet to run. Until it does, a release wakes nobody else. */
static inline bool lwlock_awaits_woken(const struct lwlock *lock)
{
    return (RELAXED_LOAD(&lock->state) & server.version->wake_bit) == server.version->waking;
}

/* The numbers change with every version, and the names' capitals with some. 0 if there is none. */
uint32_t event_named(uint32_t class, const char *name);

/* The program's major version, or 0 if it does not say. */
int version_of_program(void);

/* Fills in `server`. Returns NULL, or why the server's insides must be left alone. */
const char *version_check(int major);

#endif
