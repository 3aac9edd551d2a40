#include "tools/show/blame.h"

#include <inttypes.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/names.h"
#include "tools/model/pool.h"
#include "tools/show/explanations.h"
#include "tools/show/values.h"

enum {
    QUERY_WIDTH = 60,
    /* A thread has a row if it has at least this part of its holder's blame. */
    THREAD_DIVISOR = 10,
    /* Less of a lock's waiting than this part is rounding. */
    REST_DIVISOR = 2000
};

struct rows {
    struct blame_row *items;
    size_t count;
};

static void add(struct rows *rows, struct blame_row row)
{
    rows->items = grow(rows->items, rows->count, sizeof row);
    rows->items[rows->count++] = row;
}

static struct safe_text blamed_lock_title(const struct profile_lock *lock)
{
    const struct profile_site site = {.kind = lock->kind,
                                      .other_kind = lock->other_kind,
                                      .lock = lock->lock,
                                      .lock_name = lock->name,
                                      .lock_count = lock->count,
                                      .other_locks = lock->other_locks};
    struct safe_text title;
    (void)snprintf(title.text, sizeof title.text, "%.64s %.1024s",
                   text_terminal(site_kind(&site)).text, lock_title(&site).text);
    return title;
}

static void add_holder(struct rows *rows, const struct profile *profile,
                       const struct profile_holder *holder)
{
    const struct profile_lock *lock = &profile->locks[holder->lock_index];
    add(rows,
        (struct blame_row){BLAME_HOLDER, lock, holder, holder->frame.label, holder->blamed_ns});
    for (size_t i = 0; holder->thread_count > 1 && i < holder->thread_count; i++) {
        const struct holder_thread *thread = &holder->threads[i];
        if (thread->blamed_ns >= holder->blamed_ns / THREAD_DIVISOR &&
            thread->blamed_ns >= lock->wait_ns / THREAD_DIVISOR / THREAD_DIVISOR)
            add(rows, (struct blame_row){
                          BLAME_THREAD, lock, NULL,
                          pool_take_text(profile->pool, format_text("thread %s", thread->name)),
                          thread->blamed_ns});
    }
}

/* A hold is charged when it ends, so until then its waiting is in this row. */
static const char *unexplained_label(const struct profile *profile, const struct profile_lock *lock)
{
    if (lock->waiting == 0)
        return UNEXPLAINED_LABEL;
    for (size_t at = 0; lock->lock && at < profile->stall_count; at++) {
        const struct profile_stall *stall = &profile->stalls[at];
        if (stall->unfinished && stall->holder && order_texts(stall->wait.lock, lock->lock) == 0)
            return pool_take_text(
                profile->pool, format_text("(unexplained, or still held, likely by thread %s)",
                                           thread_title(stall->holder, stall->holder_name).text));
    }
    return "(unexplained, or still held)";
}

static void add_rest(struct rows *rows, const struct profile_lock *lock, const char *label,
                     total_t ns)
{
    if (ns > lock->wait_ns / REST_DIVISOR)
        add(rows, (struct blame_row){BLAME_HOLDER, lock, NULL, label, ns});
}

static int by_lock(const void *left, const void *right)
{
    const struct profile_holder *a = *(const struct profile_holder *const *)left;
    const struct profile_holder *b = *(const struct profile_holder *const *)right;
    return FIRST_DIFFERENCE(order_numbers(a->lock_index, b->lock_index),
                            order_numbers((uintptr_t)a, (uintptr_t)b));
}

struct blame_row *blame_rows(const struct profile *profile, size_t most_locks, size_t most_holders,
                             size_t *count)
{
    const size_t item_size = sizeof(const struct profile_holder *);
    const struct profile_holder **holders = allocate(profile->holder_count, item_size);
    const size_t lock_count = blamed_lock_count(profile);
    struct rows rows = {0};
    for (size_t i = 0; i < profile->holder_count; i++)
        holders[i] = &profile->holders[i];
    sort(holders, profile->holder_count, item_size, by_lock);
    for (size_t index = 0, at = 0; index < lock_count && index < most_locks; index++) {
        const struct profile_lock *lock = &profile->locks[index];
        const char *title = pool_take_text(
            profile->pool, format_text("%s%s", blamed_lock_title(lock).text,
                                       lock->class == CLASS_CONTENTION ? "" : ", if it is a lock"));
        total_t others_ns = 0;
        add(&rows, (struct blame_row){BLAME_LOCK, lock, NULL, title, lock->wait_ns});
        for (size_t first = at; at < profile->holder_count && holders[at]->lock_index == index;
             at++) {
            if (at - first < most_holders)
                add_holder(&rows, profile, holders[at]);
            else
                others_ns += holders[at]->blamed_ns;
        }
        add_rest(&rows, lock, "(other holders)", others_ns);
        add_rest(&rows, lock, UNHELD_LABEL, lock->unheld_ns);
        add_rest(&rows, lock, unexplained_label(profile, lock), lock->unexplained_ns);
    }
    free(holders);
    *count = rows.count;
    return rows.items;
}

static void add_title(struct table *table, const struct profile *profile,
                      const struct blame_row *row)
{
    const char *text = row->holder ? query_text(profile, row->holder->query) : NULL;
    if (row->level == BLAME_LOCK && !row->lock->name)
        table_cell(table, "%s, as in %s", row->label, text_terminal(row->lock->frame.label).text);
    else if (!row->holder)
        table_cell(table, "%*s%s", 2 * (int)row->level, "", text_terminal(row->label).text);
    else if (row->holder->query == 0)
        table_cell(table, "  %s%s", frame_title(&row->holder->frame).text,
                   cause_title(profile, row->holder).text);
    else
        table_cell(table, "  %s%s, most of all in query %" PRId64 "%s%s",
                   frame_title(&row->holder->frame).text, cause_title(profile, row->holder).text,
                   (int64_t)row->holder->query, text ? ": " : "",
                   text ? text_shortened(text, QUERY_WIDTH).text : "");
}

struct table blame_table(const struct profile *profile, size_t most_locks, size_t most_holders)
{
    size_t count;
    struct blame_row *rows = blame_rows(profile, most_locks, most_holders, &count);
    struct table table = table_start("rrrl", "SHARE|CAUSED|HOLDS|LOCK AND HOLDERS");
    for (const struct blame_row *row = rows; row < rows + count; row++) {
        const char *mark = estimate_mark(row->holder && row->holder->estimated);
        table_cell(&table, "%s%s", mark,
                   row->level == BLAME_LOCK
                       ? ""
                       : human_share((double)row->ns, (double)row->lock->wait_ns).text);
        table_cell(&table, "%s%s", mark, human_time(row->ns).text);
        table_cell(&table, "%s%s", mark, row->holder ? human_count(row->holder->blames).text : "");
        add_title(&table, profile, row);
    }
    free(rows);
    return table;
}
