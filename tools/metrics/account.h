/* The ledger's bookkeeping: finding accounts and sites by their labels, and raising counters. */
#ifndef SPINSHIM_TOOLS_METRICS_ACCOUNT_H
#define SPINSHIM_TOOLS_METRICS_ACCOUNT_H

#include "tools/metrics/ledger.h"

/* These two add what they don't find, which may move an account's other sites. */
struct account *account_for(struct ledger *ledger, const char *name);
struct ledger_site *site_for(struct account *account, enum lock_kind kind, const char *function,
                             const char *lock);

void relabel(char **label, const char *text);
void forget_sites(struct account *account, size_t kept);
void account_free(struct account *account);

void raise_site_counters(struct site_counters *counters, const struct site_counters *by);
void raise_state(struct account_state *state, const struct account_state *by);
void move_account_counters(struct account_counters *from, struct account_counters *into);

#endif
