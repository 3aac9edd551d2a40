#include "tools/segment/runtimes.h"

#include <string.h>

#include "tools/cli/memory.h"
#include "tools/segment/overrides.h"
#include "tools/symbols/names.h"

enum {
    /* A stripped library lends no names to its inner functions. So many in a row are passed. */
    UNNAMED_MAX = 3
};

#define LOCK CLASS_CONTENTION
#define IDLE CLASS_IDLE
#define EITHER CLASS_UNKNOWN /* the evidence decides */

#define JAVA_PARK "LockSupport.park"

/*
 * Of the frames up to the program's own, the outermost that has a row decides: a queue may be built
 * on a lock's machinery. For one frame, the first row decides. A lock is given a name here only if
 * its address would not tell which it is.
 */
static const struct runtime {
    enum wait_class class;
    const char *lock;
    const char *functions;
    const char *kind; /* NULL for any that may be idle */
} runtimes[] = {
    /* Rust, and its usual crates */
    {LOCK, NULL,
     "std::sys*::*Mutex::lock*, std::sys*::*RwLock::read*, std::sys*::*RwLock::write*, "
     "std::sys*::once::*",
     NULL},
    {LOCK, "parking_lot lock", "parking_lot::raw_*::*, parking_lot::once::*, dashmap::lock::*",
     NULL},
    {IDLE, NULL,
     "std::sync::mp?c::*, std::sync::barrier::*, std::thread::*join*, crossbeam_channel::*, "
     "rayon_core::sleep::*, rayon_core::latch::*, tokio::runtime::*park*, "
     "tokio::runtime::blocking::pool::*, parking_lot::condvar::*",
     NULL},
    /* Abseil */
    {IDLE, NULL,
     "absl::*Mutex::Await*, absl::*Mutex::*LockWhen*, absl::*Notification::Wait*, "
     "absl::*CondVar::Wait*, absl::*BlockingCounter::Wait, absl::*Barrier::Block",
     NULL},
    {LOCK, "absl::Mutex", "absl::*Mutex::LockSlow*, absl::*Mutex::Lock, absl::*Mutex::ReaderLock",
     NULL},
    {LOCK, NULL, "absl::*SpinLock::SlowLock, absl::*SpinLockWait, AbslInternalSpinLockDelay*",
     NULL},
    /* libstdc++ and libc++. atomic::wait and semaphores serve both ends, so they have no row. */
    {LOCK, NULL, "__cxa_guard_acquire", NULL},
    {IDLE, NULL,
     "std::__atomic_futex_unsigned*::*, std::*__assoc_sub_state::*, std::*latch::*, "
     "std::*barrier*::*",
     NULL},
    /* A home-made barrier's waiters wake one another, which would pass for a lock. */
    {IDLE, NULL, "boost::barrier::*, *Barrier::?ait, *barrier::wait, *barrier_wait", NULL},
    /* folly */
    {LOCK, NULL,
     "folly::SharedMutexImpl::*, folly::MicroLock*::*, folly::detail::distributed_mutex::*", NULL},
    {IDLE, NULL,
     "folly::Baton::*, folly::LifoSem*::*, folly::detail::LifoSem*::*, folly::ThrottledLifoSem::*, "
     "folly::SaturatingSemaphore::*, folly::EventCount::*, folly::detail::TurnSequencer::*",
     NULL},
    /* RocksDB and LevelDB */
    {LOCK, "write queue",
     "rocksdb::WriteThread::*AwaitState, rocksdb::WriteThread::JoinBatchGroup, "
     "rocksdb::WriteThread::LinkOne, rocksdb::WriteThread::EnterUnbatched, "
     "rocksdb::WriteThread::*ParallelMemTableWriter*, leveldb::DBImpl::Write",
     NULL},
    {LOCK, "row lock", "rocksdb::TransactionDBCondVarImpl::Wait*", NULL},
    {IDLE, NULL, "rocksdb::ThreadPoolImpl::Impl::BGThread*, rocksdb::Timer::Run", NULL},
    /* MariaDB and MySQL */
    {LOCK, NULL,
     "srw_mutex_impl::*, ssux_lock_impl::*, srw_lock_impl::*, sux_lock::*, "
     "page_hash_latch::*, rw_pr_wrlock",
     NULL},
    {LOCK, "redo log group commit", "group_commit_lock::acquire, log_write_up_to", NULL},
    {LOCK, "redo log group commit", "net_real_write", "cond"}, /* a reply awaits its commit */
    {LOCK, "InnoDB row lock", "lock_wait, lock_wait_suspend_thread", "cond"},
    {LOCK, "metadata lock", "MDL_wait::timed_wait", NULL},
    {LOCK, "table lock", "wait_for_lock, thr_lock, thr_multi_lock", "cond"},
    {IDLE, NULL,
     "tpool::thread_pool_generic::*, Thread_cache::park, timer_handler, buf_flush_page_cleaner, "
     "handle_manager, my_service_thread_sleep, Interruptible_wait::wait, Item_func_sleep::*",
     NULL},
    /* nginx, and Redis, which parks its I/O threads on mutexes */
    {LOCK, NULL, "ngx_shmtx_lock", NULL},
    {IDLE, NULL, "IOThreadMain", "mutex"},
    /* CPython. Stripped, take_gil has no name, but nothing else waits on a condition variable. */
    {LOCK, "GIL",
     "take_gil, drop_gil, PyEval_RestoreThread, PyEval_AcquireThread, PyEval_SaveThread, "
     "PyGILState_Ensure, _PyEval_EvalFrameDefault, _Py_HandlePending, eval_frame_handle_pending",
     "cond"},
    {EITHER, "threading.Lock", "PyThread_acquire_lock*", "sem"},
    {LOCK, "PyMutex", "_PyCriticalSection*_BeginSlow, PyMutex_Lock", NULL},
    /* The JVM. Java code parks in one way for ReentrantLock and for an empty queue. */
    {LOCK, "Java monitor", "ObjectMonitor::enter*, ObjectMonitor::EnterI, ObjectMonitor::?eenter*",
     NULL},
    {EITHER, JAVA_PARK, "Unsafe_Park, Parker::park", NULL},
    {IDLE, NULL,
     "ObjectMonitor::wait, JavaThread::sleep*, Monitor::wait*, os::PlatformMonitor::wait, "
     "PlatformMonitor::wait, PosixSemaphore::*wait",
     NULL},
    /* OpenMP and glibc, as they look from outside. LLVM's runtime also yields. */
    {LOCK, "omp critical", "__kmpc_critical*", "yield"},
    {LOCK, NULL,
     "GOMP_critical_*start, GOMP_atomic_start, gomp_mutex_lock*, omp_set_*lock*, "
     "__kmpc_critical*, __kmpc_set_*lock",
     NULL},
    {IDLE, NULL,
     "gomp_*barrier_wait*, GOMP_barrier, __kmpc_barrier, __kmp_suspend*, pthread_*join*, "
     "__pthread_clockjoin_ex, "
     "thrd_join, pthread_barrier_wait",
     NULL},
    /* Code that spins and yields. Tkrzw's spinlocks are inlined into its methods. */
    {LOCK, NULL,
     "*SpinLock*, *spin_lock*, *spinlock*, *Mutex*, *mutex*, *Lock, *Lock::*, *::lock*, *_lock, "
     "lock, lock_*, *::Lock*, *Latch::*, tkrzw::*",
     "yield"}};

