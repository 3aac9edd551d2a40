#include "interpose/record/prepare.h"

#include <sys/syscall.h>

#include "backends/buckets.h"
#include "interpose/platform/cpus.h"
#include "interpose/platform/glibc.h"
#include "interpose/platform/per_thread.h"
#include "profile/writer.h"

/* Sets this process's private locks apart from those at the same addresses in its forks. */
static uintptr_t process_salt;

static void renew_salt(void)
{
    process_salt = (uintptr_t)thread_id() << 40;
}

bool prepare_start(void)
{
    (void)pthread_atfork(NULL, NULL, renew_salt);
    bucket_table = common_memory("buckets", sizeof *bucket_table);
    if (!bucket_table)
        note_hook("backends", NOTE_FAILED, "no memory for the queues, so every wait is native");
    return bucket_table != NULL;
}

static uint32_t numa_node(void)
{
    /* A thread seldom changes its node, and on some CPUs asking is a system call. */
    static PER_THREAD uint32_t node;
    static PER_THREAD uint8_t uses;
    if (OWN(uses)++ == 0 && system_allows(SYS_getcpu))
        (void)system_call(SYS_getcpu, 0, (long)&OWN(node), 0, 0, 0, 0);
    return OWN(node);
}

void choice_prepare(struct waiter *waiter, const struct origin *origin, bool shared, uint64_t now)
{
    waiter->lock = (void *)origin->lock;
    waiter->started_ns = now;
    waiter->shared = shared;
    if (waiter->spec.backend == BACKEND_native)
        return;
    (void)per_thread_ready(); /* a backend keeps only guesses there */
    waiter->identity = (origin->lock ? (uintptr_t)origin->lock : (uintptr_t)origin->caller) ^
                       (shared ? 0 : process_salt);
    waiter->random = thread_random();
    waiter->thread = thread_id();
    if (waiter->spec.backend == BACKEND_cna)
        waiter->numa_node = numa_node();
    if (waiter->spec.backend == BACKEND_adaptive)
        cpus_notice();
}
