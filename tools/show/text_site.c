/* The text report's close look at one site. */

#include "tools/show/bars.h"
#include "tools/show/text_parts.h"

enum {
    HISTOGRAM_ROWS = 10,
    BAR_WIDTH = 40,
    STACKS_USUAL = 2,
    FRAMES_USUAL = 8
};

static void say_histogram(const struct text_report *report, const uint64_t *counts)
{
    static const char marks[BAR_WIDTH + 1] = "########################################";
    struct bars bars;
    bars_from(&bars, counts, HISTOGRAM_ROWS);
    struct table table = table_start("rlrrrl", "");
    for (const struct bar *bar = bars.items; bar < bars.items + bars.count; bar++) {
        int length = (int)((double)bar->count / (double)bars.tallest * BAR_WIDTH);
        table_cell(&table, "%s", human_time(bar->least).text);
        table_cell(&table, "to");
        table_cell(&table, "%s", bar->most == UINT64_MAX ? "more" : human_time(bar->most).text);
        table_cell(&table, "%s", human_count(bar->count).text);
        table_cell(&table, "%s", human_share((double)bar->count, (double)bars.total).text);
        table_cell(&table, "%.*s", length ? length : bar->count > 0, length ? marks : ".");
    }
    table_finish(&table, report->out, "    ");
}

static void say_average(const struct text_report *report, const struct profile_site *site,
                        enum figure figure, enum figure unseen, const char *what)
{
    total_t total = site_figure(report->profile, site, figure);
    total_t seen = site->waits - site->figures[unseen];
    if (total == UNMEASURED || seen == 0)
        return;
    say(report, "  %s: %s a wait", what, human_number((double)total / (double)seen).text);
    if (seen < site->waits)
        say(report, ", in the %s where they could be seen", human_count(seen).text);
    say(report, "\n");
}

static void say_policies(const struct text_report *report, const struct profile_site *site)
{
    static const char *const words[POLICY_FIGURES] = {"spin", "back off", "sleep at once"};
    const total_t *figures = &site->figures[FIGURE_SPIN_POLICY_NS];
    const char *lead = "  adaptive chose to";
    for (unsigned i = 0; i < POLICY_FIGURES; i++) {
        if (figures[i] == 0)
            continue;
        say(report, "%s %s in %s", lead, words[i],
            human_share((double)figures[i], (double)site_policy_ns(site)).text);
        lead = ", to";
    }
    if (site_policy_ns(site) > 0)
        say(report, " of its waiting\n");
}

static void say_counters(const struct text_report *report, const struct profile_site *site)
{
    const struct profile *profile = report->profile;
    total_t counted = site->figures[FIGURE_COUNTED_WAITS];
    double burnt = site_cpu_share(profile, site);
    if (burnt >= 0)
        say(report, "  CPU: %s of the waiting burnt CPU and %s was asleep or pre-empted\n",
            human_share(burnt, 1).text, human_share(1 - burnt, 1).text);
    for (unsigned i = 1; i < COUNTERS_MAX; i++) {
        total_t total = site_figure(profile, site, (enum figure)(FIGURE_COUNTER + i));
        if (total != UNMEASURED)
            say(report, "  %s: %s a sampled wait\n", text_terminal(profile->counters[i].name).text,
                human_number((double)total / (double)counted).text);
    }
}

static void say_frames(const struct text_report *report, const struct profile_stack *stack)
{
    bool whole = report->options && report->options->top == SIZE_MAX;
    size_t first = 0;
    while (!whole && first + 1 < stack->depth && stack->frames[first].wrapper)
        first++;
    size_t end =
        whole || stack->depth - first <= FRAMES_USUAL + 1 ? stack->depth : first + FRAMES_USUAL;
    for (size_t i = first; i < end; i++)
        say(report, "      %s\n", frame_title(&stack->frames[i]).text);
    if (end < stack->depth)
        say(report, "      and %zu more frames\n", stack->depth - end);
}

void say_stacks(const struct text_report *report, const struct profile_site *site,
                enum stack_role role, size_t most)
{
    total_t total = site_role_ns(site, role);
    for (size_t i = 0; i < site->stack_count && most > 0; i++) {
        const struct profile_stack *stack = &site->stacks[i];
        if (stack->role != role)
            continue;
        say(report, "  Stack with about %s of the %s (%s sample%s):\n",
            human_share((double)stack->ns, (double)total).text,
            role == STACK_WAITER ? "waiting here" : "worst holder's blame, at its unlock",
            human_count(stack->samples).text, plural(stack->samples));
        say_frames(report, stack);
        most--;
    }
}

static void say_distribution(const struct text_report *report, const struct profile_site *site)
{
    total_t timeouts = site->figures[FIGURE_TIMEOUTS];
    say_histogram(report, site->histograms[HISTOGRAM_WAIT]);
    say_average(report, site, FIGURE_SPINS, FIGURE_SPINS_UNSEEN, "Spins");
    say_average(report, site, FIGURE_SLEEPS, FIGURE_SLEEPS_UNSEEN, "Sleeps");
    say_policies(report, site);
    if (timeouts > 0)
        say(report, "  %s wait%s ended without the lock\n", human_count(timeouts).text,
            plural(timeouts));
    say_counters(report, site);
}

/* A histogram cannot be divided among callers, so they are shown together, under the worst. */
static void say_wrapper(const struct text_report *report, const struct profile_site *worst)
{
    const struct profile *profile = report->profile;
    struct profile_site sum = {0};
    for (size_t i = 0; i < profile->contended_count; i++) {
        const struct profile_site *site = &profile->sites[i];
        if (!site->estimated || site->via != worst->via ||
            sites_compare(site, worst, GROUP_BY_LOCK_NAME) != 0)
            continue;
        if (site < worst)
            return;
        site_add_figures(&sum, site);
    }
    say(report, "  The callers that share this wrapper, together: p50 %s, p99 %s\n",
        figure_time(site_percentile(&sum, P50)).text, figure_time(site_percentile(&sum, P99)).text);
    say_distribution(report, &sum);
}

void say_site_details(const struct text_report *report, size_t index)
{
    const struct profile_site *site = &report->profile->sites[index];
    say(report, "\n#%zu %s, %s", index + 1, frame_title(&site->frame).text,
        text_terminal(site_kind(site)).text);
    if (site->lock || site->lock_count > 0)
        say(report, " %s", lock_title(site).text);
    if (site->via)
        say(report, ", through %s", text_terminal(site->via).text);
    say(report, "\n");
    if (site->estimated)
        say_wrapper(report, site);
    else if (!site->sampled && site->waits > 0)
        say_distribution(report, site);
    say_stacks(report, site, STACK_WAITER, rows_shown(SIZE_MAX, report->options, STACKS_USUAL));
}
