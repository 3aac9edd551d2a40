#include "tools/metrics/ledger.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/names.h"

/* Long enough to span several scrapes, short enough for a new problem to outweigh an old one. */
#define HEAT_HALF_LIFE_NS 120e9

enum {
    /* A newcomer needs this many times the heat, so that near equals don't trade places. */
    SEATED_ADVANTAGE = 2,
    /* Sites without a seat whose values are kept. One that is forgotten starts again from 0. */
    SITES_REMEMBERED = 1024
};

static struct account *account_for(struct ledger *ledger, const char *name)
{
    char *label = label_of(name);
    size_t i = 0;
    while (i < ledger->account_count && strcmp(ledger->accounts[i]->name, label) != 0)
        i++;
    if (i == ledger->account_count) {
        ledger->accounts =
            grow(ledger->accounts, ledger->account_count++, sizeof(struct account *));
        ledger->accounts[i] = allocate(1, sizeof(struct account));
        ledger->accounts[i]->name = copy_text(label);
    }
    free(label);
    return ledger->accounts[i];
}

void ledger_begin(struct ledger *ledger, uint64_t elapsed_ns)
{
    double cooling = exp2(-(double)elapsed_ns / HEAT_HALF_LIFE_NS);
    ledger->unreadable = 0;
    for (size_t i = 0; i < ledger->account_count; i++) {
        struct account *account = ledger->accounts[i];
        account->state = (struct account_state){0};
        account->seat.heat *= cooling;
        for (size_t j = 0; j < account->site_count; j++)
            account->sites[j].seat.heat *= cooling;
    }
}

static void add_site(struct account *account, const struct profile *profile,
                     const struct profile_site *source)
{
    struct kind_counters *kind = &account->fresh.kinds[source->class][source->kind];
    kind->waits += source->waits;
    kind->wait_ns += site_wait_ns(source);
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        kind->histogram[bucket] += source->histograms[HISTOGRAM_WAIT][bucket];
    if (source->class != CLASS_CONTENTION)
        return;
    struct site_counters increase = {.values[SITE_WAITS] = source->waits,
                                     .measured[SITE_WAITS] = site_waited(source)};
    for (unsigned i = 0; i < FIGURE_COUNT; i++) {
        total_t value = site_figure(profile, source, (enum figure)i);
        /* A site that only held its lock shows nothing about whether spins and sleeps are seen. */
        increase.measured[i] = value != UNMEASURED && (source->waits > 0 || value > 0);
        increase.values[i] = increase.measured[i] ? value : 0;
    }
    struct ledger_site *site =
        account_add_site(account, source->kind, source->frame.label, source->lock_name);
    site->fresh = increase;
    site->waited = site_waited(source);
    site->seat.heat += (double)(site_wait_ns(source) + site_role_ns(source, STACK_HOLDER));
    account->seat.heat += (double)site_wait_ns(source);
}

static void add_blocking(struct account *account, const struct profile *profile,
                         const struct blocking *row)
{
    const struct part_key key = {.database = row->lock.database, .oid = row->lock.relation};
    char *query = format_text("%" PRId64, row->root.query_id);
    struct ledger_site *site =
        account_add_site(account, KIND_PG_LOCK, row->root.query_id != 0 ? query : NULL,
                         key.oid != 0 ? relation_label(profile, &key).text : NULL);
    site->database =
        label_of(database_label(profile, key.database ? key.database : row->root.database).text);
    site->fresh.values[FIGURE_BLAMED_NS] = row->ns;
    site->fresh.measured[FIGURE_BLAMED_NS] = true;
    site->seat.heat = (double)row->ns;
    free(query);
}

void ledger_add(struct ledger *ledger, const struct profile *increase)
{
    struct account *account = account_for(ledger, increase->name);
    bool newer = increase->started_unix_ns >= account->started_unix_ns;
    if (increase->running == (account->state.running > 0) ? newer : increase->running) {
        relabel(&account->program, increase->program);
        relabel(&account->backend, increase->backend);
        account->started_unix_ns = increase->started_unix_ns;
    }
    struct account_state state = {.profiles = 1, .running = increase->running};
    /* A wait without an age ended with its program, and must not keep an alert firing. */
    for (size_t i = 0, count = profile_contending(increase); i < count; i++)
        if (increase->ongoing[i].age_ns != UNMEASURED && state.ongoing++ == 0)
            state.oldest_ns = increase->ongoing[i].age_ns;
    for (size_t i = 0; i < increase->hook_count && increase->running; i++)
        state.failed_hooks += increase->hooks[i].state == NOTE_FAILED;
    state.warnings = increase->running ? increase->warning_count : 0;
    raise_state(&account->state, &state);

    account->fresh.dropped += increase->dropped;
    account->fresh.dropped_ns += increase->dropped_ns;
    account->fresh.dropped_details += increase->dropped_details;
    if (increase->unseen_futex_ns != UNMEASURED) {
        account->fresh.unseen_ns += increase->unseen_futex_ns;
        account->fresh.unseen_measured = true;
    }
    for (size_t i = 0; i < increase->site_count; i++)
        add_site(account, increase, &increase->sites[i]);
    for (size_t i = 0; i < increase->blocking.row_count; i++)
        add_blocking(account, increase, &increase->blocking.rows[i]);
    account->fresh.server_deadlocks += increase->blocking.deadlocks_in_all;
}

