/* Works out what a futex sleep is for, from the system call and the memory around its word. */
#ifndef SPINSHIM_TOOLS_PROC_FUTEXES_H
#define SPINSHIM_TOOLS_PROC_FUTEXES_H

#include "profile/schema.h"
#include "tools/proc/tasks.h"

enum futex_use {
    USE_UNKNOWN,
    USE_MUTEX,
    USE_RWLOCK,
    USE_LIBC, /* one of the locks inside glibc */
    USE_JOIN
};

struct futex_sleep {
    enum futex_use use;
    uint64_t lock;  /* the start of the mutex or rwlock; otherwise the futex word */
    int32_t holder; /* or the thread being joined, as the process numbers it; 0 if not recorded */
    bool timed;
    bool shared; /* between processes */
};

enum lock_kind futex_use_kind(enum futex_use use);
enum futex_use futex_use_of(enum lock_kind kind);

bool call_is_futex_sleep(const struct task_call *call);

/*
 * Another runtime's lock may happen to look like glibc's, so say whether glibc's lock code can
 * have made the call. The kernel's own protocol, for priority inheritance, is known either way.
 */
struct futex_sleep futex_sleep_read(int32_t thread, const struct task_call *call, bool by_glibc);

/* The id of the thread with that pthread_t, in the process of `thread`; or 0. */
int32_t id_in_descriptor(int32_t thread, uint64_t descriptor);

/* For a lock whose `use` and address are known. False if its memory cannot tell. */
bool futex_sleep_read_holder(int32_t thread, struct futex_sleep *sleep);

#endif
