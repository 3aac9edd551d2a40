/* Sites are paired by function and lock name, since lines and addresses move between builds. */
#include <math.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/output.h"
#include "tools/commands/commands.h"
#include "tools/commands/reporting.h"
#include "tools/formats/text_parts.h"
#include "tools/model/target.h"

/* Totals over times that differ by more than this are not comparable without a warning. */
#define DURATIONS_ALIKE 1.1

enum side {
    BEFORE,
    AFTER,
    SIDES
};

struct pair {
    const struct profile_site *sites[SIDES]; /* one may be NULL */
};

struct comparison {
    struct profile *profiles[SIDES];
    struct pair *pairs; /* contention first; largest change first */
    size_t count;
    size_t contended_count;
};

static const struct profile_site *either(const struct pair *pair)
{
    return pair->sites[AFTER] ? pair->sites[AFTER] : pair->sites[BEFORE];
}

static uint64_t waited(const struct pair *pair, enum side side)
{
    return pair->sites[side] ? pair->sites[side]->figures[FIGURE_WAIT_NS] : 0;
}

static uint64_t waits(const struct pair *pair, enum side side)
{
    return pair->sites[side] ? pair->sites[side]->waits : 0;
}

static uint64_t percentile(const struct pair *pair, enum side side, double fraction)
{
    return pair->sites[side] ? site_percentile(pair->sites[side], fraction) : UNMEASURED;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

static int by_site(const void *a, const void *b)
{
    return sites_compare(either(a), either(b), GROUP_BY_FUNCTION);
}

static int largest_change_first(const void *a, const void *b)
{
    return FIRST_DIFFERENCE(
        order_numbers(kind_is_idle(either(a)->kind), kind_is_idle(either(b)->kind)),
        order_numbers(distance(waited(b, BEFORE), waited(b, AFTER)),
                      distance(waited(a, BEFORE), waited(a, AFTER))),
        by_site(a, b));
}

static void pair_sites(struct comparison *comparison)
{
    struct profile *const *profiles = comparison->profiles;
    struct pair *pairs =
        allocate(profiles[BEFORE]->site_count + profiles[AFTER]->site_count, sizeof *pairs);
    size_t count = 0;
    for (unsigned side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < profiles[side]->site_count; i++) {
            if (profiles[side]->sites[i].waits > 0)
                pairs[count++].sites[side] = &profiles[side]->sites[i];
        }
    }
    sort(pairs, count, sizeof *pairs, by_site);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        enum side side = pairs[i].sites[BEFORE] ? BEFORE : AFTER;
        if (kept > 0 && by_site(&pairs[kept - 1], &pairs[i]) == 0) {
            pairs[kept - 1].sites[side] = pairs[i].sites[side];
            continue;
        }
        comparison->contended_count += !kind_is_idle(either(&pairs[i])->kind);
        pairs[kept++] = pairs[i];
    }
    sort(pairs, kept, sizeof *pairs, largest_change_first);
    comparison->pairs = pairs;
    comparison->count = kept;
}

static json_t *change_json(uint64_t before, uint64_t after)
{
    json_int_t size = (json_int_t)(distance(before, after) & INT64_MAX);
    return json_integer(after < before ? -size : size);
}

static json_t *failed_hooks_json(const struct profile *profile)
{
    json_t *list = json_array();
    for (size_t i = 0; i < profile->hook_count && profile->hooks[i].state == NOTE_FAILED; i++)
        json_array_append_new(list,
                              json_pack("{so so}", "symbol", text_json(profile->hooks[i].name),
                                        "reason", text_json(profile->hooks[i].reason)));
    return list;
}

static json_t *profile_json(const struct profile *profile)
{
    return json_pack(
        "{so so so so so so so so so}", "name", text_json(profile->name), "program",
        text_json(profile->program), "backend", text_json(profile->backend), "duration_ns",
        figure_json(profile->duration_ns), "contended", count_json(profile->waits), "wait_ns",
        count_json(profile->wait_ns), "dropped", count_json(profile->dropped), "ongoing",
        count_json(profile_contending(profile)), "failed_hooks", failed_hooks_json(profile));
}

