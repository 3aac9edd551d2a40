#include "interpose/record/thread.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>

#include "interpose/platform/sandbox.h"
#include "interpose/record/cpu_time.h"

enum {
    /* glibc keeps this many keys' values in the thread itself, and allocates for later ones. */
    KEYS_WITHOUT_MALLOC = 32,
    /* A search of a full table is slow, so a thread that found no slot goes without for a while. */
    RETRY_NS = 200000000,
    /* No hook sees a name that is written to /proc. Asking this often costs 0.02% of the time. */
    RENAME_NS = 1000000
};

THREAD_LOCAL struct slot *own_slot;
PER_THREAD uint64_t own_name[2];

static PER_THREAD uint64_t next_try_ns;
static PER_THREAD uint64_t next_name_ns;

/* Counts the renamings that a thread has to ask the kernel about. Relaxed: that orders the rest. */
static _Atomic uint64_t renamings = 1;
static PER_THREAD uint64_t renamings_seen;

PER_THREAD enum lending own_lending;

static pthread_key_t exit_key;
static bool has_exit_key;
static int32_t pid;

int32_t process_id(void)
{
    return pid;
}

static void end_by_key(void *unused)
{
    struct slot *slot = thread_slot();
    (void)unused;
    cpu_time_settle();
    own_slot = NULL;
    atomic_signal_fence(memory_order_seq_cst); /* a handler must not use it from here on */
    if (slot)
        slot_release(slot);
}

void thread_end(void)
{
    /* A signal handler may call exit() in a deadlocked thread, whose wait should stay in sight. */
    const struct slot *slot = thread_slot();
    if (!slot || RELAXED_LOAD(&slot->waits[0].state) != WAIT_WAITING)
        end_by_key(NULL);
}

static void note_fork(void)
{
    pid = (int32_t)thread_id();
    own_slot = NULL;
    OWN(next_try_ns) = 0;
}

void threads_start(void)
{
    /* A profile that a server's processes share is under the server's pid. */
    pid = segment.server ? (int32_t)thread_id() : segment.header->summary.pid;
    (void)pthread_atfork(NULL, NULL, note_fork);
    sandbox_last_chance = per_thread_reserve;
    has_exit_key = pthread_key_create(&exit_key, end_by_key) == 0;
    if (has_exit_key && exit_key >= KEYS_WITHOUT_MALLOC) {
        (void)pthread_key_delete(exit_key);
        has_exit_key = false;
    }
}

static bool is_gone(const struct slot *slot)
{
    return segment.may_call(SYS_getpgid) &&
           system_call(SYS_getpgid, RELAXED_LOAD(&slot->thread), 0, 0, 0, 0, 0) == -ESRCH;
}

static void set_name(const char *name)
{
    struct slot *slot = thread_slot();
    _Static_assert(sizeof own_name == THREAD_NAME_MAX, "the kernel's length for a name");
    memset(OWN(own_name), 0, sizeof own_name);
    text_copy((char *)OWN(own_name), sizeof own_name, name);
    if (slot)
        memcpy(slot->name, OWN(own_name), sizeof own_name);
}

void thread_note_name(const char *name)
{
    if (!name)
        atomic_fetch_add_explicit(&renamings, 1, memory_order_relaxed);
    else if (segment.header && per_thread_ready())
        set_name(name);
}

static SLOW_PATH void read_name(uint64_t now)
{
    char name[THREAD_NAME_MAX];
    if (!per_thread_ready())
        return;
    OWN(renamings_seen) = RELAXED_LOAD(&renamings);
    OWN(next_name_ns) = now + RENAME_NS;
    if (segment.may_call(SYS_prctl) &&
        system_call(SYS_prctl, PR_GET_NAME, (long)name, 0, 0, 0, 0) == 0)
        set_name(name);
}

void thread_lend(int flags)
{
    if (!(flags & CLONE_SETTLS) && segment.header && per_thread_ready() &&
        OWN(own_lending) != LENT_FOR_GOOD)
        OWN(own_lending) =
            (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM ? LENT_FOR_GOOD : LENT_UNTIL_BACK;
}

bool thread_asks_if_borrowed(void)
{
    const long task = segment.may_call(SYS_gettid) ? system_call(SYS_gettid, 0, 0, 0, 0, 0, 0) : 0;
    if (task > 0 && task != thread_id())
        return true;
    if (OWN(own_lending) == LENT_UNTIL_BACK)
        OWN(own_lending) = NOT_LENT;
    return false;
}

static SLOW_PATH struct slot *claim(enum lock_kind kind, uint64_t now)
{
    if (!per_thread_ready() || now < OWN(next_try_ns))
        return NULL;
    OWN(next_try_ns) = now + RETRY_NS;
    atomic_signal_fence(memory_order_seq_cst); /* so that a handler does not claim a second one */
    struct slot *slot = slot_claim(
        &(struct slot_request){.thread = thread_id(),
                               .pid = pid,
                               .now = now,
                               .idle = kind_has(kind, ABILITY_IDLE),
                               .is_gone = kind_has(kind, ABILITY_LOCKED) ? NULL : is_gone});
    if (!slot)
        return NULL;
    memcpy(slot->name, OWN(own_name), sizeof own_name);
    if (has_exit_key)
        (void)pthread_setspecific(exit_key, slot);
    own_slot = slot;
    OWN(next_try_ns) = 0;
    return slot;
}

struct slot *thread_claim_slot(enum lock_kind kind, uint64_t now)
{
    if (OWN(renamings_seen) != RELAXED_LOAD(&renamings) ||
        (now >= OWN(next_name_ns) && !kind_has(kind, ABILITY_LOCKED)))
        read_name(now);
    struct slot *slot = thread_slot();
    if (!slot)
        return claim(kind, now);
    RELAXED_STORE(&slot->active_ns, now);
    return slot;
}
