#include "interpose/hosts/postgres/late_ids.h"

#include "interpose/hosts/postgres/sessions.h"
#include "profile/record.h"

enum {
    SHAPE_BYTES_MAX = 8192,
    LATE_MAX = 32
};

/* A server process has one thread. */
static struct {
    int64_t statement_start;
    unsigned count;
    struct late {
        ref_t entry;
        bool is_blocking;
    } entries[LATE_MAX];
} late;

uint64_t statement_shape(void)
{
    const unsigned char *text = (const unsigned char *)*own.statement;
    uint64_t hash = 0;
    bool in_string = false;
    bool in_name = false;
    for (size_t i = 0; text && i < SHAPE_BYTES_MAX && text[i]; i++) {
        const bool is_digit = text[i] >= '0' && text[i] <= '9';
        in_string ^= text[i] == '\'';
        in_name = is_digit ? in_name : text[i] >= 'A';
        if (!in_string && (in_name || !is_digit))
            hash = (hash + text[i]) * UINT64_C(0x100000001b3);
    }
    return hash;
}

void late_ids_await(ref_t entry, bool is_blocking)
{
    if (late.statement_start != (*own.status)->statement_start)
        late.count = 0;
    late.statement_start = (*own.status)->statement_start;
    if (late.count < LATE_MAX)
        late.entries[late.count++] = (struct late){entry, is_blocking};
}

void blocking_name_waiter(struct blocking_entry *entry, uint64_t query)
{
    uint64_t known = 0;
    if (!atomic_compare_exchange_strong_explicit(&entry->waiter_query, &known, query,
                                                 memory_order_relaxed, memory_order_relaxed) &&
        known != query)
        atomic_fetch_or_explicit(&entry->flags, BLOCKING_MANY_QUERIES, memory_order_relaxed);
}

void late_ids_settle(void)
{
    if (late.count == 0)
        return;
    const volatile struct status *status = *own.status;
    for (; late.count > 0 && status->statement_start == late.statement_start && status->query != 0;
         late.count--) {
        const struct late one = late.entries[late.count - 1];
        struct blocking_entry *entry = one.is_blocking ? entry_at(one.entry, sizeof *entry) : NULL;
        struct detail *detail = one.is_blocking ? NULL : detail_at(one.entry);
        if (entry)
            blocking_name_waiter(entry, status->query);
        if (detail)
            detail->context[CONTEXT_QUERY] = status->query;
    }
    late.count = 0;
}