static json_t *side_json(const struct pair *pair, enum side side)
{
    return json_pack("{so so so so sb}", "contended", count_json(waits(pair, side)), "wait_ns",
                     count_json(waited(pair, side)), "p50_ns",
                     figure_json(percentile(pair, side, P50)), "p99_ns",
                     figure_json(percentile(pair, side, P99)), "estimated",
                     pair->sites[side] && pair->sites[side]->estimated);
}

static void write_json(FILE *out, const struct comparison *comparison,
                       const struct format_options *options)
{
    struct profile *const *profiles = comparison->profiles;
    json_t *sites = json_array();
    for (size_t i = 0; i < rows_shown(comparison->count, options, SIZE_MAX); i++) {
        const struct pair *pair = &comparison->pairs[i];
        const struct profile_site *site = either(pair);
        json_array_append_new(
            sites, json_pack("{ss so so so so so so so}", "kind", kind_names[site->kind], "lock",
                             text_json(site->lock_name), "function",
                             text_json(site->frame.function), "file", text_json(site->frame.file),
                             "location", text_json(frame_location(&site->frame).text), "before",
                             side_json(pair, BEFORE), "after", side_json(pair, AFTER), "change_ns",
                             change_json(waited(pair, BEFORE), waited(pair, AFTER))));
    }
    text_write_json(out, json_pack("{si so so so so}", "format", 1, "before",
                                   profile_json(profiles[BEFORE]), "after",
                                   profile_json(profiles[AFTER]), "change_ns",
                                   change_json(profiles[BEFORE]->wait_ns, profiles[AFTER]->wait_ns),
                                   "sites", sites));
}

static void add_change(struct table *table, const char *mark, uint64_t before, uint64_t after)
{
    const char *sign = after > before ? "+" : "-";
    uint64_t size = distance(before, after);
    table_cell(table, "%s%s%s", mark, size ? sign : "", size ? human_time(size).text : "0");
    if (size == 0)
        table_cell(table, "same");
    else if (before == 0 || after == 0)
        table_cell(table, "%s", before ? "gone" : "new");
    else
        table_cell(table, "%s%s", sign, human_share((double)size, (double)before).text);
    table_cell(table, "%s", human_time(before).text);
    table_cell(table, "%s", human_time(after).text);
}

static void say_side(const struct text_report *report, const char *title)
{
    const struct profile *profile = report->profile;
    say(report, "%s %s, %s: %s wait%s took %s", title, text_terminal(profile->name).text,
        text_terminal(profile->backend).text, human_count(profile->waits).text,
        plural(profile->waits), human_time(profile->wait_ns).text);
    if (profile->duration_ns != UNMEASURED && profile->duration_ns > 0)
        say(report, " in %s (%.3g threads waiting on average)",
            human_time(profile->duration_ns).text,
            (double)profile->wait_ns / (double)profile->duration_ns);
    say(report, "\n");
    size_t stuck = profile_contending(profile);
    if (stuck > 0)
        say(report, "  %s: %s more\n", ongoing_title(profile, stuck), human_count(stuck).text);
    if (profile->dropped > 0)
        say(report, "  WARNING: %s more were dropped\n", human_count(profile->dropped).text);
    for (size_t i = 0; i < profile->hook_count && profile->hooks[i].state == NOTE_FAILED; i++)
        say(report, "  WARNING: %s was not attached\n", text_terminal(profile->hooks[i].name).text);
}

