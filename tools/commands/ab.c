#include <string.h>

#include "tools/cli/output.h"
#include "tools/commands/commands.h"
#include "tools/experiments/ab_formats.h"
#include "tools/target/scope.h"

static const char *const format_names[] = {"text", "json", "csv", "html", NULL};
static experiment_writer *const writers[] = {experiment_write_text, experiment_write_json,
                                             experiment_write_csv, experiment_write_html};

static experiment_writer *writer_for(const struct arguments *arguments, const char *path)
{
    const char *dot = path && !argument_text(arguments, "format") ? strrchr(path, '.') : NULL;
    for (size_t i = 0; dot && format_names[i]; i++) {
        if (strcasecmp(dot + 1, format_names[i]) == 0)
            return writers[i];
    }
    return writers[argument_choice(arguments, "format", format_names)];
}

static bool write_results(const struct experiment *experiment, const struct arguments *arguments)
{
    bool written = true;
    bool on_stdout = false;
    bool readable = false;
    size_t index = 0;
    const char *path = argument_at(arguments, "output", 0);
    do {
        experiment_writer *writer = writer_for(arguments, path);
        struct output output;
        if (output_open(&output, path)) {
            on_stdout |= output.stream == stdout;
            readable |= output.stream == stdout && writer == experiment_write_text;
            writer(output.stream, experiment);
            written &= output_close(&output);
        } else {
            written = false;
        }
    } while ((path = argument_at(arguments, "output", ++index)));
    /* Whoever waited for the experiment sees its verdicts and warnings, wherever the data went. */
    if (!readable && (!experiment->quiet || !written))
        experiment_write_text(on_stdout ? stderr : stdout, experiment);
    return written;
}

static bool outputs_possible(const struct arguments *arguments)
{
    const char *path = NULL;
    for (size_t i = 0; (path = argument_at(arguments, "output", i)); i++) {
        if (!output_possible(path))
            return false;
    }
    return true;
}

static int run(const struct arguments *arguments)
{
    struct experiment experiment;
    argument_choice(arguments, "format", format_names);
    experiment_plan(&experiment, arguments);
    bool done = outputs_possible(arguments) && experiment_run(&experiment);
    /* A command that could not even start has nothing to report beyond its message. */
    if (experiment.run_count > (experiment.cut_short ? experiment.failure_count : 0)) {
        experiment_analyse(&experiment);
        done &= write_results(&experiment, arguments);
    }
    done &= !experiment.cut_short && experiment.failure_count == 0;
    experiment_free(&experiment);
    return done ? EXIT_DONE : EXIT_FAILED;
}

const struct command ab_command = {
    .name = "ab",
    .synopsis = "-b BASELINE -b CHALLENGER... [OPTION...] -- COMMAND...\n"
                "       spinshim ab --arm NAME=COMMAND --arm NAME=COMMAND... [OPTION...]",
    .summary = "compare backends, settings or builds, with verdicts",
    .details =
        "Without --target, COMMAND is started under each backend; `stock` is no preload at all.\n"
        "With it, COMMAND is only the load: the target is switched before each run, and gets\n"
        "its own backend back at the end. With --arm, each arm is a shell command of its own.\n"
        "The metric is pgbench's tps if that is printed, and otherwise wall time. A winner is\n"
        "named only if the 95% interval of its ratio excludes 1.\n",
    .examples = "  spinshim ab -b stock -b adaptive -- ./job --threads 8\n"
                "  spinshim ab --arm two='MALLOC_ARENA_MAX=2 ./job' --arm many=./job\n"
                "  spinshim ab -b native -b backoff --target postgres -- pgbench -S -c 8 -T 10\n"
                "  spinshim ab -b native -b backoff --kind lwlock -t postgres -- pgbench -T 10\n"
                "  spinshim ab -b tas -b ttas --metric 'rps: (?<rps>\\d+)' \\\n"
                "      --metric 'p99.9: (?<p999>\\d+)' --lower-is-better -- ./job\n"
                "  spinshim ab -b native -b futex --target postgres --sweep clients=1,2,4,32 \\\n"
                "      -o curves.html -o runs.json -- pgbench -c {clients} -T 10\n",
    .options =
        (const struct command_option[]){
            {"backend", 'b', "BACKEND", "an arm; the first is the baseline"},
            {"arm", 0, "NAME=COMMAND", "an arm with its own command; one -b then applies to all"},
            {"target", 't', "TARGET", "a running program to switch"},
            {"kind", 'k', "KIND,...", KIND_HELP},
            {"site", 's', "GLOB", SITE_HELP},
            {"sweep", 0, "VAR=A,B,...", "repeat for each value, which fills {VAR} in COMMAND"},
            {"metric", 'm', "REGEX", "judge by its first group's last capture; may be repeated"},
            {"lower-is-better", 0, NULL, "for the --metric before it, such as a latency"},
            {"wall-time", 0, NULL, "judge by wall time even if tps is printed"},
            {"rounds", 'r', "N", "runs of each arm that count (12)"},
            {"warmup", 0, "N", "rounds before those (1)"},
            {"timeout", 0, "TIME", "a run that takes longer is killed (10m)"},
            {"seed", 0, "N", "of the random order"},
            {"format", 'f', "FORMAT", "text, json, csv or html"},
            {"output", 'o', "FILE", "may be repeated; without --format, its ending decides"},
            {"quiet", 'q', NULL, "no progress, and no table besides the chosen output"},
            {0}},
    .operands_max = OPERANDS_COMMAND,
    .run = run,
};
