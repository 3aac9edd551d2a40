/* spinshim-bench measures one point and prints it as JSON. `spinshim bench` runs it for a grid. */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/words.h"
#include "bench/pass.h"

enum number_id {
    NUMBER_WORKERS,
    NUMBER_INSIDE,
    NUMBER_OUTSIDE,
    NUMBER_READS,
    NUMBER_MS,
    NUMBER_LATENCY_MS,
    NUMBER_STEPS,
    NUMBER_COUNT
};

static const struct option options[] = {
    {"workers", required_argument, NULL, NUMBER_WORKERS},
    {"inside", required_argument, NULL, NUMBER_INSIDE},
    {"outside", required_argument, NULL, NUMBER_OUTSIDE},
    {"reads", required_argument, NULL, NUMBER_READS},
    {"ms", required_argument, NULL, NUMBER_MS},
    {"latency-ms", required_argument, NULL, NUMBER_LATENCY_MS},
    {"steps-per-us", required_argument, NULL, NUMBER_STEPS},
    {"lock", required_argument, NULL, 'l'},
    {"workload", required_argument, NULL, 'w'},
    {"worker-cpus", required_argument, NULL, 'a'},
    {"processes", no_argument, NULL, 'p'},
    {"calibrate", no_argument, NULL, 'c'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

static const uint32_t limits[NUMBER_COUNT] = {WORKERS_MAX, WORK_NS_MAX, WORK_NS_MAX,     100,
                                              PASS_MS_MAX, PASS_MS_MAX, STEPS_PER_US_MAX};

static const char *const workload_names[WORKLOAD_COUNT] = {"section", "refcount", "uncontended"};

static void print_help(void)
{
    printf("Measures one lock at one point and prints JSON. `spinshim bench` is easier to use.\n\n"
           "  --lock NAME        one of");
    for (const struct lock_driver *driver = lock_drivers; driver->name; driver++)
        printf(" %s", driver->name);
    printf("\n"
           "  --workload NAME    section (default), refcount, or uncontended: no work at all\n"
           "  --workers N        threads (2)\n"
           "  --processes        processes instead; one alone is a single-threaded program\n"
           "  --worker-cpus A,B  where the workers run, whatever CPUs the program was given\n"
           "  --inside NS        work with the lock, or the reference, held (20)\n"
           "  --outside NS       work in between (20)\n"
           "  --reads PERCENT    an rwlock's share of readers (80)\n"
           "  --ms N             length of the throughput pass, which reads no clock (200)\n"
           "  --latency-ms N     length of a second pass that times every acquisition (0)\n"
           "  --steps-per-us N   from --calibrate, so that several runs do the same work\n");
}

static const struct lock_driver *find_driver(const char *name)
{
    for (const struct lock_driver *driver = lock_drivers; driver->name; driver++) {
        if (strcmp(driver->name, name) == 0)
            return driver;
    }
    errx(2, "unknown lock \"%s\"; --help lists them", name);
}

static enum workload find_workload(const char *name)
{
    for (unsigned i = 0; i < WORKLOAD_COUNT; i++) {
        if (strcmp(workload_names[i], name) == 0)
            return (enum workload)i;
    }
    errx(2, "unknown workload \"%s\"; choose from section, refcount, uncontended", name);
}

static void read_cpus(char *list, cpu_set_t *cpus)
{
    for (char *item; (item = strsep(&list, ","));) {
        uint32_t cpu = 0;
        if (!word_number(word_of(item), CPU_SETSIZE - 1, &cpu))
            errx(2, "--worker-cpus has \"%s\"; give the CPUs' numbers, such as 0,1", item);
        CPU_SET(cpu, cpus);
    }
}

static int finish_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        err(1, "cannot write the result");
    return 0;
}

static void measure(struct pass_plan *plan, const uint32_t numbers[NUMBER_COUNT])
{
    uint64_t steps_per_us = numbers[NUMBER_STEPS] ? numbers[NUMBER_STEPS] : calibrate_steps();
    plan->workers = numbers[NUMBER_WORKERS];
    plan->start.inside_steps = (numbers[NUMBER_INSIDE] * steps_per_us + 500) / 1000;
    plan->start.outside_steps = (numbers[NUMBER_OUTSIDE] * steps_per_us + 500) / 1000;
    plan->start.read_percent = numbers[NUMBER_READS];

    char throughput[200] = "\"ops_per_second\": null, \"fairness\": null, \"cpu_seconds\": null, "
                           "\"seconds\": null, \"operations\": null";
    char latency[100] = "\"p99_ns\": null, \"max_ns\": null";
    if (numbers[NUMBER_MS] > 0) {
        plan->duration_ns = numbers[NUMBER_MS] * UINT64_C(1000000);
        struct pass_result result = pass_run(plan);
        double seconds = (double)result.elapsed_ns / 1e9;
        snprintf(throughput, sizeof throughput,
                 "\"ops_per_second\": %.1f, \"fairness\": %.4f, \"cpu_seconds\": %.6f, "
                 "\"seconds\": %.6f, \"operations\": %" PRIu64,
                 (double)result.in_time / seconds, result.fairness, (double)result.cpu_ns / 1e9,
                 seconds, result.operations);
    }
    if (numbers[NUMBER_LATENCY_MS] > 0) {
        plan->duration_ns = numbers[NUMBER_LATENCY_MS] * UINT64_C(1000000);
        plan->start.timed = true;
        struct pass_result result = pass_run(plan);
        snprintf(latency, sizeof latency, "\"p99_ns\": %" PRIu64 ", \"max_ns\": %" PRIu64,
                 result.p99_ns, result.longest_ns);
    }
    printf("{%s, %s}\n", throughput, latency);
}

int main(int argc, char **argv)
{
    uint32_t numbers[NUMBER_COUNT] = {2, 20, 20, READ_PERCENT_DEFAULT, 200, 0, 0};
    struct pass_plan plan = {.driver = lock_drivers};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option < NUMBER_COUNT) {
            if (!word_number(word_of(optarg), limits[option], &numbers[option]))
                errx(2, "--%s is \"%s\"; give a whole number up to %" PRIu32, options[option].name,
                     optarg, limits[option]);
        } else if (option == 'l') {
            plan.driver = find_driver(optarg);
        } else if (option == 'w') {
            plan.start.workload = find_workload(optarg);
        } else if (option == 'a') {
            read_cpus(optarg, &plan.worker_cpus);
        } else if (option == 'p') {
            plan.processes = true;
        } else if (option == 'c') {
            printf("%" PRIu32 "\n", calibrate_steps());
            return finish_output();
        } else if (option == 'h') {
            print_help();
            return finish_output();
        } else {
            return 2;
        }
    }
    if (optind < argc)
        errx(2, "unexpected argument \"%s\"", argv[optind]);
    if (numbers[NUMBER_WORKERS] == 0)
        errx(2, "--workers must be at least 1");
    if (strcmp(plan.driver->name, "lock-free") == 0 && plan.start.workload != WORKLOAD_REFCOUNT)
        errx(2, "only the refcount workload has a lock-free form");
    if (plan.start.workload == WORKLOAD_UNCONTENDED && numbers[NUMBER_LATENCY_MS] > 0)
        errx(2, "the uncontended workload has no latency pass");
    measure(&plan, numbers);
    return finish_output();
}
