#include "tools/sampler/sampler.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/proc/processes.h"
#include "tools/sampler/kernel.h"
#include "tools/sampler/openmp.h"
#include "tools/sampler/samples.h"
#include "tools/sampler/timeline.h"

/* Ticks are this far apart on average, unless that would cost too much. */
#define TICK_NS (10 * NS_PER_MS)
/* Opening binaries is slow but rare, so a tick's cost beyond the usual comes out of a reserve. */
#define USUAL_COST_NS (NS_PER_MS / 2)
#define RESERVE_NS (50 * NS_PER_MS)
/* A process's maps are read again after this long, or sooner if a stack leads out of them. */
#define MAPS_LIFE_NS (5 * NS_PER_SECOND)
#define MAPS_LIFE_MIN_NS (100 * NS_PER_MS)
/* A process that has slept, or has run for this long, is past the library's start-up. */
#define START_UP_NS (50 * NS_PER_MS)
/* A thrifty sampler works in earnest for this long after a wait of LONG_WAIT_NS. */
#define ALERT_NS (10 * NS_PER_SECOND)
#define LONG_WAIT_NS (3 * NS_PER_MS)
#define QUIET_TICK_NS (250 * NS_PER_MS)
#define HASTE_NS (3 * NS_PER_SECOND)

enum {
    /* In haste, each job rests this many times as long as it ran: under 6% of a CPU in all. */
    SAMPLING_REST = 50,
    LISTING_REST = 270,
    LOOKING_REST = 40,
    /* Afterwards it rests this many times as long again. So do all thrifty samplers together. */
    USUAL_THRIFT = 3,
    ALERT_THRIFT = 6,
    QUIET_THRIFT = 24,

    RESERVE_REST = 2000,
    VISITS_PER_TICK = 16,
    LOOKS_PER_ROUND = 64,
    FILES_KEPT_MAX = 256,
    STACK_WORDS = 4096
};

/* Over all samplers. Relaxed: they only share out a budget. */
static _Atomic unsigned files_kept;
static _Atomic unsigned thrifty_count;
static _Atomic unsigned alert_count;

struct sampled_thread {
    int32_t thread;
    int32_t pid;
    int file; /* of its system call; -1 unless it is kept open */
    struct space *space;
    uint64_t space_ns;          /* when that was read */
    struct task_call explained; /* the sleep that was last found to be in a hook, or a join */
    struct trail trail;
    struct cpu_probe *probe;
    int probe_error;
    bool probe_is_silent; /* it had no sample at the last visit */
    bool yields;          /* it has been seen to spin in a hook */
    uint64_t visits;
    unsigned misses; /* how many times in a row its process was found without a profile */
};

struct sampler {
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t mutex; /* guards all up to `stop`; the rest is the sampling thread's own */
    bool stopping;
    enum pace pace;
    uint64_t alert_until_ns;
    bool roused;
    struct samples samples;
    struct timeline timeline;
    struct task_status unprofiled; /* the first such process, if its pid is not 0 */
    pthread_cond_t stop;

    struct family family;
    bool hooks;
    struct spaces spaces;
    struct sampled_thread *threads; /* in random order, so that any run of them is a fair sample */
    size_t count;
    size_t next;
    size_t next_look;
    bool alert; /* it is in `alert_count` */
    unsigned short random[3];
    uint64_t reserve_ns;
    uint64_t words[STACK_WORDS];
};