void ledger_add_deadlocks(struct ledger *ledger, const char *name, size_t count)
{
    raise_state(&account_for(ledger, name)->state,
                &(struct account_state){.deadlocks = count, .deadlocks_measured = true});
}

void ledger_keep(struct ledger *ledger, const char *name)
{
    account_for(ledger, name)->state.profiles++;
}

/* OTHER always has a seat, beyond the limit. */
static bool is_other(const char *label)
{
    return strcmp(label, OTHER) == 0;
}

static bool is_other_site(const struct ledger_site *site)
{
    return is_other(site->function) && !site->lock[0];
}

static int by_claim(const struct seat *first, const struct seat *second)
{
    double one = first->heat * (first->taken ? SEATED_ADVANTAGE : 1);
    double other = second->heat * (second->taken ? SEATED_ADVANTAGE : 1);
    return one != other ? (one < other) - (one > other) : second->taken - first->taken;
}

static int sites_by_claim(const void *first, const void *second)
{
    const struct ledger_site *one = first;
    const struct ledger_site *other = second;
    int order = is_other_site(other) - is_other_site(one);
    return order ? order : by_claim(&one->seat, &other->seat);
}

static int accounts_by_claim(const void *first, const void *second)
{
    const struct account *one = *(struct account *const *)first;
    const struct account *other = *(struct account *const *)second;
    int order = (other->state.running > 0) - (one->state.running > 0);
    return order ? order : by_claim(&one->seat, &other->seat);
}

static void put_sites_in_order(struct account *account)
{
    account_merge_sites(account);
    sort(account->sites, account->site_count, sizeof *account->sites, sites_by_claim);
}

/* `payee` takes the increases: the account itself if it has a seat, else the account OTHER. */
static void settle_sites(struct account *account, struct account *payee, size_t seats)
{
    put_sites_in_order(account);
    struct site_counters unseated[KIND_COUNT + 1] = {0}; /* the last is for blockers */
    /* A holder has the heat of all its waiters, so holders, waiters and blockers sit apart. */
    size_t free_seats[] = {seats, seats, seats};
    for (size_t i = 0; i < account->site_count; i++) {
        struct ledger_site *site = &account->sites[i];
        size_t *left = &free_seats[site->database ? 2 : site->waited];
        site->seat.taken = account == payee && (is_other_site(site) || *left > 0);
        *left -= site->seat.taken && !is_other_site(site);
        raise_site_counters(site->seat.taken ? &site->shown
                                             : &unseated[site->database ? KIND_COUNT : site->kind],
                            &site->fresh);
        site->fresh = (struct site_counters){0};
    }
    forget_sites(account, COUNT_OF(free_seats) * seats + KIND_COUNT + SITES_REMEMBERED);
    for (unsigned kind = 0; kind <= KIND_COUNT; kind++) {
        if (!memchr(unseated[kind].measured, true, SITE_COUNTERS))
            continue;
        struct ledger_site *rest = account_add_site(
            payee, kind < KIND_COUNT ? (enum lock_kind)kind : KIND_PG_LOCK, OTHER, NULL);
        rest->database = kind < KIND_COUNT ? NULL : label_of(NULL);
        rest->shown = unseated[kind];
        rest->seat.taken = true;
    }
    put_sites_in_order(payee);
}

void ledger_settle(struct ledger *ledger)
{
    size_t count = 0;
    for (size_t i = 0; i < ledger->account_count; i++) {
        struct account *account = ledger->accounts[i];
        if (account->state.profiles > 0 || is_other(account->name))
            ledger->accounts[count++] = account;
        else
            account_free(account);
    }
    ledger->account_count = count;
    sort(ledger->accounts, count, sizeof(struct account *), accounts_by_claim);

    size_t free_seats = ledger->profiles_max;
    for (size_t i = 0; i < count; i++) {
        struct account *account = ledger->accounts[i];
        account->seat.taken = is_other(account->name) || free_seats > 0;
        free_seats -= account->seat.taken && !is_other(account->name);
        struct account *payee = account->seat.taken ? account : account_for(ledger, OTHER);
        payee->seat.taken = true;
        if (payee != account)
            raise_state(&payee->state, &account->state);
        move_account_counters(&account->fresh, &payee->shown);
        settle_sites(account, payee, ledger->sites_max);
    }
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->account_count; i++)
        account_free(ledger->accounts[i]);
    free(ledger->accounts);
    *ledger = (struct ledger){0};
}