/*
 * A thread beneath one of these callers is carrying out a request, so its wait is not idleness.
 * They count where the table above knows none of the inner frames, as in a stripped server.
 */
static const struct runtime requests[] = {
    {LOCK, "row or page lock",
     "handler::ha_index_*, handler::ha_rnd_*, handler::ha_*_row, handler::index_read*", "cond"},
    {LOCK, NULL,
     "handler::ha_*, handler::*range_read*, handler::index_read*, ha_innobase::*, ha_commit_*, "
     "ha_rollback_*, trans_commit*, mysql_execute_command, JOIN::exec*, JOIN::optimize*, "
     "rocksdb::DBImpl::WriteImpl",
     NULL}};

static const struct runtime *row_for(const struct runtime *rows, size_t count, enum lock_kind kind,
                                     const struct frame *frame)
{
    for (const struct runtime *row = rows; frame->function && row < rows + count; row++) {
        if ((row->kind ? strcmp(row->kind, kind_names[kind]) == 0 : kind_has(kind, ABILITY_IDLE)) &&
            name_is_listed(frame->function, row->functions))
            return row;
    }
    return NULL;
}

/* Passes wrappers, and nameless frames that the module of the next named frame keeps to itself. */
static size_t next_candidate(const struct frame *frames, size_t count, size_t at)
{
    size_t named = at;
    while (named < count && !frames[named].function && named - at < UNNAMED_MAX)
        named++;
    for (size_t i = at; named < count && i < named; i++) {
        if (frames[i].module != frames[named].module)
            return at;
    }
    return named < count && frames[named].function ? named : at;
}

