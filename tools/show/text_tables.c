/* The text report's tables besides that of the sites. Each is left out when it would be empty. */
#include <inttypes.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/show/blame.h"
#include "tools/show/text_parts.h"
#include "tools/show/threads.h"

enum {
    CALLERS_USUAL = 3,
    LOCKS_USUAL = 3
};

static void add_place(struct table *table, const struct profile_wait *wait)
{
    table_site_cells(table, &(struct profile_site){.kind = wait->kind,
                                                   .other_kind = wait->other_kind,
                                                   .frame = wait->frame,
                                                   .lock = wait->lock});
}

static void say_waits(const struct text_report *report, const struct profile_wait *waits,
                      size_t count, size_t usual)
{
    size_t shown = rows_shown(count, report->options, usual);
    struct table table = table_start("rrlrlll", "PID|THREAD|NAME|FOR|KIND|LOCK|SITE");
    for (const struct profile_wait *wait = waits; wait < waits + shown; wait++) {
        if (wait->pid)
            table_cell(&table, "%d", wait->pid);
        else
            table_cell(&table, "-");
        table_cell(&table, "%d", wait->thread);
        table_cell(&table, "%s", wait->thread_name ? wait->thread_name : "-");
        table_cell(&table, "%s", figure_time(wait->age_ns).text);
        add_place(&table, wait);
    }
    say_table(report, &table, shown, count);
}

void say_ongoing(const struct text_report *report)
{
    size_t count = profile_contending(report->profile);
    if (count == 0)
        return;
    say(report, "\n%s:\n", ongoing_title(report->profile, count));
    say_waits(report, report->profile->ongoing, count, ROWS_USUAL);
}

static void add_weight(struct table *table, const struct profile_site *site, total_t whole)
{
    table_cell(table, "%s", human_share((double)site_wait_ns(site), (double)whole).text);
    table_cell(table, "%s", human_time(site_wait_ns(site)).text);
    table_cell(table, "%s", human_count(site->waits).text);
}

void say_lwlocks(const struct text_report *report)
{
    bool any = false;
    for (size_t i = 0; i < report->profile->contended_count; i++)
        any |= report->profile->sites[i].kind == KIND_LWLOCK;
    if (!any)
        return;
    struct profile *names = profile_regroup(report->profile, GROUP_BY_LOCK_NAME);
    struct profile *callers = profile_regroup(report->profile, GROUP_BY_FUNCTION);
    size_t most = rows_shown(SIZE_MAX, report->options, ROWS_USUAL);
    size_t count = 0;
    struct table table = {0};
    for (size_t i = 0; i < names->contended_count; i++) {
        const struct profile_site *lock = &names->sites[i];
        if (lock->kind != KIND_LWLOCK || count++ >= most)
            continue;
        if (count == 1)
            table = table_start("rrrl", "SHARE|WAITED|WAITS|LWLOCK AND CALLERS");
        add_weight(&table, lock, names->wait_ns);
        table_cell(&table, "%s", lock->lock_name ? lock->lock_name : "(no name)");
        size_t room = rows_shown(SIZE_MAX, report->options, CALLERS_USUAL);
        for (size_t at = 0; at < callers->contended_count && room > 0; at++) {
            if (sites_compare(lock, &callers->sites[at], GROUP_BY_LOCK_NAME) != 0)
                continue;
            add_weight(&table, &callers->sites[at], names->wait_ns);
            table_cell(&table, "    %s", callers->sites[at].frame.label);
            room--;
        }
    }
    if (count > 0) {
        say(report, "\nLWLocks by name:\n");
        say_table(report, &table, count < most ? count : most, count);
    }
    profile_free(names);
    profile_free(callers);
}

void say_holders(const struct text_report *report)
{
    const struct profile *profile = report->profile;
    const struct frame_text heavyweight = heavyweight_note(profile, "\n  ");
    const size_t count = blamed_lock_count(profile);
    const size_t shown = rows_shown(count, report->options, LOCKS_USUAL);
    if (shown == 0)
        return;
    struct table table =
        blame_table(profile, shown, rows_shown(SIZE_MAX, report->options, ROWS_BRIEF));
    say(report, "\nHolders, by the waiting that they caused:\n");
    say_table(report, &table, shown, count);
    say(report, "  %s\n", BLAME_NOTE);
    if (heavyweight.text[0])
        say(report, "  %s\n", heavyweight.text);
    if (profile->holder_count > 0)
        say_stacks(report, profile->holders->site, STACK_HOLDER, 1);
}

