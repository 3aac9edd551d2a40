#include "tools/metrics/account.h"

#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/text.h"

/* Enough to tell C++ names apart, and little enough for a scraper's limits. */
enum {
    LABEL_WIDTH_MAX = 160
};

char *label_of(const char *text)
{
    return copy_text(text_shortened(text, LABEL_WIDTH_MAX).text);
}

void relabel(char **label, const char *text)
{
    free(*label);
    *label = label_of(text);
}

struct ledger_site *account_add_site(struct account *account, enum lock_kind kind,
                                     const char *function, const char *lock)
{
    account->sites = grow(account->sites, account->site_count, sizeof *account->sites);
    account->sites[account->site_count] =
        (struct ledger_site){.kind = kind, .function = label_of(function), .lock = label_of(lock)};
    return &account->sites[account->site_count++];
}

static int by_labels(const void *first, const void *second)
{
    const struct ledger_site *a = first;
    const struct ledger_site *b = second;
    return FIRST_DIFFERENCE(order_numbers(a->kind, b->kind), strcmp(a->function, b->function),
                            strcmp(a->lock, b->lock), order_texts(a->database, b->database));
}

void account_merge_sites(struct account *account)
{
    size_t kept = 0;
    sort(account->sites, account->site_count, sizeof *account->sites, by_labels);
    for (size_t i = 0; i < account->site_count; i++) {
        const struct ledger_site site = account->sites[i];
        if (kept == 0 || by_labels(&account->sites[kept - 1], &site) != 0) {
            account->sites[kept++] = site;
            continue;
        }
        struct ledger_site *sum = &account->sites[kept - 1];
        sum->seat =
            (struct seat){sum->seat.heat + site.seat.heat, sum->seat.taken || site.seat.taken};
        sum->waited |= site.waited;
        raise_site_counters(&sum->fresh, &site.fresh);
        raise_site_counters(&sum->shown, &site.shown);
        free(site.function);
        free(site.lock);
        free(site.database);
    }
    account->site_count = kept;
}

void forget_sites(struct account *account, size_t kept)
{
    while (account->site_count > kept) {
        struct ledger_site *site = &account->sites[--account->site_count];
        free(site->function);
        free(site->lock);
        free(site->database);
    }
}

void account_free(struct account *account)
{
    forget_sites(account, 0);
    free(account->sites);
    free(account->name);
    free(account->program);
    free(account->backend);
    free(account);
}

static void raise_kind(struct kind_counters *kind, const struct kind_counters *by)
{
    kind->waits += by->waits;
    kind->wait_ns += by->wait_ns;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        kind->histogram[bucket] += by->histogram[bucket];
}

void move_account_counters(struct account_counters *from, struct account_counters *into)
{
    for (unsigned i = 0; i < CLASS_COUNT; i++) {
        for (unsigned kind = 0; kind < KIND_COUNT; kind++)
            raise_kind(&into->kinds[i][kind], &from->kinds[i][kind]);
    }
    into->dropped += from->dropped;
    into->dropped_ns += from->dropped_ns;
    into->dropped_details += from->dropped_details;
    into->server_deadlocks += from->server_deadlocks;
    into->unseen_ns += from->unseen_ns;
    into->unseen_measured |= from->unseen_measured;
    memset(from, 0, sizeof *from);
}

void raise_site_counters(struct site_counters *counters, const struct site_counters *by)
{
    for (unsigned i = 0; i < SITE_COUNTERS; i++) {
        counters->values[i] += by->values[i];
        counters->measured[i] |= by->measured[i];
    }
}

void raise_state(struct account_state *state, const struct account_state *by)
{
    state->profiles += by->profiles;
    state->running += by->running;
    state->ongoing += by->ongoing;
    state->failed_hooks += by->failed_hooks;
    state->warnings += by->warnings;
    state->deadlocks += by->deadlocks;
    state->deadlocks_measured |= by->deadlocks_measured;
    if (by->oldest_ns > state->oldest_ns)
        state->oldest_ns = by->oldest_ns;
}
