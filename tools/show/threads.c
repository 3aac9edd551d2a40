#include "tools/show/threads.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/show/values.h"

static struct thread_row *add_row(struct thread_rows *rows, const char *name)
{
    rows->items = grow(rows->items, rows->count, sizeof *rows->items);
    rows->items[rows->count].name = name;
    return &rows->items[rows->count++];
}

static void add_site(struct thread_rows *rows, const struct profile_site *site)
{
    for (size_t i = 0; i < site->detail_count; i++) {
        const struct profile_detail *detail = &site->details[i];
        if (detail->role != STACK_WAITER || !detail->thread_name)
            continue;
        struct thread_row *row = add_row(rows, detail->thread_name);
        row->wait_ns[site->class] = detail->ns;
        if (site->class == CLASS_CONTENTION) {
            row->waits = detail->count;
            row->worst = site;
        }
    }
}

static int by_name_and_site(const void *left, const void *right)
{
    const struct thread_row *a = left;
    const struct thread_row *b = right;
    return FIRST_DIFFERENCE(order_texts(a->name, b->name),
                            order_numbers((uintptr_t)a->worst, (uintptr_t)b->worst));
}

static int worst_first(const void *left, const void *right)
{
    const struct thread_row *a = left;
    const struct thread_row *b = right;
    int order = order_numbers(b->worst != NULL, a->worst != NULL);
    for (unsigned i = 0; order == 0 && i < CLASS_COUNT; i++)
        order = order_numbers(b->wait_ns[i], a->wait_ns[i]);
    return order ? order : order_texts(a->name, b->name);
}

/* Adds up the parts of one name, in which those of one site are neighbours. */
static struct thread_row sum_of(const struct thread_row *parts, size_t count)
{
    struct thread_row sum = {.name = parts->name};
    total_t site_ns = 0;
    for (const struct thread_row *part = parts; part < parts + count; part++) {
        sum.waits += part->waits;
        sum.waiting += part->waiting;
        for (unsigned i = 0; i < CLASS_COUNT; i++)
            sum.wait_ns[i] += part->wait_ns[i];
        if (part > parts && part->worst != part[-1].worst)
            site_ns = 0;
        site_ns += part->wait_ns[CLASS_CONTENTION];
        if (part->worst && site_ns >= sum.worst_ns) {
            sum.worst = part->worst;
            sum.worst_ns = site_ns;
        }
    }
    return sum;
}

struct thread_rows threads_of(const struct profile *profile)
{
    struct thread_rows rows = {0};
    size_t kept = 0;
    for (size_t i = 0; i < profile->site_count; i++)
        add_site(&rows, &profile->sites[i]);
    for (size_t i = 0, count = profile_contending(profile); i < count; i++) {
        if (profile->ongoing[i].thread_name)
            add_row(&rows, profile->ongoing[i].thread_name)->waiting = 1;
    }
    sort(rows.items, rows.count, sizeof *rows.items, by_name_and_site);
    for (size_t first = 0, end = 0; first < rows.count; first = end) {
        while (end < rows.count && order_texts(rows.items[first].name, rows.items[end].name) == 0)
            end++;
        rows.items[kept] = sum_of(&rows.items[first], end - first);
        rows.contending += rows.items[kept++].worst != NULL;
    }
    rows.count = kept;
    sort(rows.items, rows.count, sizeof *rows.items, worst_first);
    return rows;
}

static void add_time(struct table *table, total_t ns, double seconds)
{
    table_cell(table, "%s", ns ? human_time((total_t)((double)ns / seconds)).text : "0");
}

struct table threads_table(const struct profile *profile, const struct thread_rows *rows,
                           size_t count, bool rates)
{
    double seconds = rates ? (double)profile->duration_ns / (double)NS_PER_SECOND : 1;
    struct table table = table_start(
        "rrrrrrll", rates ? "SHARE|WAIT/s|WAITS/s|WAITING NOW|UNKNOWN/s|IDLE/s|THREAD|MOSTLY IN"
                          : "SHARE|WAITED|WAITS|WAITING NOW|UNKNOWN|IDLE|THREAD|MOSTLY IN");
    for (size_t i = 0; i < count; i++) {
        const struct thread_row *row = &rows->items[i];
        total_t wait_ns = row->wait_ns[CLASS_CONTENTION];
        table_cell(&table, "%s", human_share((double)wait_ns, (double)profile->wait_ns).text);
        add_time(&table, wait_ns, seconds);
        table_cell(&table, "%s",
                   rates ? human_number((double)row->waits / seconds).text
                         : human_count(row->waits).text);
        table_cell(&table, "%s", human_count(row->waiting).text);
        add_time(&table, row->wait_ns[CLASS_UNKNOWN], seconds);
        add_time(&table, row->wait_ns[CLASS_IDLE], seconds);
        table_cell(&table, "%s", row->name);
        table_cell(&table, "%s", row->worst ? frame_title(&row->worst->frame).text : "-");
    }
    return table;
}