static void write_text(FILE *out, const struct comparison *comparison,
                       const struct format_options *options)
{
    const struct profile *before = comparison->profiles[BEFORE];
    const struct profile *after = comparison->profiles[AFTER];
    struct text_report report = {out, after, options};
    say_side(&(struct text_report){out, before, options}, "Before:");
    say_side(&report, "After: ");
    if (comparison->contended_count == 0) {
        bool stuck = profile_contending(before) > 0 || profile_contending(after) > 0;
        say(&report, "\nNeither profile has %s.\n",
            stuck ? "a contended wait that ended" : "any contention");
        return;
    }
    if (before->duration_ns != UNMEASURED && after->duration_ns != UNMEASURED &&
        fabs(log((double)(after->duration_ns + 1) / (double)(before->duration_ns + 1))) >
            log(DURATIONS_ALIKE))
        say(&report, "They cover different lengths of time: the totals compare only if the work "
                     "was the same.\n");
    size_t shown = rows_shown(comparison->contended_count, options, ROWS_USUAL);
    struct table table = table_start("rrrrrrlll", "CHANGE||BEFORE|AFTER|WAITS|P99|KIND|LOCK|SITE");
    for (const struct pair *pair = comparison->pairs; pair < comparison->pairs + shown; pair++) {
        struct profile_site site = *either(pair);
        site.estimated |= pair->sites[BEFORE] && pair->sites[BEFORE]->estimated;
        add_change(&table, estimate_mark(site.estimated), waited(pair, BEFORE),
                   waited(pair, AFTER));
        table_cell(&table, "%s -> %s", human_count(waits(pair, BEFORE)).text,
                   human_count(waits(pair, AFTER)).text);
        table_cell(&table, "%s -> %s", figure_time(percentile(pair, BEFORE, P99)).text,
                   figure_time(percentile(pair, AFTER, P99)).text);
        table_cell(&table, "%s", kind_names[site.kind]);
        table_cell(&table, "%s", site.lock_name ? site.lock_name : "-");
        table_cell(&table, "%s", frame_title(&site.frame).text);
    }
    add_change(&table, "", before->wait_ns, after->wait_ns);
    table_cell(&table, "%s -> %s", human_count(before->waits).text, human_count(after->waits).text);
    table_cell(&table, "%s", "");
    table_cell(&table, "in all");
    say(&report, "\n");
    say_table(&report, &table, shown, comparison->contended_count);
}

static int run(const struct arguments *arguments)
{
    char error[ERROR_MAX];
    struct comparison comparison = {0};
    struct output output;
    struct format_options options = chosen_options(arguments);
    bool as_json =
        argument_choice(arguments, "format", (const char *const[]){"text", "json", NULL});
    int status = EXIT_DONE;
    for (unsigned side = 0; side < SIDES && status == EXIT_DONE; side++) {
        struct profile *profile = profile_load(arguments->operands[side], PROFILE_NO_STACKS, error);
        if (profile)
            comparison.profiles[side] = profile_regroup(profile, GROUP_BY_FUNCTION);
        else
            status = fail("%s", error);
        profile_free(profile);
    }
    if (comparison.profiles[BEFORE] && comparison.profiles[AFTER]) {
        pair_sites(&comparison);
        bool opened = output_open(&output, argument_text(arguments, "output"));
        if (opened)
            (as_json ? write_json : write_text)(output.stream, &comparison, &options);
        status = opened && output_close(&output) ? EXIT_DONE : EXIT_FAILED;
    }
    free(comparison.pairs);
    profile_free(comparison.profiles[BEFORE]);
    profile_free(comparison.profiles[AFTER]);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .synopsis = "BEFORE AFTER [--format text|json] [-o FILE] [--top N | --all]",
    .summary = "compare two profiles, largest change first",
    .details =
        "Each is a TARGET. Sites are paired by kind, function, file and lock name, so two\n"
        "builds can be compared. One pair of runs proves little: 'spinshim ab' repeats them.\n",
    .examples = "  spinshim diff before.json after.json\n"
                "  spinshim diff before.json postgres --format json\n",
    .options =
        (const struct command_option[]){
            {"format", 'f', "FORMAT", "text or json"},
            {"output", 'o', "FILE", "write to FILE instead of stdout"},
            TOP_OPTIONS,
            {0},
        },
    .operands_min = 2,
    .operands_max = 2,
    .run = run,
};
