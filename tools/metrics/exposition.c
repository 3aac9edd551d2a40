#include "tools/metrics/exposition.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"

/* Buckets go up by fours from 1 us to 17 s. Powers of two are exact bounds in a profile too. */
enum {
    FIRST_BOUND_BITS = 10,
    LAST_BOUND_BITS = 34,
    BOUND_STEP_BITS = 2
};

struct writing {
    FILE *out;
    const struct family *family;
    const struct account *account;
};

struct family {
    const char *name; /* after "spinshim_"; values are nanoseconds if it has "_seconds" */
    const char *type;
    void (*write)(const struct writing *writing);
    size_t which; /* a counter's number or a member's offset, as `write` needs */
    const char *help;
};

static void write_label(FILE *out, const char *before, const char *name, const char *value)
{
    (void)fprintf(out, "%s%s=\"", before, name);
    for (; *value; value++) {
        if (*value == '\\' || *value == '"')
            (void)fputc('\\', out);
        (void)fputc(*value, out);
    }
    (void)fputc('"', out);
}

/* `labels` holds names and values in turn, and ends with NULL. */
static void write_series(const struct writing *writing, const char *suffix, total_t value,
                         const char *const labels[])
{
    FILE *out = writing->out;
    const char *name = writing->family->name;
    (void)fprintf(out, "spinshim_%s%s", name, suffix);
    write_label(out, "{", "profile", writing->account->name);
    for (; labels && labels[0]; labels += 2)
        write_label(out, ",", labels[0], labels[1]);
    if (strstr(name, "_seconds") && (!suffix[0] || strcmp(suffix, "_sum") == 0))
        (void)fprintf(out, "} %s.%09" PRIu64 "\n", decimal(value / NS_PER_SECOND).text,
                      (uint64_t)(value % NS_PER_SECOND));
    else
        (void)fprintf(out, "} %s\n", decimal(value).text);
}

static total_t member(const void *structure, size_t offset)
{
    return *(const total_t *)((const char *)structure + offset);
}

static void write_info(const struct writing *writing)
{
    const struct account *account = writing->account;
    if (account->program)
        write_series(
            writing, "", 1,
            (const char *const[]){"program", account->program, "backend", account->backend, NULL});
}

static void write_member(const struct writing *writing)
{
    write_series(writing, "", member(writing->account, writing->family->which), NULL);
}

static void write_histogram(const struct writing *writing, enum lock_kind kind)
{
    const struct kind_counters *counters = &writing->account->shown.kinds[CLASS_CONTENTION][kind];
    char bound[32];
    const char *labels[] = {"kind", kind_names[kind], "le", bound, NULL};
    total_t within = 0;
    unsigned bucket = 0;
    for (unsigned bits = FIRST_BOUND_BITS; bits <= LAST_BOUND_BITS; bits += BOUND_STEP_BITS) {
        uint64_t bound_ns = UINT64_C(1) << bits;
        for (; histogram_bound(bucket) <= bound_ns; bucket++) {
            total_t left = counters->waits - within;
            within += counters->histogram[bucket] < left ? counters->histogram[bucket] : left;
        }
        (void)snprintf(bound, sizeof bound, "%.12g", (double)bound_ns / (double)NS_PER_SECOND);
        write_series(writing, "_bucket", within, labels);
    }
    labels[3] = "+Inf";
    write_series(writing, "_bucket", counters->waits, labels);
    labels[2] = NULL;
    write_series(writing, "_count", counters->waits, labels);
    write_series(writing, "_sum", counters->wait_ns, labels);
}

static bool has_waited(const struct kind_counters *counters)
{
    return counters->waits > 0 || counters->wait_ns > 0;
}

static void write_histograms(const struct writing *writing)
{
    for (enum lock_kind kind = 0; kind < KIND_COUNT; kind++)
        if (has_waited(&writing->account->shown.kinds[CLASS_CONTENTION][kind]))
            write_histogram(writing, kind);
}

static void write_kinds(const struct writing *writing, const struct kind_counters *kinds)
{
    for (enum lock_kind kind = 0; kind < KIND_COUNT; kind++) {
        if (has_waited(&kinds[kind]))
            write_series(writing, "", member(&kinds[kind], writing->family->which),
                         (const char *const[]){"kind", kind_names[kind], NULL});
    }
}

static void write_idle(const struct writing *writing)
{
    write_kinds(writing, writing->account->shown.kinds[CLASS_IDLE]);
}

static void write_unknown(const struct writing *writing)
{
    write_kinds(writing, writing->account->shown.kinds[CLASS_UNKNOWN]);
}

static void write_unseen(const struct writing *writing)
{
    if (writing->account->shown.unseen_measured)
        write_series(writing, "", writing->account->shown.unseen_ns, NULL);
}

static void write_deadlocks(const struct writing *writing)
{
    if (writing->account->state.deadlocks_measured)
        write_series(writing, "", writing->account->state.deadlocks, NULL);
}

static void write_sites(const struct writing *writing)
{
    size_t counter = writing->family->which;
    for (size_t i = 0; i < writing->account->site_count; i++) {
        const struct ledger_site *site = &writing->account->sites[i];
        if (site->seat.taken && !site->database && site->shown.measured[counter])
            write_series(writing, "", site->shown.values[counter],
                         (const char *const[]){"kind", kind_names[site->kind], "function",
                                               site->function, "lock", site->lock, NULL});
    }
}

static void write_blockers(const struct writing *writing)
{
    for (size_t i = 0; i < writing->account->site_count; i++) {
        const struct ledger_site *site = &writing->account->sites[i];
        if (site->seat.taken && site->database)
            write_series(writing, "", site->shown.values[FIGURE_BLAMED_NS],
                         (const char *const[]){"database", site->database, "relation", site->lock,
                                               "query_id", site->function, NULL});
    }
}

