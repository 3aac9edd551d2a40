/*
 * Fills a history with a made-up PostgreSQL server, through the recorder's own writer.
 *
 *   simulated_week FILE SECONDS STEP LAST SITES QUERIES MIB KEEP
 *
 * It covers SECONDS up to now, with a look each STEP seconds. There is a look in every second of
 * the LAST ones, and around a pile-up a tenth of the way in. SITES wait in each look, and QUERIES
 * in each minute. It prints the true totals, and the CPU time of a look in the LAST seconds.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/history/writer.h"
#include "tools/model/assembly.h"
#include "tools/model/names.h"

enum {
    PILE_UP_SECONDS = 12,
    PILE_UP_THREADS = 40
};

static uint64_t site_count;
static uint64_t query_count;

static uint64_t random_below(uint64_t bound)
{
    static unsigned short state[3] = {1, 2, 3};
    return (uint64_t)nrand48(state) % bound;
}

static struct profile_site *add_site(struct profile *profile, uint64_t number, const char *lock)
{
    struct profile_site *site = profile_add_site(profile);
    struct pool *pool = profile->pool;
    const unsigned scrambled = (unsigned)number * 2654435761U;
    site->kind = KIND_LWLOCK;
    site->lock = site->lock_name =
        lock ? lock : pool_take_text(pool, format_text("Lock%u", scrambled % 40));
    site->frame = (struct frame){
        .function = pool_take_text(pool, format_text("Function%08xInternal", scrambled)),
        .file = pool_take_text(pool, format_text("file%x.c", scrambled % 97)),
        .module = "/usr/lib/postgresql/17/bin/postgres",
        .address = scrambled % 9000000,
        .line = scrambled % 5000 + 1};
    frame_set_label(&site->frame, pool);
    return site;
}

static void add_waits(struct profile_site *site, uint64_t count, uint64_t ns)
{
    site->waits += count;
    site->histograms[HISTOGRAM_WAIT][histogram_bucket(ns)] += count;
    site->figures[FIGURE_WAIT_NS] += (total_t)count * ns;
    site->figures[FIGURE_SPINS_UNSEEN] += count;
    site->figures[FIGURE_SLEEPS] += count;
    site->figures[FIGURE_CPU_NS] += (total_t)count * random_below(3000);
    site->figures[FIGURE_CPU_KNOWN_NS] += (total_t)count * ns;
    if (ns > site->figures[FIGURE_MAX_NS])
        site->figures[FIGURE_MAX_NS] = ns;
}

static void add_stall(struct profile *profile, const struct profile_site *site, int32_t thread,
                      uint64_t from_us, uint64_t ns)
{
    struct profile_stall *stall = profile_add_stall(profile);
    *stall = (struct profile_stall){.wait = wait_at(profile->pool, site, 0),
                                    .started_unix_us = from_us,
                                    .holder = 7,
                                    .holder_frame = site->frame};
    stall->wait.thread = stall->wait.pid = thread;
    stall->wait.age_ns = ns;
}

static void add_routine(struct profile *profile, uint64_t second, uint64_t seconds)
{
    for (uint64_t i = 0; i < site_count; i++) {
        struct profile_site *site = add_site(profile, i, NULL);
        for (uint64_t j = 0; j < (seconds > 1 ? 40 : 10); j++)
            add_waits(site, 1 + random_below(3 * seconds),
                      (1000 + random_below(1000)) << random_below(8));
        site->figures[FIGURE_BLAMES] = site->waits / 2;
        site->figures[FIGURE_BLAMED_NS] = site_wait_ns(site) - random_below(1000);
    }
    const uint64_t end = (second + (seconds < 60 ? seconds : 60)) * query_count / 60;
    for (uint64_t i = second * query_count / 60; i < end && site_count > 0; i++) {
        const uint64_t query = i % query_count;
        const uint64_t id = (query + 1) * UINT64_C(0x9e3779b97f4a7c15);
        *site_add_detail(&profile->sites[query % site_count]) = (struct profile_detail){
            .context = {[CONTEXT_QUERY] = id, [CONTEXT_DATABASE] = 5, [CONTEXT_USER] = 10},
            .count = 1,
            .ns = 500 + random_below(500)};
        char *text = format_text("select id, name, total from orders_%" PRIu64
                                 " where customer = $1 and placed > $2",
                                 query);
        profile_add_name(profile, (struct profile_name){NAME_QUERY, 0, id, text});
        free(text);
    }
    for (int32_t i = 0; i < 10 && site_count > 0; i++)
        add_stall(profile, &profile->sites[random_below(site_count)], 100 + i,
                  second * US_PER_SECOND + random_below(900000),
                  NS_PER_MS + random_below(NS_PER_MS));
}

static void add_pile_up(struct profile *profile, uint64_t began, uint64_t second)
{
    struct profile_site *site = add_site(profile, site_count, "PileUp");
    const uint64_t age_ns = (second + 1 - began) * NS_PER_SECOND;
    if (second + 1 == began + PILE_UP_SECONDS)
        add_waits(site, PILE_UP_THREADS, age_ns);
    site->figures[FIGURE_WAIT_NS] = (total_t)PILE_UP_THREADS * NS_PER_SECOND;
    for (int32_t i = 0; i < PILE_UP_THREADS; i++)
        add_stall(profile, site, 200 + i, began * US_PER_SECOND, age_ns);
}

int main(int count, char **words)
{
    char error[ERROR_MAX];
    uint64_t seconds;
    uint64_t step;
    uint64_t last;
    uint64_t mib;
    uint64_t keep;
    uint64_t *const settings[] = {&seconds, &step, &last, &site_count, &query_count, &mib, &keep};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (count != 2 + COUNT_OF(settings) || !parse_count(words[2 + i], settings[i]))
            return fail("usage: simulated_week FILE SECONDS STEP LAST SITES QUERIES MIB KEEP");
    }
    struct writer writer = {.limits = {keep * US_PER_SECOND, mib << 20}};
    if (!database_open(&writer.database, words[1], true, error))
        return fail("%s", error);
    const uint64_t end = (uint64_t)time(NULL);
    const uint64_t began = end - seconds + seconds / 10;
    struct run run = {.name = "postgres", .started_us = (end - seconds) * US_PER_SECOND};
    total_t waits = 0;
    total_t wait_ns = 0;
    clock_t cpu = 0;
    for (uint64_t second = end - seconds, next; second < end; second = next) {
        const bool fine = second >= end - last || second / step == began / step ||
                          second / step == (began + PILE_UP_SECONDS) / step;
        next = fine ? second + 1 : second - second % step + step;
        next = !fine && next > end - last ? end - last : next;
        struct profile *profile = profile_new();
        profile->program = "postgres";
        profile->backend = "native";
        profile->pid = 1;
        profile->merged = 1;
        profile->running = profile->window = true;
        profile->server.major = 17;
        profile->started_unix_ns = second * NS_PER_SECOND;
        add_routine(profile, second, next - second);
        if (second >= began && second < began + PILE_UP_SECONDS)
            add_pile_up(profile, began, second);
        profile_finish(profile);
        waits += profile->waits;
        wait_ns += profile->wait_ns;
        const struct period period = {second * US_PER_SECOND, next * US_PER_SECOND};
        const clock_t before = clock();
        writer_begin(&writer, period);
        writer_add(&writer, &run, profile, period);
        if (!writer_end(&writer, period.until_us, error))
            return fail("%s", error);
        cpu += second >= end - last ? clock() - before : 0;
        profile_free(profile);
    }
    database_close(&writer.database);
    free(run.backend);
    printf("{\"from\": %" PRIu64 ", \"until\": %" PRIu64 ", \"pile_up\": %" PRIu64
           ", \"waits\": %s, \"wait_ns\": %s, \"cpu_share\": %g}\n",
           end - seconds, end, began, decimal(waits).text, decimal(wait_ns).text,
           (double)cpu / CLOCKS_PER_SEC / (double)last);
    return 0;
}
