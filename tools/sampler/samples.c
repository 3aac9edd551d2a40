#include "tools/sampler/samples.h"

#include <pthread.h>
#include <zlib.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/model/assembly.h"
#include "tools/sampler/kernel.h"
#include "tools/segment/runtimes.h"
#include "tools/stacks/sleep_site.h"
#include "tools/symbols/cache.h"

enum {
    /* From the first of these on, a stack's locks share one entry. */
    SLEEPS_WITH_LOCKS = 1024,
    SLEEPS_MAX = 4096,
    /*
     * A sample stands for 10 ms or more, so a stray one, such as of a thread's start-up, would
     * overstate a few microseconds a thousandfold. Fewer than this in all are taken for noise.
     */
    SAMPLES_MIN = 3,
    /* A process cannot be read for a moment while it starts or ends. */
    REFUSALS_IGNORED = 20,
    /* A perf event is always silent at first. More than one visit in this many is worth a word. */
    SILENCES_IGNORED = 10
};

static struct sampled_sleep *find_sleep(struct samples *samples, const struct sleep_key *key,
                                        size_t most)
{
    uint64_t hash = crc32(0, (const unsigned char *)key, sizeof *key);
    for (size_t i = 0; i < samples->count; i++) {
        if (samples->sleeps[i].hash == hash &&
            memcmp(&samples->sleeps[i].key, key, sizeof *key) == 0)
            return &samples->sleeps[i];
    }
    if (samples->count >= most)
        return NULL;
    samples->sleeps = grow(samples->sleeps, samples->count, sizeof *samples->sleeps);
    samples->sleeps[samples->count] = (struct sampled_sleep){.hash = hash, .key = *key};
    return &samples->sleeps[samples->count++];
}

void samples_add_sleep(struct samples *samples, struct sleep_key *key, uint64_t ns)
{
    struct sampled_sleep *sleep = find_sleep(samples, key, SLEEPS_WITH_LOCKS);
    if (!sleep) {
        key->lock = 0;
        key->lock_place = (struct image_place){0};
        sleep = find_sleep(samples, key, SLEEPS_MAX);
    }
    weight_add(sleep ? &sleep->weight : &samples->unplaced, ns);
}

void samples_note_refusal(struct samples *samples, int32_t pid)
{
    free(samples->obstacle);
    samples->obstacle = trace_obstacle(pid);
    samples->refused_pid = pid;
}

static void shift(uint64_t moments[MOMENT_COUNT])
{
    memmove(moments + 1, moments, (MOMENT_COUNT - 1) * sizeof *moments);
}

static void mark(struct weight *weight)
{
    shift(weight->ns);
    shift(weight->samples);
}

void samples_mark(struct samples *samples)
{
    for (size_t i = 0; i < samples->count; i++)
        mark(&samples->sleeps[i].weight);
    mark(&samples->unplaced);
    mark(&samples->read);
    mark(&samples->unprobed);
    mark(&samples->silent);
    mark(&samples->refused);
    mark(&samples->ticks);
    samples->marked_ns[MOMENT_NOW] = monotonic_ns() - samples->started_ns;
    shift(samples->marked_ns);
}

static uint64_t covered(const struct profile *profile, const uint64_t moments[MOMENT_COUNT])
{
    return moments[MOMENT_LAST_MARK] - (profile->window ? moments[MOMENT_MARK_BEFORE] : 0);
}

/* Ticks do not fall on a window's edges, so their time is stretched to fit it. */
static total_t time_of(const struct samples *samples, const struct profile *profile,
                       const struct weight *weight)
{
    return (total_t)covered(profile, weight->ns) * covered(profile, samples->marked_ns) /
           covered(profile, samples->ticks.ns);
}

/* An rwlock that was changing hands is not recognised, which leaves only the word inside it. */
static const struct sleep_key *whole_lock(const struct samples *samples,
                                          const struct sleep_key *key)
{
    if (key->use != USE_UNKNOWN || !key->lock)
        return key;
    for (size_t i = 0; i < samples->count && i < SLEEPS_WITH_LOCKS; i++) {
        const struct sleep_key *other = &samples->sleeps[i].key;
        if (other->use == USE_RWLOCK && other->lock &&
            key->lock - other->lock < sizeof(pthread_rwlock_t) &&
            other->places[0].image == key->places[0].image)
            return other;
    }
    return key;
}