#define STATE(name) "gauge", write_member, offsetof(struct account, state.name)
#define TOTAL(name) "counter", write_member, offsetof(struct account, shown.name)
#define IDLE(name) "counter", write_idle, offsetof(struct kind_counters, name)
#define UNKNOWN(name) "counter", write_unknown, offsetof(struct kind_counters, name)
#define SITE(counter) "counter", write_sites, counter

static const struct family families[] = {
    {"profile_info", "gauge", write_info, 0, "The program and its backend. Always 1."},
    {"running_programs", STATE(running), "Programs with this profile name that are running."},
    {"failed_hooks", STATE(failed_hooks), "Hooks that running programs wanted but do not have."},
    {"warnings", STATE(warnings), "Warnings in the reports of running programs."},
    {"ongoing_waits", STATE(ongoing), "Contended waits that have not ended yet."},
    {"oldest_wait_seconds", STATE(oldest_ns), "The age of the oldest of those waits, or 0."},
    {"deadlocks", "gauge", write_deadlocks, 0, "Cycles of threads that wait for each other."},
    {"wait_seconds", "histogram", write_histograms, 0, "Contended waits, at all sites."},
    {"site_contentions_total", SITE(SITE_WAITS), "Contended waits."},
    {"site_wait_seconds_total", SITE(FIGURE_WAIT_NS), "Time spent in contended waits."},
    {"site_spins_total", SITE(FIGURE_SPINS), "Spins while waiting."},
    {"site_sleeps_total", SITE(FIGURE_SLEEPS), "Sleeps while waiting."},
    {"site_timeouts_total", SITE(FIGURE_TIMEOUTS), "Waits that ended without the lock."},
    {"site_blamed_seconds_total", SITE(FIGURE_BLAMED_NS), "Others' waiting while it held a lock."},
    {"site_acquisitions_total", SITE(FIGURE_ACQUISITIONS), "Acquisitions, contended or not."},
    {"site_hold_seconds_total", SITE(FIGURE_HOLD_NS), "Time that it held locks, from a sample."},
    {"site_sampled_wait_seconds_total", SITE(FIGURE_COUNTED_NS), "Waiting that perf covered."},
    {"site_sampled_cpu_seconds_total", SITE(FIGURE_COUNTER), "CPU time burnt in that waiting."},
    {"postgres_blocked_seconds_total", "counter", write_blockers, 0,
     "Heavyweight waiting, by the statement with which its root blocker took the lock."},
    {"postgres_deadlocks_total", TOTAL(server_deadlocks), "Deadlocks that PostgreSQL has broken."},
    {"idle_waits_total", IDLE(waits), "Waits of threads that had nothing to do."},
    {"idle_wait_seconds_total", IDLE(wait_ns), "Time spent in idle waits."},
    {"unknown_waits_total", UNKNOWN(waits), "Waits that may be contention or idleness."},
    {"unknown_wait_seconds_total", UNKNOWN(wait_ns), "Time spent in unknown waits."},
    {"unseen_futex_seconds_total", "counter", write_unseen, 0, "Futex sleeps that no hook saw."},
    {"dropped_waits_total", TOTAL(dropped), "Waits that a full profile had no room for."},
    {"dropped_wait_seconds_total", TOTAL(dropped_ns), "Time spent in dropped waits."},
    {"dropped_details_total", TOTAL(dropped_details),
     "Waits that lost their query or thread name."},
};

static void declare(FILE *out, const struct family *family, enum dialect dialect)
{
    bool counter = strcmp(family->type, "counter") == 0;
    int length = (int)strlen(family->name);
    if (counter && dialect == DIALECT_OPENMETRICS)
        length -= (int)strlen("_total");
    (void)fprintf(out, "# HELP spinshim_%.*s %s\n", length, family->name, family->help);
    if (!counter || dialect != DIALECT_BOTH)
        (void)fprintf(out, "# TYPE spinshim_%.*s %s\n", length, family->name, family->type);
}

static void write_family(FILE *out, const struct ledger *ledger, const struct family *family,
                         enum dialect dialect)
{
    declare(out, family, dialect);
    for (size_t i = 0; i < ledger->account_count; i++)
        if (ledger->accounts[i]->seat.taken)
            family->write(&(struct writing){out, family, ledger->accounts[i]});
}

/* A figure that only grows, and has no row in `families`, gets a family that is named after it. */
static void write_figure(FILE *out, const struct ledger *ledger, enum figure figure,
                         enum dialect dialect)
{
    const struct figure_info *info = &figure_table[figure];
    if (info->traits & (TRAIT_RAW | TRAIT_MAXIMUM | TRAIT_GAUGE))
        return;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (families[i].write == write_sites && families[i].which == figure)
            return;
    }
    bool time = info->traits & TRAIT_TIME;
    char *name =
        format_text("site_%.*s%s_total", (int)(strlen(info->name) - (time ? strlen("_ns") : 0)),
                    info->name, time ? "_seconds" : "");
    write_family(out, ledger, &(struct family){name, SITE(figure), info->meaning}, dialect);
    free(name);
}

void exposition_write(FILE *out, const struct ledger *ledger, enum dialect dialect)
{
    static const struct family unreadable = {"unreadable_profiles", "gauge", NULL, 0,
                                             "Profiles that are damaged or of another version."};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        write_family(out, ledger, &families[i], dialect);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        write_figure(out, ledger, figure, dialect);
    declare(out, &unreadable, dialect);
    (void)fprintf(out, "spinshim_%s %" PRIu64 "\n", unreadable.name, ledger->unreadable);
    if (dialect != DIALECT_PROMETHEUS)
        (void)fputs("# EOF\n", out);
}
