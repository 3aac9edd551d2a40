/* From the command line to an experiment. */
#include <paths.h>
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

static void *pool_array(const struct experiment *experiment, size_t count, size_t size)
{
    return pool_adopt(experiment->pool, allocate(count, size));
}

static struct arm plan_backend(const struct experiment *experiment, const char *text,
                               struct switch_request scope)
{
    struct arm arm = arm_parse(text);
    char error[SPEC_ERROR_MAX];
    arm.scope = scope;
    if (arm.stock && experiment->target)
        usage_error("stock means no preload, and the target has the library loaded; "
                    "native is its own algorithm");
    if (experiment->target && !spec_parse_rule(text, &arm.spec, error))
        usage_error("%s", error);
    return arm;
}

static void plan_command(const struct experiment *experiment, const char *text, struct arm *arm)
{
    struct word command = word_of(text);
    const struct word name = word_cut(&command, "=");
    if (name.length == 0 || command.length == 0)
        usage_error("--arm is '%s'; give a name and a command, as in small='./job -j 2'", text);
    if (!word_copy(name, arm->name, sizeof arm->name))
        usage_error("an arm's name has at most %zu bytes", sizeof arm->name - 1);
    arm->command = strchr(text, '=') + 1;
    for (const struct arm *earlier = experiment->arms; earlier < arm; earlier++) {
        if (strcmp(earlier->name, arm->name) == 0)
            usage_error("two arms are named %s", arm->name);
    }
}

static void plan_arms(struct experiment *experiment, const struct arguments *arguments)
{
    const struct switch_request scope = scope_parse(arguments);
    const char *backend = argument_text(arguments, "backend");
    const bool commands = argument_text(arguments, "arm") != NULL;
    const char *option = commands ? "arm" : "backend";
    while (argument_at(arguments, option, experiment->arm_count))
        experiment->arm_count++;
    experiment->switches = backend != NULL;
    if (commands && argument_at(arguments, "backend", 1))
        usage_error("with --arm, one -b applies to every arm; to give an arm a backend of its own, "
                    "begin its command with SPINSHIM_BACKEND=...");
    if (commands && experiment->command[0])
        usage_error("each --arm has its own command, so '%s' is left over; put quotes around a "
                    "command of several words",
                    experiment->command[0]);
    if (experiment->arm_count < 2)
        usage_error("give at least two backends or two arms, as in -b native -b adaptive, or "
                    "--arm old=./old --arm new=./new");
    if (!commands && !experiment->command[0])
        usage_error("too few arguments: give a command after --");
    if (!backend && (scope.kinds || scope.pattern))
        usage_error("--kind and --site say where a backend applies, so they need -b");
    if (!experiment->target && scope.pattern && strpbrk(scope.pattern, ";\n'\" \t"))
        usage_error("without --target, --site cannot hold a space, a quote or a semicolon");

    experiment->arms = pool_array(experiment, experiment->arm_count, sizeof *experiment->arms);
    for (size_t i = 0; i < experiment->arm_count; i++) {
        const char *text = argument_at(arguments, option, i);
        experiment->arms[i] = plan_backend(experiment,
                                           !commands ? text
                                           : backend ? backend
                                                     : "native",
                                           scope);
        if (commands)
            plan_command(experiment, text, &experiment->arms[i]);
    }
}

/* Each --lower-is-better belongs to the --metric before it, or else to the first. */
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

/* Returns whether a command had the placeholder, which is NULL without a sweep. */
static bool add_point(struct experiment *experiment, const char *placeholder, const char *value)
{
    struct pool *pool = experiment->pool;
    struct point *point = &experiment->points[experiment->point_count++];
    bool used = false;
    point->value = value;
    point->label = value ? pool_adopt(pool, format_text("%s=%s", experiment->variable, value)) : "";
    point->cells = pool_array(experiment, experiment->arm_count, sizeof *point->cells);
    for (size_t arm = 0; arm < experiment->arm_count; arm++) {
        const char *const shell[] = {_PATH_BSHELL, "-c", experiment->arms[arm].command, NULL};
        const char *const *words = shell[2] ? shell : (const char *const *)experiment->command;
        size_t count = 0;
        while (words[count])
            count++;
        char **filled = point->cells[arm].command =
            pool_array(experiment, count + 1, sizeof *filled);
        for (size_t i = 0; i < count; i++) {
            used |= placeholder && strstr(words[i], placeholder);
            filled[i] = pool_adopt(pool, fill(words[i], placeholder, value));
        }
    }
    return used;
}

static void plan_sweep(struct experiment *experiment, const char *sweep)
{
    struct word rest = word_of(sweep);
    struct word name = word_cut(&rest, "=");
    if (name.length == 0 || rest.length == 0)
        usage_error("--sweep is '%s'; give a name and values, as in clients=1,2,4", sweep);
    experiment->variable = pool_adopt(experiment->pool, format_text("%.*s", WORD_ARGS(name)));
    const char *placeholder =
        pool_adopt(experiment->pool, format_text("{%s}", experiment->variable));
    while (rest.length > 0) {
        struct word value = word_cut(&rest, ",");
        if (value.length == 0)
            usage_error("--sweep '%s' has an empty value", sweep);
        if (!add_point(experiment, placeholder,
                       pool_adopt(experiment->pool, must(strndup(value.start, value.length)))))
            usage_error("the command has no %s for --sweep to fill", placeholder);
    }
}

void experiment_plan(struct experiment *experiment, const struct arguments *arguments)
{
    *experiment = (struct experiment){
        .pool = pool_new(),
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
    size_t points_max = 1;
    for (const char *at = sweep; at && *at; at++)
        points_max += *at == ',';
    experiment->points = pool_array(experiment, points_max, sizeof *experiment->points);
    if (sweep)
        plan_sweep(experiment, sweep);
    else
        (void)add_point(experiment, NULL, NULL);
}

void experiment_free(struct experiment *experiment)
{
    for (size_t i = 0; i < experiment->metric_count; i++)
        metric_free(&experiment->metrics[i]);
    free(experiment->notes);
    free(experiment->runs);
    pool_release(experiment->pool);
}