static void add_site(const struct samples *samples, const struct sampled_sleep *sleep,
                     struct profile *profile, total_t *spinning_ns)
{
    const struct sleep_key *key = &sleep->key;
    size_t depth;
    const struct frame *frames = places_name(key->places, key->depth, profile->pool, &depth);
    struct profile_site site = {.kind = KIND_FUTEX, .sampled = true, .other_locks = key->lock == 0};
    if (key->use != USE_UNKNOWN && order_texts(frames[0].function, "syscall") != 0)
        site.kind = futex_use_kind(key->use);
    const struct sleep_key *whole = whole_lock(samples, key);
    place_name_lock(whole->lock_place, whole->lock, profile->pool, &site);
    if (key->kernel_lock) {
        site.kind = KIND_KERNEL;
        site.lock = site.lock_name = pool_text(profile->pool, kernel_lock_names[key->kernel_lock]);
        (void)site_set_caller(&site, frames, depth);
        site.frame.wrapper = false; /* more stacks would not show its caller */
    } else if (!sleep_site_describe(&site, frames, depth, key->expected) ||
               (key->spins && site.class != CLASS_CONTENTION)) {
        return;
    }
    frame_set_label(&site.frame, profile->pool);
    site.other_locks &= !site.lock;
    site.figures[FIGURE_WAIT_NS] = time_of(samples, profile, &sleep->weight);
    *site_add_stack(&site) =
        (struct profile_stack){.role = STACK_WAITER,
                               .samples = covered(profile, sleep->weight.samples),
                               .ns = site_wait_ns(&site),
                               .depth = depth,
                               .frames = frames};
    *profile_add_site(profile) = site;
    *spinning_ns += key->spins ? site_wait_ns(&site) : 0;
}

static void drop_noise(struct profile *profile, size_t first)
{
    uint64_t telling = 0;
    size_t kept = first;
    for (size_t i = first; i < profile->site_count; i++)
        telling += profile->sites[i].class == CLASS_IDLE ? 0 : profile->sites[i].stacks[0].samples;
    for (size_t i = first; i < profile->site_count; i++) {
        const struct profile_site *site = &profile->sites[i];
        if ((site->class == CLASS_IDLE ? site->stacks[0].samples : telling) >= SAMPLES_MIN)
            profile->sites[kept++] = *site;
        else
            free(site->stacks);
    }
    memset(profile->sites + kept, 0, (profile->site_count - kept) * sizeof *profile->sites);
    profile->site_count = kept;
}

static void tell_of_refusals(const struct samples *samples, struct profile *profile)
{
    uint64_t refused = covered(profile, samples->refused.samples);
    uint64_t read = covered(profile, samples->read.samples);
    if (refused == 0 || (read > 0 && (refused < SAMPLES_MIN || refused < read / REFUSALS_IGNORED)))
        return;
    profile->sampling_note =
        pool_take_text(profile->pool, format_text("Process %d could not be sampled: %s.",
                                                  samples->refused_pid, samples->obstacle));
    if (read > 0)
        profile_warn(profile, "partly_sampled",
                     "%s Its waits that bypass the hooks are not covered.", profile->sampling_note);
}

void samples_add_to(const struct samples *samples, struct profile *profile)
{
    tell_of_refusals(samples, profile);
    if (covered(profile, samples->read.samples) == 0 || covered(profile, samples->ticks.ns) == 0)
        return;
    size_t first = profile->site_count;
    total_t spinning_ns = 0;
    for (size_t i = 0; i < samples->count; i++) {
        if (covered(profile, samples->sleeps[i].weight.samples) > 0)
            add_site(samples, &samples->sleeps[i], profile, &spinning_ns);
    }
    if (profile->site_count > first)
        drop_noise(profile, first);
    profile->unseen_futex_ns = time_of(samples, profile, &samples->unplaced);
    for (size_t i = first; i < profile->site_count; i++)
        profile->unseen_futex_ns +=
            profile->sites[i].kind == KIND_KERNEL ? 0 : site_wait_ns(&profile->sites[i]);
    /* If the spinners were dropped as noise, so were all sites but idle ones. */
    for (size_t i = first; i < profile->site_count; i++) {
        if (profile->sites[i].class == CLASS_CONTENTION && profile->sites[i].kind != KIND_KERNEL) {
            profile->unseen_futex_ns -= spinning_ns;
            break;
        }
    }
    if (covered(profile, samples->unprobed.samples) >= SAMPLES_MIN)
        profile_warn(profile, "openmp_spinning",
                     "OpenMP's threads spin before they sleep, and that could not be sampled "
                     "(perf_event_open: %s). Run the program with GOMP_SPINCOUNT=0 to see all "
                     "its waiting.",
                     strerror(samples->probe_error));
    uint64_t silent = covered(profile, samples->silent.samples);
    if (silent >= SAMPLES_MIN &&
        silent > covered(profile, samples->read.samples) / SILENCES_IGNORED)
        profile_warn(profile, "openmp_undersampled",
                     "Some OpenMP threads got too little CPU time to be sampled, so their spinning "
                     "may be understated. Look for longer, or on a less busy machine.");
    if (profile->site_count > first) {
        free(profile->holders);
        profile_finish(profile);
    }
    cache_trim();
}
