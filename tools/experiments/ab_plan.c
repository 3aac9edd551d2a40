/* From the command line to an experiment. */
#include <stdlib.h>
#include <string.h>

#include "backends/words.h"
#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/experiments/ab_experiment.h"
#include "tools/target/scope.h"

#define TIMEOUT_DEFAULT_NS (600 * NS_PER_SECOND)

enum {
    ROUNDS_MAX = 10000
};

static void plan_arms(struct experiment *experiment, const struct arguments *arguments)
{
    const struct switch_request scope = scope_parse(arguments);
    if (!experiment->target && scope.pattern && strpbrk(scope.pattern, ";\n'\" \t"))
        usage_error("without --target, --site cannot hold a space, a quote or a semicolon");
    for (const char *text; (text = argument_at(arguments, "backend", experiment->arm_count));) {
        struct arm arm = arm_parse(text);
        arm.scope = scope;
        if (arm.stock && experiment->target)
            usage_error("stock means no preload, and the target has the library loaded; "
                        "native is its own algorithm");
        char error[SPEC_ERROR_MAX];
        if (experiment->target && !spec_parse_rule(text, &arm.spec, error))
            usage_error("%s", error);
        experiment->arms = grow(experiment->arms, experiment->arm_count, sizeof arm);
        experiment->arms[experiment->arm_count++] = arm;
    }
    if (experiment->arm_count < 2)
        usage_error("give at least two backends, as in -b native -b adaptive");
}

/* Each --lower-is-better belongs to the --metric before it, or to the first if none is before it.
 */
static void plan_metrics(struct experiment *experiment, const struct arguments *arguments)
{
    unsigned lower[METRICS_MAX] = {0};
    size_t count = 0;
    const char *option;
    for (size_t i = 0; (option = argument_name_at(arguments, i)); i++) {
        if (strcmp(option, "metric") == 0 && ++count > METRICS_MAX)
            usage_error("an experiment takes at most %d metrics", METRICS_MAX);
        if (strcmp(option, "lower-is-better") == 0)
            lower[count ? count - 1 : 0]++;
    }
    experiment->metric_count = count ? count : 1;
    for (size_t i = 0; i < experiment->metric_count; i++) {
        if (count > 1 && lower[i] > 1)
            usage_error("put each --lower-is-better after the --metric that it is for");
        struct metric *metric = &experiment->metrics[i];
        *metric = metric_make(argument_at(arguments, "metric", i), lower[i] > 0,
                              argument_text(arguments, "wall-time") != NULL);
        if (count > 1 && strcmp(metric->name, "metric") == 0)
            text_append(metric->name, sizeof metric->name, " %zu", i + 1);
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (strcmp(experiment->metrics[earlier].name, metric->name) == 0)
                usage_error("two metrics are named %s", metric->name);
        }
    }
}

static char *fill(const char *word, const char *placeholder, const char *value)
{
    char *filled = copy_text("");
    for (const char *next;; word = next + strlen(placeholder)) {
        next = placeholder ? strstr(word, placeholder) : NULL;
        char *longer = next ? format_text("%s%.*s%s", filled, (int)(next - word), word, value)
                            : format_text("%s%s", filled, word);
        free(filled);
        filled = longer;
        if (!next)
            return filled;
    }
}

/* Takes `value`. */
static void add_point(struct experiment *experiment, size_t words, const char *placeholder,
                      char *value)
{
    experiment->points = grow(experiment->points, experiment->point_count, sizeof(struct point));
    struct point *point = &experiment->points[experiment->point_count++];
    point->value = value;
    point->label = value ? format_text("%s=%s", experiment->variable, value) : copy_text("");
    point->cells = allocate(experiment->arm_count, sizeof *point->cells);
    point->command = allocate(words + 1, sizeof *point->command);
    for (size_t i = 0; i < words; i++)
        point->command[i] = fill(experiment->command[i], placeholder, value);
}

static void plan_sweep(struct experiment *experiment, const char *sweep, size_t words)
{
    struct word rest = word_of(sweep);
    struct word name = word_cut(&rest, "=");
    if (name.length == 0 || rest.length == 0)
        usage_error("--sweep is '%s'; give a name and values, as in clients=1,2,4", sweep);
    experiment->variable = must(strndup(name.start, name.length));
    char *placeholder = format_text("{%s}", experiment->variable);
    bool used = false;
    for (size_t i = 0; i < words; i++)
        used |= strstr(experiment->command[i], placeholder) != NULL;
    if (!used)
        usage_error("the command has no %s for --sweep to fill", placeholder);
    while (rest.length > 0) {
        struct word value = word_cut(&rest, ",");
        if (value.length == 0)
            usage_error("--sweep '%s' has an empty value", sweep);
        add_point(experiment, words, placeholder, must(strndup(value.start, value.length)));
    }
    free(placeholder);
}

void experiment_plan(struct experiment *experiment, const struct arguments *arguments)
{
    *experiment = (struct experiment){
        .command = arguments->operands,
        .target = argument_text(arguments, "target"),
        .rounds = argument_count(arguments, "rounds", ROUNDS_DEFAULT, 2, ROUNDS_MAX),
        .warmups = argument_count(arguments, "warmup", 1, 0, ROUNDS_MAX),
        .timeout_ns = argument_duration(arguments, "timeout", TIMEOUT_DEFAULT_NS),
        .seed = argument_count(arguments, "seed", monotonic_ns() % UINT32_MAX, 0, UINT32_MAX),
        .quiet = argument_text(arguments, "quiet") != NULL,
    };
    plan_arms(experiment, arguments);
    plan_metrics(experiment, arguments);
    const char *sweep = argument_text(arguments, "sweep");
    if (argument_at(arguments, "sweep", 1))
        usage_error("only one variable can be swept");
    if (sweep)
        plan_sweep(experiment, sweep, arguments->operand_count);
    else
        add_point(experiment, arguments->operand_count, NULL, NULL);
}

static void free_notes(struct note_list *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        free(notes->texts[i]);
    free(notes->texts);
}

void experiment_free(struct experiment *experiment)
{
    for (size_t i = 0; i < experiment->point_count; i++) {
        struct point *point = &experiment->points[i];
        for (char **word = point->command; *word; word++)
            free(*word);
        free(point->command);
        free(point->cells);
        free(point->label);
        free(point->value);
        free_notes(&point->notes);
    }
    for (size_t i = 0; i < experiment->run_count; i++) {
        free(experiment->runs[i].problem);
        free(experiment->runs[i].output);
    }
    free(experiment->runs);
    free(experiment->points);
    free(experiment->arms);
    free(experiment->variable);
    free_notes(&experiment->notes);
    for (size_t i = 0; i < experiment->metric_count; i++)
        metric_free(&experiment->metrics[i]);
}