static bool names_caller(const struct frame *frame)
{
    return frame->function && !frame->wrapper;
}

bool frames_hide_caller(const struct frame *frames, size_t count)
{
    while (count > 0 && !names_caller(&frames[count - 1]))
        count--;
    return count == 0;
}

/* glibc's functions that start a thread are in every stack, and so tell nothing. */
static const struct frame *nearest_name(const struct frame *frames, size_t count)
{
    for (const struct frame *frame = frames; frame < frames + count; frame++) {
        if (names_caller(frame))
            return name_is_listed(frame->function, "start_thread, *clone*, __libc_start_*, _start")
                       ? NULL
                       : frame;
    }
    return NULL;
}

const char *site_set_caller(struct profile_site *site, const struct frame *frames, size_t count)
{
    const struct runtime *known = NULL;
    size_t at = 0;
    for (; at < count; at++) {
        const size_t candidate = next_candidate(frames, count, at);
        const struct runtime *row =
            row_for(runtimes, COUNT_OF(runtimes), site->kind, &frames[candidate]);
        if (row || frames[candidate].wrapper || override_for(&frames[candidate]) != CLASS_UNKNOWN)
            at = candidate;
        known = row ? row : known;
        if (!frames[at].wrapper)
            break;
    }
    for (size_t i = at; !known && i < count; i++)
        known = row_for(requests, COUNT_OF(requests), site->kind, &frames[i]);
    site->class = known                                ? known->class
                  : kind_has(site->kind, ABILITY_IDLE) ? CLASS_UNKNOWN
                                                       : CLASS_CONTENTION;
    const struct frame *named = nearest_name(frames, count);
    for (const struct frame *frame = frames; frame < frames + count; frame++) {
        const enum wait_class chosen =
            frame <= frames + at || frame == named ? override_for(frame) : CLASS_UNKNOWN;
        site->class = chosen != CLASS_UNKNOWN ? chosen : site->class;
    }
    /* With nothing but wrappers, the site is the real function that made the call. */
    if (at == count) {
        for (at = 0; at + 1 < count && frames[at].inlined;)
            at++;
    }
    site->frame = frames[at];
    site->frame.under = named && !site->frame.function ? named->function : NULL;
    site->via = at > 0 && !frames[at].wrapper ? frames[at - 1].function : NULL;
    return known ? known->lock : NULL;
}

bool lock_parks_waiters(const char *lock_name)
{
    return lock_name && strcmp(lock_name, JAVA_PARK) == 0;
}

/*
 * Rust's usual pool shares one receiver, as `queue.lock().unwrap().recv()`. One idle worker sleeps
 * in the channel with the mutex held, and the others sleep on the mutex, as busy ones would too.
 */
bool site_idles_with_lock(const struct profile_site *site)
{
    return site->class == CLASS_IDLE && site->via && site->frame.line != 0 &&
           name_is_listed(site->via, "std::sync::mpsc::Receiver::recv*");
}
