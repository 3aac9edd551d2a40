#include "tools/metrics/account.h"

#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"

/* Enough to tell C++ names apart, and little enough for a scraper's limits. */
enum {
    LABEL_WIDTH_MAX = 160
};

static char *label_of(const char *text)
{
    return copy_text(text_shortened(text, LABEL_WIDTH_MAX).text);
}

void relabel(char **label, const char *text)
{
    free(*label);
    *label = label_of(text);
}

struct account *account_for(struct ledger *ledger, const char *name)
{
    struct safe_text label = text_shortened(name, LABEL_WIDTH_MAX);
    for (size_t i = 0; i < ledger->account_count; i++)
        if (strcmp(ledger->accounts[i]->name, label.text) == 0)
            return ledger->accounts[i];
    struct account *account = allocate(1, sizeof *account);
    account->name = copy_text(label.text);
    ledger->accounts = grow(ledger->accounts, ledger->account_count, sizeof(struct account *));
    ledger->accounts[ledger->account_count++] = account;
    return account;
}

struct ledger_site *site_for(struct account *account, enum lock_kind kind, const char *function,
                             const char *lock)
{
    struct ledger_site wanted = {
        .kind = kind, .function = label_of(function), .lock = label_of(lock)};
    for (size_t i = 0; i < account->site_count; i++) {
        struct ledger_site *site = &account->sites[i];
        if (site->kind == kind && strcmp(site->function, wanted.function) == 0 &&
            strcmp(site->lock, wanted.lock) == 0) {
            free(wanted.function);
            free(wanted.lock);
            return site;
        }
    }
    account->sites = grow(account->sites, account->site_count, sizeof *account->sites);
    account->sites[account->site_count] = wanted;
    return &account->sites[account->site_count++];
}

void forget_sites(struct account *account, size_t kept)
{
    while (account->site_count > kept) {
        struct ledger_site *site = &account->sites[--account->site_count];
        free(site->function);
        free(site->lock);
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