void say_threads(const struct text_report *report)
{
    const struct profile *profile = report->profile;
    struct thread_rows rows = threads_of(profile);
    size_t shown = rows_shown(rows.contending, report->options, ROWS_BRIEF);
    /* Threads that were never given a name all have the program's, which tells nothing. */
    bool named =
        rows.count > 1 ||
        (rows.count == 1 && strncmp(rows.items[0].name, basename(profile->program), 15) != 0);
    if (shown > 0 && named) {
        struct table table = threads_table(profile, &rows, shown, false);
        say(report, "\nBy thread name:\n");
        say_table(report, &table, shown, rows.contending);
    }
    free(rows.items);
}

static int longest_held_first(const void *left, const void *right)
{
    const total_t *a = (*(const struct profile_site *const *)left)->figures;
    const total_t *b = (*(const struct profile_site *const *)right)->figures;
    return FIRST_DIFFERENCE(order_numbers(b[FIGURE_HOLD_NS], a[FIGURE_HOLD_NS]),
                            order_numbers(b[FIGURE_ACQUISITIONS], a[FIGURE_ACQUISITIONS]));
}

/* Returns whether the hold time is an estimate. */
static bool add_hold(struct table *table, const struct profile *profile,
                     const struct profile_site *site)
{
    total_t acquisitions = site->figures[FIGURE_ACQUISITIONS];
    total_t held = site_figure(profile, site, FIGURE_HOLD_NS);
    bool sampled = site_hold_is_estimated(profile, site);
    const char *mark = estimate_mark(sampled);
    table_cell(table, "%s", human_count(acquisitions).text);
    table_cell(table, "%s%s", mark, figure_time(held).text);
    table_cell(table, "%s%s", mark,
               figure_time(held == UNMEASURED ? held : held / acquisitions).text);
    table_cell(table, "%s%s", mark,
               figure_time(site_figure(profile, site, FIGURE_HOLD_MAX_NS)).text);
    table_site_cells(table, site);
    return sampled;
}

void say_holds(const struct text_report *report)
{
    const struct profile *profile = report->profile;
    const size_t item_size = sizeof(const struct profile_site *);
    const struct profile_site **sites = allocate(profile->site_count, item_size);
    size_t count = 0;
    for (size_t i = 0; i < profile->site_count; i++) {
        if (site_figure(profile, &profile->sites[i], FIGURE_ACQUISITIONS) != UNMEASURED)
            sites[count++] = &profile->sites[i];
    }
    sort(sites, count, item_size, longest_held_first);
    size_t shown = rows_shown(count, report->options, ROWS_USUAL);
    if (shown > 0) {
        struct table table = table_start("rrrrlll", "ACQUIRED|HELD|MEAN|MAX|KIND|LOCK|SITE");
        bool sampled = false;
        for (size_t i = 0; i < shown; i++)
            sampled |= add_hold(&table, profile, sites[i]);
        say(report, "\nAcquisitions and hold times%s:\n",
            sampled ? " (~ is an estimate from a sample of the holds)" : "");
        say_table(report, &table, shown, count);
    }
    free(sites);
}

void say_class(const struct text_report *report, enum wait_class class)
{
    const struct profile *profile = report->profile;
    struct class_total total = profile_class(profile, class);
    size_t shown = rows_shown(total.count, report->options, ROWS_BRIEF);
    if (shown > 0) {
        struct table table = table_start("rrrlll", "WAITED|WAITS|MAX|KIND|ON|SITE");
        for (const struct profile_site *site = total.sites; site < total.sites + shown; site++) {
            table_cell(&table, "%s%s", estimate_mark(site_is_estimate(site)),
                       human_time(site_wait_ns(site)).text);
            table_cell(&table, "%s", waits_text(site).text);
            table_cell(&table, "%s", figure_time(site_longest_ns(profile, site)).text);
            table_site_cells(&table, site);
        }
        say(report, "\n%s (not in the totals):\n",
            class == CLASS_IDLE ? "Semaphore and condition waits, and other idle threads"
                                : "Unknown waits, which may be contention or idleness");
        say_table(report, &table, shown, total.count);
    }
    size_t count;
    const struct profile_wait *waits = profile_ongoing(profile, class, &count);
    if (count > 0) {
        say(report, "\nStill in an %s wait:\n", class_names[class]);
        say_waits(report, waits, count, ROWS_BRIEF);
    }
}