static uint64_t cpu_ns(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static void forget(struct sampler *sampler, struct sampled_thread *thread)
{
    if (thread->file >= 0 && close(thread->file) == 0)
        (void)atomic_fetch_sub_explicit(&files_kept, 1, memory_order_relaxed);
    space_close(&sampler->spaces, thread->space);
    cpu_probe_close(thread->probe);
}

static void add_thread(struct sampler *sampler, int32_t pid, int32_t id)
{
    sampler->threads = grow(sampler->threads, sampler->count, sizeof *sampler->threads);
    size_t at = (size_t)nrand48(sampler->random) % (sampler->count + 1);
    sampler->threads[sampler->count++] = sampler->threads[at];
    sampler->threads[at] = (struct sampled_thread){.thread = id, .pid = pid, .file = -1};
}

static void list_threads(struct sampler *sampler)
{
    struct ids known = {allocate(sampler->count + 1, sizeof *known.items), sampler->count};
    struct ids alive = {0};
    for (size_t i = 0; i < known.count; i++)
        known.items[i] = sampler->threads[i].thread;
    ids_sort(&known);
    for (size_t p = 0; p < sampler->family.members.count; p++) {
        int32_t pid = sampler->family.members.items[p];
        struct ids threads = process_threads(pid);
        for (size_t i = 0; i < threads.count; i++) {
            ids_append(&alive, threads.items[i]);
            if (!sorted_ids_have(&known, threads.items[i]))
                add_thread(sampler, pid, threads.items[i]);
        }
        free(threads.items);
    }
    ids_sort(&alive);
    size_t kept = 0;
    for (size_t i = 0; i < sampler->count; i++) {
        if (sorted_ids_have(&alive, sampler->threads[i].thread))
            sampler->threads[kept++] = sampler->threads[i];
        else
            forget(sampler, &sampler->threads[i]);
    }
    sampler->count = kept;
    free(known.items);
    free(alive.items);
}

static bool read_call(struct sampled_thread *thread, struct task_call *call)
{
    if (thread->file < 0 &&
        atomic_load_explicit(&files_kept, memory_order_relaxed) < FILES_KEPT_MAX) {
        thread->file = task_open_call(thread->pid, thread->thread);
        (void)atomic_fetch_add_explicit(&files_kept, thread->file >= 0, memory_order_relaxed);
    }
    return thread->file >= 0 ? task_read_call(thread->file, thread->thread, call)
                             : task_call_now(thread->pid, thread->thread, call);
}

/* Gives the thread a description of its process that is at most `life_ns` old. */
static void renew_space(struct sampler *sampler, struct sampled_thread *thread, uint64_t life_ns)
{
    uint64_t now = monotonic_ns();
    if (thread->space && now - thread->space_ns < life_ns)
        return;
    struct space *space = space_open(&sampler->spaces, thread->thread);
    for (size_t i = 0; i < sampler->count; i++) {
        struct sampled_thread *sibling = &sampler->threads[i];
        if (sibling->pid == thread->pid) {
            space->users++;
            space_close(&sampler->spaces, sibling->space);
            sibling->space = space;
            sibling->space_ns = now;
        }
    }
    space_close(&sampler->spaces, space);
}

/*
 * A hook that records a sleep is on the stack, between the program and the kernel. A stack that
 * cannot be followed out of glibc is in one of its lock functions, and the hooks cover those.
 */
static bool is_hooked(const struct sampler *sampler, const struct space *space,
                      const struct trace *trace)
{
    if (!sampler->hooks || !space->profiled)
        return false;
    for (size_t i = 0; i < trace->depth; i++) {
        enum image_role role = place_role(space_place(space, trace->addresses[i]));
        if (role != IMAGE_GLIBC)
            return role == IMAGE_SHIM;
    }
    return !trace->whole;
}

static bool is_same_sleep(const struct task_call *a, const struct task_call *b)
{
    return a->pc == b->pc && a->sp == b->sp && a->arguments[0] == b->arguments[0];
}

static void set_stack(struct sleep_key *key, const struct sampled_thread *thread,
                      struct trace *trace)
{
    trace_add_entry_point(thread->space, thread->thread, trace);
    key->depth = trace->depth = trace->depth < SAMPLE_DEPTH_MAX ? trace->depth : SAMPLE_DEPTH_MAX;
    trace_places(thread->space, trace, key->places);
}

/* For a running thread. False unless it is in the OpenMP runtime. */
static bool describe_spin(struct sampler *sampler, struct sampled_thread *thread,
                          struct sleep_key *key)
{
    /* The many processes with one thread need not have their maps read. */
    if (thread->space || thread->thread != thread->pid)
        renew_space(sampler, thread, MAPS_LIFE_NS);
    if (!thread->space || !thread->space->has_openmp)
        return false;
    if (!thread->probe && !thread->probe_error && !(thread->probe = cpu_probe_open(thread->thread)))
        thread->probe_error = errno == ESRCH ? 0 : errno;
    struct thread_stack stack = {.thread = thread->thread, .words = sampler->words};
    struct trace trace;
    thread->probe_is_silent = thread->probe && !cpu_probe_read(thread->probe, &stack);
    if (!thread->probe || thread->probe_is_silent ||
        place_role(space_place(thread->space, stack.pc)) == IMAGE_OTHER)
        return false;
    unwind(thread->space, &stack, &trace);
    /* LLVM's runtime spins mostly in sched_yield(). If a hook sees that, it times the whole wait.
     */
    size_t first = 0;
    bool hooked = false;
    enum image_role role = IMAGE_OTHER;
    for (; first < trace.depth; first++) {
        role = place_role(space_place(thread->space, trace.addresses[first]));
        hooked |= role == IMAGE_SHIM && sampler->hooks;
        if (role != IMAGE_GLIBC && role != IMAGE_SHIM)
            break;
    }
    thread->yields |= hooked && role == IMAGE_OPENMP;
    if (role != IMAGE_OPENMP || thread->yields)
        return false;
    trace.depth -= first;
    memmove(trace.addresses, trace.addresses + first, trace.depth * sizeof *trace.addresses);
    set_stack(key, thread, &trace);
    key->spins = true;
    return true;
}

static void read_stack(const struct sampler *sampler, struct thread_stack *stack)
{
    stack->word_count =
        task_read_memory(stack->thread, stack->sp, stack->words, sizeof sampler->words) /
        sizeof *stack->words;
}

static bool explain(struct sampled_thread *thread, const struct task_call *call)
{
    thread->explained = *call;
    return false;
}

/* False unless the thread queues for a lock in the kernel. */
static bool describe_queue(struct sampler *sampler, struct sampled_thread *thread,
                           const struct task_call *call, struct sleep_key *key)
{
    key->kernel_lock = kernel_lock_awaited(thread->thread, call);
    if (key->kernel_lock == KERNEL_LOCK_NONE)
        return false;
    renew_space(sampler, thread, MAPS_LIFE_NS);
    struct trace trace = {.addresses = {call->pc + 1}, .depth = 1};
    struct thread_stack stack = {thread->thread, call->pc, call->sp, .words = sampler->words};
    struct task_call after;
    /* To read the stack, we would have to join the queue for the address space ourselves. */
    if (key->kernel_lock != KERNEL_LOCK_ADDRESS_SPACE) {
        read_stack(sampler, &stack);
        if (read_call(thread, &after) && is_same_sleep(call, &after))
            unwind(thread->space, &stack, &trace);
    }
    set_stack(key, thread, &trace);
    return true;
}

/* False if the sleep is accounted for, is no lock's, or ended before its stack was read. */
static bool describe_sleep(struct sampler *sampler, struct sampled_thread *thread,
                           const struct task_call *call, struct sleep_key *key)
{
    if (is_same_sleep(call, &thread->explained))
        return false;
    renew_space(sampler, thread, MAPS_LIFE_NS);
    if (!space_place(thread->space, call->pc).image)
        renew_space(sampler, thread, 0); /* after a dlopen or an exec */
    struct trace trace = {{call->pc + 1}, 1, .whole = true};
    if (is_hooked(sampler, thread->space, &trace))
        return explain(thread, call);
    struct thread_stack stack = {thread->thread, call->pc, call->sp, .words = sampler->words};
    struct task_call after;
    read_stack(sampler, &stack);
    /* A short sleep may be over by now. If the stack is a known one, it still holds good. */
    if (!unwind_known(thread->space, &stack, &trace)) {
        if (!read_call(thread, &after) || !is_same_sleep(call, &after))
            return false;
        unwind(thread->space, &stack, &trace);
    }
    if (is_hooked(sampler, thread->space, &trace))
        return explain(thread, call);
    if (!space_place(thread->space, trace.addresses[trace.depth - 1]).image) {
        renew_space(sampler, thread, MAPS_LIFE_MIN_NS);
        unwind(thread->space, &stack, &trace);
    }
    const struct space *space = thread->space;
    struct futex_sleep sleep = futex_sleep_read(
        thread->thread, call,
        !space->has_glibc || place_role(space_place(space, call->pc)) == IMAGE_GLIBC);
    if (sleep.use == USE_JOIN)
        return explain(thread, call);
    set_stack(key, thread, &trace);
    key->lock = sleep.lock;
    key->lock_place = space_place(space, sleep.lock);
    key->use = sleep.use;
    key->expected = (uint32_t)call->arguments[2] == UINT32_MAX ? UINT32_MAX : 0;
    return true;
}

/* Reading maps is dear, so it is done ever more rarely. One miss may be an exec in progress. */
static void check_for_profile(struct sampler *sampler, struct sampled_thread *thread)
{
    struct task_status status;
    char *path = NULL;
    thread->visits++;
    if (sampler->family.kinship != KIN_DESCENDANTS || sampler->unprofiled.pid ||
        thread->thread != thread->pid ||
        (thread->misses == 0 && (thread->visits & (thread->visits - 1)) != 0) ||
        !task_read_status(thread->pid, &status) || status.state == 'Z' ||
        (status.state != 'S' && task_schedule(thread->pid).cpu_ns < START_UP_NS))
        return;
    int segment = process_open_segment(thread->pid, &path);
    thread->misses = segment < 0 && errno == ENODATA ? thread->misses + 1 : 0;
    if (segment >= 0 && close(segment) == 0)
        free(path);
    (void)pthread_mutex_lock(&sampler->mutex);
    if (thread->misses > 1)
        sampler->unprofiled = status;
    (void)pthread_mutex_unlock(&sampler->mutex);
}

static void visit(struct sampler *sampler, struct sampled_thread *thread, uint64_t ns)
{
    struct task_call call;
    struct sleep_key key = {0};
    bool read = read_call(thread, &call);
    bool refused = !read && (errno == EPERM || errno == EACCES);
    check_for_profile(sampler, thread);
    bool runs = read && !call.pc && call.number != NO_CALL;
    bool unhooked = runs ? describe_spin(sampler, thread, &key)
                         : read && (call_is_futex_sleep(&call) ? describe_sleep : describe_queue)(
                                       sampler, thread, &call, &key);
    struct task_status status;
    refused = refused && task_read_status(thread->thread, &status) && status.state != 'Z';
    (void)pthread_mutex_lock(&sampler->mutex);
    if (read || refused)
        weight_add(read ? &sampler->samples.read : &sampler->samples.refused, ns);
    if (refused && sampler->samples.refused_pid != thread->pid)
        samples_note_refusal(&sampler->samples, thread->pid);
    if (runs && thread->probe_error) {
        weight_add(&sampler->samples.unprobed, ns);
        sampler->samples.probe_error = thread->probe_error;
    }
    if (runs && thread->probe_is_silent)
        weight_add(&sampler->samples.silent, ns);
    if (unhooked)
        samples_add_sleep(&sampler->samples, &key, ns);
    (void)pthread_mutex_unlock(&sampler->mutex);
}

/* The threads that a tick visits stand for all of them, over the time since the last tick. */
static void tick(struct sampler *sampler, uint64_t elapsed_ns)
{
    size_t visits = sampler->count < VISITS_PER_TICK ? sampler->count : VISITS_PER_TICK;
    (void)pthread_mutex_lock(&sampler->mutex);
    weight_add(&sampler->samples.ticks, elapsed_ns);
    (void)pthread_mutex_unlock(&sampler->mutex);
    for (size_t i = 0; i < visits; i++)
        visit(sampler, &sampler->threads[sampler->next++ % sampler->count],
              elapsed_ns * sampler->count / visits);
}

/* The CPU time since `*since_ns`, less what the reserve pays for. */
static uint64_t cost_since(struct sampler *sampler, uint64_t *since_ns)
{
    uint64_t now = cpu_ns();
    uint64_t cost = now - *since_ns;
    uint64_t excess = cost > USUAL_COST_NS ? cost - USUAL_COST_NS : 0;
    uint64_t paid = excess < sampler->reserve_ns ? excess : sampler->reserve_ns;
    sampler->reserve_ns -= paid;
    *since_ns = now;
    return cost - paid;
}

/* False if it is time to stop. */
static bool rest_until(struct sampler *sampler, uint64_t ns)
{
    struct timespec until = {(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
    (void)pthread_mutex_lock(&sampler->mutex);
    while (!sampler->stopping && !sampler->roused &&
           pthread_cond_timedwait(&sampler->stop, &sampler->mutex, &until) == 0)
        continue;
    bool going_on = !sampler->stopping;
    (void)pthread_mutex_unlock(&sampler->mutex);
    return going_on;
}

/* Adds a look at some of the threads to the timeline. They stand for all, as in a tick. */
static void look_around(struct sampler *sampler, uint64_t elapsed_ns)
{
    const size_t visits = sampler->count < LOOKS_PER_ROUND ? sampler->count : LOOKS_PER_ROUND;
    struct sampled_thread *seen[LOOKS_PER_ROUND];
    size_t count = 0;
    bool spans = false;
    for (size_t i = 0; i < visits; i++) {
        struct sampled_thread *thread = &sampler->threads[sampler->next_look++ % sampler->count];
        struct task_call call;
        if (read_call(thread, &call) && look_begin(&thread->trail, thread->thread, &call,
                                                   is_same_sleep(&call, &thread->explained),
                                                   elapsed_ns * sampler->count / visits)) {
            seen[count++] = thread;
            spans |= look_needs_span(&thread->trail);
        }
    }
    if (spans && !rest_until(sampler, monotonic_ns() + look_span_ns()))
        return;
    for (size_t i = 0; i < count; i++)
        look_end(&seen[i]->trail, seen[i]->thread);
    (void)pthread_mutex_lock(&sampler->mutex);
    for (size_t i = 0; i < count; i++)
        timeline_add(&sampler->timeline, &seen[i]->trail.look, sampler->random);
    (void)pthread_mutex_unlock(&sampler->mutex);
}

static void set_alert(struct sampler *sampler, bool alert)
{
    (void)atomic_fetch_add_explicit(&alert_count, (unsigned)alert - (unsigned)sampler->alert,
                                    memory_order_relaxed);
    sampler->alert = alert;
}

/* How many times as long as usual to rest. Sets `quiet` if there is no holder to look for. */
static uint64_t thrift(struct sampler *sampler, uint64_t now, bool *quiet)
{
    (void)pthread_mutex_lock(&sampler->mutex);
    const bool thrifty = sampler->pace == PACE_THRIFTY;
    const bool hasty = sampler->pace == PACE_HASTY && now - sampler->samples.started_ns < HASTE_NS;
    set_alert(sampler, thrifty && now < sampler->alert_until_ns);
    sampler->roused = false;
    (void)pthread_mutex_unlock(&sampler->mutex);
    *quiet = thrifty && !sampler->alert;
    if (!thrifty)
        return hasty ? 1 : USUAL_THRIFT;
    return *quiet
               ? (uint64_t)QUIET_THRIFT * atomic_load_explicit(&thrifty_count, memory_order_relaxed)
               : (uint64_t)ALERT_THRIFT * atomic_load_explicit(&alert_count, memory_order_relaxed);
}

static void *sample(void *context)
{
    struct sampler *sampler = context;
    uint64_t ticked_ns = sampler->samples.started_ns;
    uint64_t due_ns = ticked_ns;
    uint64_t processes_due_ns = ticked_ns + TICK_NS;
    uint64_t threads_due_ns = 0;
    uint64_t looked_ns = ticked_ns;
    uint64_t looks_due_ns = 0;
    uint64_t used_ns = cpu_ns();
    while (rest_until(sampler, due_ns)) {
        bool quiet;
        const uint64_t now = monotonic_ns();
        const bool was_alert = sampler->alert;
        const uint64_t factor = thrift(sampler, now, &quiet);
        if (sampler->alert && !was_alert)
            processes_due_ns = threads_due_ns = now;
        uint64_t waking_ns = cost_since(sampler, &used_ns);
        if (now >= processes_due_ns) {
            family_refresh(&sampler->family);
            processes_due_ns = now + factor * LISTING_REST * cost_since(sampler, &used_ns);
        }
        if (now >= threads_due_ns) {
            list_threads(sampler);
            /* A program that has just started is about to make its threads. */
            uint64_t rest_ns = factor * LISTING_REST * cost_since(sampler, &used_ns);
            uint64_t age_ns = now - sampler->samples.started_ns;
            threads_due_ns = now + (rest_ns < age_ns ? rest_ns : age_ns);
        }
        tick(sampler, now - ticked_ns);
        if (sampler->reserve_ns < RESERVE_NS)
            sampler->reserve_ns += (now - ticked_ns) / RESERVE_REST;
        const uint64_t least_ns = quiet ? QUIET_TICK_NS : TICK_NS;
        uint64_t rest_ns = factor * SAMPLING_REST * (waking_ns + cost_since(sampler, &used_ns));
        rest_ns = rest_ns > least_ns ? rest_ns : least_ns;
        looked_ns = quiet ? now : looked_ns;
        if (!quiet && sampler->hooks && now >= looks_due_ns) {
            look_around(sampler, now - looked_ns);
            looked_ns = now;
            looks_due_ns = (looks_due_ns > ticked_ns ? looks_due_ns : ticked_ns) +
                           factor * LOOKING_REST * cost_since(sampler, &used_ns);
        }
        /* At even intervals, ticks could keep step with a timer in the program. */
        due_ns = now + (uint64_t)((double)rest_ns * (0.5 + erand48(sampler->random)));
        ticked_ns = now;
    }
    return NULL;
}

struct sampler *sampler_start(struct family family, bool hooks)
{
    struct sampler *sampler = allocate(1, sizeof *sampler);
    pthread_condattr_t monotonic;
    (void)pthread_condattr_init(&monotonic);
    (void)pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    (void)pthread_cond_init(&sampler->stop, &monotonic);
    (void)pthread_mutex_init(&sampler->mutex, NULL);
    sampler->family = family;
    sampler->hooks = hooks;
    sampler->reserve_ns = RESERVE_NS;
    if (family.members.count == 0)
        family_refresh(&sampler->family);
    sampler->samples.started_ns = monotonic_ns();
    memcpy(sampler->random, &sampler->samples.started_ns, sizeof sampler->random);
    /* Signals are the main thread's business. */
    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    sampler->has_thread = pthread_create(&sampler->thread, NULL, sample, sampler) == 0;
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    (void)pthread_mutex_lock(&sampler->mutex);
    sampler->stopping = true;
    (void)pthread_cond_signal(&sampler->stop);
    (void)pthread_mutex_unlock(&sampler->mutex);
    if (sampler->has_thread)
        (void)pthread_join(sampler->thread, NULL);
    for (size_t i = 0; i < sampler->count; i++)
        forget(sampler, &sampler->threads[i]);
    set_alert(sampler, false);
    (void)atomic_fetch_sub_explicit(&thrifty_count, sampler->pace == PACE_THRIFTY,
                                    memory_order_relaxed);
    free(sampler->timeline.looks);
    spaces_free(&sampler->spaces);
    family_free(&sampler->family);
    free(sampler->samples.sleeps);
    free(sampler->samples.obstacle);
    free(sampler->threads);
    free(sampler);
}

void sampler_mark(struct sampler *sampler)
{
    (void)pthread_mutex_lock(&sampler->mutex);
    samples_mark(&sampler->samples);
    (void)pthread_mutex_unlock(&sampler->mutex);
}

void sampler_set_pace(struct sampler *sampler, enum pace pace)
{
    (void)pthread_mutex_lock(&sampler->mutex);
    (void)atomic_fetch_add_explicit(&thrifty_count, pace == PACE_THRIFTY, memory_order_relaxed);
    sampler->pace = pace;
    (void)pthread_mutex_unlock(&sampler->mutex);
}

/* Gives the holders of the profile's long waits their causes, and looks out for more of them. */
static void explain_stalls(struct sampler *sampler, struct profile *profile)
{
    uint64_t from_ns = UINT64_MAX;
    bool long_waits = false;
    for (size_t i = 0; i < profile->stall_count; i++) {
        const struct profile_stall *stall = &profile->stalls[i];
        if (stall->holder_frame.label && stall->started_ns < from_ns)
            from_ns = stall->started_ns;
        long_waits |= stall->wait.class == CLASS_CONTENTION && stall->wait.age_ns >= LONG_WAIT_NS;
    }
    (void)pthread_mutex_lock(&sampler->mutex);
    const struct timeline *all = &sampler->timeline;
    size_t first = all->count;
    while (first > 0 && all->looks[first - 1].at_ns >= from_ns)
        first--;
    struct timeline recent = {.count = all->count - first};
    if (recent.count > 0)
        recent.looks = copy_array(all->looks + first, recent.count, sizeof *all->looks);
    if (long_waits && sampler->pace == PACE_THRIFTY) {
        const uint64_t now = monotonic_ns();
        sampler->roused |= now >= sampler->alert_until_ns;
        sampler->alert_until_ns = now + ALERT_NS;
        (void)pthread_cond_signal(&sampler->stop);
    }
    (void)pthread_mutex_unlock(&sampler->mutex);
    if (recent.count > 0)
        timeline_explain(&recent, profile);
    free(recent.looks);
}

/* Naming takes long, so it works on a copy while the sampling goes on. */
void sampler_add_to(struct sampler *sampler, struct profile *profile)
{
    (void)pthread_mutex_lock(&sampler->mutex);
    struct samples copy = sampler->samples;
    copy.sleeps = copy_array(copy.sleeps, copy.count, sizeof *copy.sleeps);
    copy.obstacle = copy.obstacle ? copy_text(copy.obstacle) : NULL;
    (void)pthread_mutex_unlock(&sampler->mutex);
    samples_add_to(&copy, profile);
    explain_stalls(sampler, profile);
    free(copy.sleeps);
    free(copy.obstacle);
}

bool sampler_found_unprofiled(struct sampler *sampler, struct task_status *process)
{
    (void)pthread_mutex_lock(&sampler->mutex);
    *process = sampler->unprofiled;
    (void)pthread_mutex_unlock(&sampler->mutex);
    return process->pid != 0;
}
