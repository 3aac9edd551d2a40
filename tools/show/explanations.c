#include "tools/show/explanations.h"

#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/causes.h"
#include "tools/show/html_page.h"
#include "tools/show/values.h"

/* Less waiting than this calls for no next step. */
#define NOTABLE_NS (20 * NS_PER_MS)
/* Most of such a wait is the cost of going to sleep and being woken. */
#define SHORT_WAIT_NS (50 * NS_PER_US)
/* A thread that takes this long to wake has queued for a CPU. */
#define SLOW_WAKE_NS (200 * NS_PER_US)

enum {
    LINES_MAX = 6,
    NOTABLE_PERCENT = 10, /* of all the waiting */
    SHORT_WAITS_MIN = 1000
};

static const struct {
    const char *lead; /* goes before the detail */
    const char *advice;
} causes[CAUSE_COUNT] = {
    [CAUSE_RUNNING] = {"", "Do less under the lock: work on a copy outside it, or split the lock."},
    [CAUSE_PAGE_FAULTS] = {"in page faults, ",
                           "Allocate and touch the memory before taking the lock, or reuse it. If "
                           "it waits for pages, the machine may be short of memory."},
    [CAUSE_PREEMPTED] = {"", "Run fewer busy threads than there are CPUs, and check the holder's "
                             "priority, its affinity and any CPU quota."},
    [CAUSE_SLEEP] = {"asleep in ", "Let go of the lock before sleeping."},
    [CAUSE_IO] = {"in ", "Move the I/O out of the lock."},
    [CAUSE_LOCK] = {"waiting for ", "Do not hold the one lock while waiting for the other."}};

/* Locks whose cure does not depend on the holder. The first row that matches is taken. */
static const struct {
    enum lock_kind kind;
    const char *lock; /* NULL for any */
    const char *advice;
} cures[] = {
    {KIND_LIBC, "malloc arena",
     "Raise MALLOC_ARENA_MAX towards the number of threads, or preload jemalloc or tcmalloc."},
    {KIND_KERNEL, "mmap_lock",
     "Map and unmap less often: reuse buffers, or raise MALLOC_MMAP_THRESHOLD_ and "
     "MALLOC_TRIM_THRESHOLD_."},
    {KIND_KERNEL, "inode lock", "Spread the threads' work over more files or directories."},
    {KIND_KERNEL, "file position lock", "Use pread and pwrite, or a descriptor for each thread."},
    {KIND_YIELD, NULL,
     "This lock spins and yields, which works badly with more busy threads than CPUs."}};

struct lines {
    struct line {
        const void *subject;
        char *finding;
        const char *advice;
    } items[LINES_MAX];
    size_t count;
};

struct safe_text cause_title(const struct profile *profile, const struct profile_holder *holder)
{
    const struct activity *chief = holder ? holder_diagnosis(profile, holder).chief : NULL;
    char title[sizeof(struct safe_text)] = "";
    if (chief)
        (void)snprintf(title, sizeof title, " [%s: %.200s]", cause_names[chief->cause],
                       chief->detail);
    return text_terminal(title);
}

static const struct profile_holder *holder_called(const struct profile *profile, const char *label)
{
    for (size_t i = 0; label && i < profile->holder_count; i++) {
        if (strcmp(profile->holders[i].frame.label, label) == 0)
            return &profile->holders[i];
    }
    return NULL;
}

/* A holder that waited for another lock is followed by the holder of that lock. */
static void add_chain(struct lines *lines, const struct profile *profile,
                      const struct profile_holder *holder)
{
    while (holder && lines->count < LINES_MAX) {
        const struct diagnosis diagnosis = holder_diagnosis(profile, holder);
        const struct activity *chief = diagnosis.chief;
        for (size_t i = 0; i < lines->count; i++)
            chief = lines->items[i].subject == holder ? NULL : chief;
        if (!chief)
            return;
        lines->items[lines->count++] = (struct line){
            holder,
            format_text("%s held %s, and spent %s of that time %s%s.", holder->frame.label,
                        holder->lock ? holder->lock : "its locks",
                        human_share(diagnosis.share, 1).text, causes[chief->cause].lead,
                        chief->detail),
            causes[chief->cause].advice};
        holder = holder_called(profile, chief->next);
    }
}

static const char *cure_for(const struct profile *profile, const struct profile_site *lock)
{
    for (size_t i = 0; i < COUNT_OF(cures); i++) {
        if (cures[i].kind == lock->kind &&
            (!cures[i].lock || order_texts(cures[i].lock, lock->lock_name) == 0))
            return cures[i].advice;
    }
    const total_t unheld_ns = lock->figures[FIGURE_UNHELD_NS];
    if (unheld_ns > site_wait_ns(lock) / 2 && unheld_ns > (total_t)lock->waits * SLOW_WAKE_NS)
        return "Most of the time it had no holder, and a woken waiter had yet to get a CPU. Run "
               "fewer busy threads than there are CPUs.";
    const bool is_short =
        lock->waits >= SHORT_WAITS_MIN && site_percentile(lock, P50) < SHORT_WAIT_NS;
    if (lock->kind == KIND_MUTEX && is_short && strcmp(profile_backends(profile), "native") == 0)
        return "Its waits are many and short. 'spinshim ab' can tell whether the backend adaptive "
               "is faster.";
    return NULL;
}

static bool is_notable(const struct profile *profile, total_t ns)
{
    return ns >= NOTABLE_NS && ns >= profile->wait_ns / 100 * NOTABLE_PERCENT;
}

static struct lines explain(const struct profile *profile)
{
    struct lines lines = {0};
    for (size_t i = 0; i < profile->holder_count; i++) {
        if (is_notable(profile, profile->holders[i].blamed_ns))
            add_chain(&lines, profile, &profile->holders[i]);
    }
    struct profile *locks = profile_regroup(profile, GROUP_BY_LOCK_NAME);
    for (size_t i = 0; i < locks->contended_count && lines.count < LINES_MAX; i++) {
        const struct profile_site *lock = &locks->sites[i];
        if (is_notable(profile, site_wait_ns(lock)) && cure_for(profile, lock))
            lines.items[lines.count++] = (struct line){
                NULL,
                format_text("%s of the waiting is for %s%s.",
                            human_share((double)site_wait_ns(lock), (double)profile->wait_ns).text,
                            lock->lock_name ? lock->lock_name : "locks of the kind ",
                            lock->lock_name ? "" : site_kind(lock)),
                cure_for(profile, lock)};
    }
    profile_free(locks);
    return lines;
}

void explanations_write_text(FILE *out, const struct profile *profile)
{
    const struct lines lines = explain(profile);
    for (size_t i = 0; i < lines.count; i++) {
        (void)fprintf(out, "%s  %s\n    %s\n", i == 0 ? "\nWhy, and what to try:\n" : "",
                      text_terminal(lines.items[i].finding).text, lines.items[i].advice);
        free(lines.items[i].finding);
    }
}

void explanations_write_html(FILE *out, const struct profile *profile)
{
    const struct lines lines = explain(profile);
    for (size_t i = 0; i < lines.count; i++) {
        if (i == 0)
            markup(out, "<h2>Why, and what to try</h2>\n");
        markup(out, "<p><b>$</b> $</p>\n", lines.items[i].finding, lines.items[i].advice);
        free(lines.items[i].finding);
    }
}
