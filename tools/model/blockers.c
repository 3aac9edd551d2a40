#include "tools/model/blockers.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"

typedef int comparison(const void *, const void *);

struct blocking *blocking_add(struct blocking_log *log)
{
    log->rows = grow(log->rows, log->row_count, sizeof *log->rows);
    return &log->rows[log->row_count++];
}

struct deadlock *deadlock_add(struct blocking_log *log)
{
    log->deadlocks = grow(log->deadlocks, log->deadlock_count, sizeof *log->deadlocks);
    return &log->deadlocks[log->deadlock_count++];
}

void blocking_log_add(struct blocking_log *sum, const struct blocking_log *log)
{
    for (size_t i = 0; i < log->row_count; i++)
        *blocking_add(sum) = log->rows[i];
    for (size_t i = 0; i < log->deadlock_count; i++)
        *deadlock_add(sum) = log->deadlocks[i];
    sum->deadlocks_in_all += log->deadlocks_in_all;
}

void blocking_log_free(struct blocking_log *log)
{
    free(log->rows);
    free(log->deadlocks);
}

static int by_root(const void *left, const void *right)
{
    const struct blocking *a = left;
    const struct blocking *b = right;
    return FIRST_DIFFERENCE(order_numbers((uint32_t)a->root.pid, (uint32_t)b->root.pid),
                            order_texts(a->root.gid, b->root.gid),
                            order_texts(a->root.application, b->root.application),
                            order_numbers((uint64_t)a->root.query_id, (uint64_t)b->root.query_id),
                            order_numbers(a->sampled, b->sampled));
}

static int by_state(const void *left, const void *right)
{
    const struct blocking *a = left;
    const struct blocking *b = right;
    return FIRST_DIFFERENCE(by_root(a, b), order_texts(a->root.state, b->root.state),
                            order_numbers(a->root.deadlocked, b->root.deadlocked));
}

static int by_lock(const void *left, const void *right)
{
    const struct blocking *a = left;
    const struct blocking *b = right;
    return FIRST_DIFFERENCE(
        by_root(a, b), order_numbers(a->depth, b->depth), order_texts(a->lock.type, b->lock.type),
        order_texts(a->lock.mode, b->lock.mode), order_numbers(a->lock.database, b->lock.database),
        order_numbers(a->lock.relation, b->lock.relation));
}

static int by_link(const void *left, const void *right)
{
    const struct blocking *a = left;
    const struct blocking *b = right;
    return FIRST_DIFFERENCE(
        by_lock(a, b), order_numbers((uint64_t)a->waiter_query_id, (uint64_t)b->waiter_query_id));
}

static int by_link_and_state(const void *left, const void *right)
{
    return FIRST_DIFFERENCE(by_link(left, right), by_state(left, right));
}

/* What does not add up is taken from the row with most waiting. */
static struct blocking sum_of(const struct blocking *rows, size_t count)
{
    const struct blocking *heaviest = rows;
    for (const struct blocking *row = rows; row < rows + count; row++)
        heaviest = row->ns > heaviest->ns ? row : heaviest;
    struct blocking sum = *heaviest;
    for (const struct blocking *row = rows; row < rows + count; row++) {
        if (row == heaviest)
            continue;
        sum.waits += row->waits;
        sum.waiting += row->waiting;
        sum.ns += row->ns;
        sum.repeats |= row->repeats;
        sum.root.several |= row->root.several;
        if (row->last_unix_us > sum.last_unix_us)
            sum.last_unix_us = row->last_unix_us;
        if (by_state(row, &sum) == 0 && row->root.state_ns > sum.root.state_ns)
            sum.root.state_ns = row->root.state_ns;
        if (row->waiter_pid != sum.waiter_pid)
            sum.waiter_pid = 0;
        if (order_texts(row->lock.object, sum.lock.object) != 0)
            sum.lock.object = NULL;
    }
    return sum;
}

/* Leaves one row for each set of equal ones, in order. Returns how many there are. */
static size_t add_up(struct blocking *rows, size_t count, comparison *compare)
{
    size_t kept = 0;
    sort(rows, count, sizeof *rows, compare);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare(&rows[first], &rows[end]) == 0)
            end++;
        rows[kept++] = sum_of(&rows[first], end - first);
    }
    return kept;
}

static int by_time(const void *left, const void *right)
{
    return order_numbers(((const struct deadlock *)left)->unix_us,
                         ((const struct deadlock *)right)->unix_us);
}

void blocking_log_settle(struct blocking_log *log)
{
    log->row_count = add_up(log->rows, log->row_count, by_link_and_state);
    sort(log->deadlocks, log->deadlock_count, sizeof *log->deadlocks, by_time);
}

static int nearest_first(const void *left, const void *right)
{
    const struct blocking *a = left;
    const struct blocking *b = right;
    return FIRST_DIFFERENCE(order_numbers(a->depth, b->depth), order_numbers(b->ns, a->ns),
                            by_link(a, b));
}

static int worst_first(const void *left, const void *right)
{
    const struct blocking *a = &((const struct blocker *)left)->sum;
    const struct blocking *b = &((const struct blocker *)right)->sum;
    return FIRST_DIFFERENCE(order_numbers(b->ns, a->ns), by_root(a, b));
}

/*
 * A statement that waits for a table gets its id only afterwards, so a history has its earlier
 * seconds without one, and with no wait counted. They go to the statement if only one can be meant.
 */
static size_t add_up_links(struct blocking *rows, size_t count)
{
    count = add_up(rows, count, by_link);
    for (struct blocking *row = rows; row + 1 < rows + count; row++) {
        if (row->waiter_query_id == 0 && row->waits + row->waiting == 0 &&
            by_lock(row, row + 1) == 0 && (row + 2 == rows + count || by_lock(row, row + 2) != 0))
            row->waiter_query_id = row[1].waiter_query_id;
    }
    return add_up(rows, count, by_link);
}

static struct blocker blocker_from(struct blocking *rows, size_t count)
{
    struct blocking *states = copy_array(rows, count, sizeof *rows);
    struct blocker blocker = {sum_of(states, add_up(states, count, by_state)), rows,
                              add_up_links(rows, count)};
    free(states);
    sort(rows, blocker.link_count, sizeof *rows, nearest_first);
    blocker.sum.lock = rows->lock;
    return blocker;
}

struct blockers blockers_of(const struct blocking_log *log)
{
    const size_t count = log->row_count;
    struct blockers blockers = {.items = allocate(count, sizeof *blockers.items),
                                .links = copy_array(log->rows, count, sizeof *log->rows)};
    struct blocking *rows = blockers.links;
    sort(rows, count, sizeof *rows, by_root);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && by_root(&rows[first], &rows[end]) == 0)
            end++;
        blockers.items[blockers.count++] = blocker_from(&rows[first], end - first);
    }
    sort(blockers.items, blockers.count, sizeof *blockers.items, worst_first);
    return blockers;
}

void blockers_free(struct blockers *blockers)
{
    free(blockers->items);
    free(blockers->links);
}
