#include "tools/why/graph.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/pool.h"

const struct edge lock_edge = {NULL, NULL, ", held by ", EDGE_BLOCKS};
static const struct edge known_edge = {NULL, NULL, ", held by ", EDGE_BLOCKS};

void thread_list_add(struct thread_list *list, size_t index)
{
    list->items = grow(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = index;
}

void thread_list_clear(struct thread_list *list)
{
    free(list->items);
    *list = (struct thread_list){0};
}

bool waits_for_heavyweight_lock(const struct hang_thread *thread)
{
    return thread->edge && order_texts(thread->kind, kind_names[KIND_PG_LOCK]) == 0;
}

void thread_set_edge(struct hang_thread *thread, const struct edge *edge)
{
    thread->edge = edge;
    thread->kind = edge->kind ? edge->kind : thread->kind;
    thread->blocked = edge->traits & EDGE_BLOCKS;
    thread->holders_inferred = edge->traits & EDGE_INFERRED;
    thread->holders_noted = false;
    thread_list_clear(&thread->holders);
}

void thread_add_known_holder(struct hang_thread *thread, const char *kind, const char *lock,
                             size_t holder)
{
    if (thread->edge != &known_edge)
        thread_set_edge(thread, &known_edge);
    thread->kind = kind;
    thread->lock = lock;
    thread->confirmed = true;
    if (holder != SIZE_MAX)
        thread_list_add(&thread->holders, holder);
}

static bool has_trait(const struct hang_thread *thread, enum edge_trait trait)
{
    return thread->edge && (thread->edge->traits & trait);
}

/*
 * Which threads can never go on, as an array to free: all are taken to be stuck, and those that
 * something could release are struck off. Any thread of a process can release whoever waits for the
 * process. So only `proven` makes certain; without it, a process whose other threads have done
 * nothing about a blocked wait goes by the one thread that stands for it.
 */
static bool *find_stuck(const struct hang *hang, bool proven)
{
    bool *stuck = allocate(hang->thread_count + 1, sizeof *stuck);
    bool *process_goes_on = allocate(hang->process_count + 1, sizeof *process_goes_on);
    memset(stuck, true, hang->thread_count);
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < hang->thread_count; i++) {
            const struct hang_thread *thread = &hang->threads[i];
            bool processes = has_trait(thread, EDGE_PROCESSES);
            size_t held = 0;
            for (size_t h = 0; stuck[i] && h < thread->holders.count; h++) {
                const struct hang_thread *holder = &hang->threads[thread->holders.items[h]];
                bool stands_for_it = !proven && holder->pid != thread->pid &&
                                     (thread->blocked || holder->blocked) && !thread->flowing;
                held += stuck[thread->holders.items[h]] &&
                        (!processes || stands_for_it || !process_goes_on[holder->process]);
            }
            bool doubtful = proven && (thread->holders_noted || thread->holders_inferred);
            if (!stuck[i] || (held > 0 && thread->confirmed && !doubtful &&
                              (!processes || held == thread->holders.count)))
                continue;
            stuck[i] = false;
            process_goes_on[thread->process] |= thread->state != THREAD_EXITED;
            changed = true;
        }
    }
    free(process_goes_on);
    return stuck;
}

/* `path` ends with a thread that waits for the one at `from`. */
static void add_cycle(struct hang *hang, const struct thread_list *path, size_t from,
                      const bool *proven)
{
    struct cycle cycle = {.certain = true};
    size_t first = from;
    for (size_t i = from; i < path->count; i++) {
        if (hang->threads[path->items[i]].in_cycle)
            return;
        first = path->items[i] < path->items[first] ? i : first;
    }
    for (size_t i = 0, length = path->count - from; i < length; i++) {
        size_t member = path->items[from + (first - from + i) % length];
        hang->threads[member].in_cycle = true;
        cycle.certain &= proven[member];
        thread_list_add(&cycle.members, member);
    }
    hang->cycles = grow(hang->cycles, hang->cycle_count, sizeof *hang->cycles);
    hang->cycles[hang->cycle_count++] = cycle;
}

/* A depth-first search among the threads that are stuck, from those of the program. */
static void find_cycles(struct hang *hang)
{
    bool *stuck = find_stuck(hang, false);
    bool *proven = find_stuck(hang, true);
    struct thread_list path = {allocate(hang->thread_count + 1, sizeof *path.items), 0};
    struct visit {
        size_t depth; /* 1 + its place on the path, while it is there */
        size_t edges_taken;
    } *visits = allocate(hang->thread_count + 1, sizeof *visits);
    for (size_t start = 0; start < hang->thread_count; start++) {
        path.items[0] = start;
        visits[start].depth = path.count = !hang->threads[start].foreign;
        while (path.count > 0) {
            size_t at = path.items[path.count - 1];
            const struct thread_list *holders = &hang->threads[at].holders;
            if (visits[at].edges_taken == holders->count || !stuck[at]) {
                visits[at].depth = 0;
                path.count--;
                continue;
            }
            size_t next = holders->items[visits[at].edges_taken++];
            if (visits[next].depth > 0) {
                add_cycle(hang, &path, visits[next].depth - 1, proven);
            } else {
                path.items[path.count++] = next;
                visits[next].depth = path.count;
            }
        }
    }
    free(visits);
    free(path.items);
    free(proven);
    free(stuck);
}

/* Passes a mark from holders to their waiters. With `every`, a wait for processes needs all marked.
 */
static void spread_to_waiters(const struct hang *hang, bool *marks, bool every)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < hang->thread_count; i++) {
            const struct hang_thread *thread = &hang->threads[i];
            size_t marked = 0;
            for (size_t h = 0; !marks[i] && h < thread->holders.count; h++)
                marked += marks[thread->holders.items[h]];
            if (marked > 0 &&
                !(every && has_trait(thread, EDGE_PROCESSES) && marked < thread->holders.count))
                changed = marks[i] = true;
        }
    }
}

/* A writer is not blocked while those that it feeds are at work, however slowly. */
static void excuse_writers(struct hang *hang, bool *marks)
{
    for (size_t i = 0; i < hang->thread_count; i++)
        marks[i] = hang->threads[i].flowing ||
                   (hang->threads[i].state == THREAD_RUNNING && !hang->threads[i].blocked);
    spread_to_waiters(hang, marks, false);
    for (size_t i = 0; i < hang->thread_count; i++) {
        struct hang_thread *thread = &hang->threads[i];
        if (marks[i] && has_trait(thread, EDGE_WRITE))
            thread->blocked = false;
    }
}

/* Involves the threads in `queue`, and in turn all that they wait for. */
static void involve(struct hang *hang, struct thread_list *queue, bool as_waiting)
{
    for (size_t next = 0; next < queue->count; next++) {
        struct hang_thread *thread = &hang->threads[queue->items[next]];
        if (thread->involved)
            continue;
        thread->involved = true;
        if (as_waiting && thread->edge)
            thread->state = THREAD_WAITING;
        for (size_t i = 0; i < thread->holders.count; i++)
            thread_list_add(queue, thread->holders.items[i]);
    }
    thread_list_clear(queue);
}

void hang_solve(struct hang *hang)
{
    struct hang_thread *threads = hang->threads;
    struct thread_list queue = {0};
    bool *marks = allocate(hang->thread_count + 1, sizeof *marks);
    excuse_writers(hang, marks);
    for (size_t i = 0; i < hang->thread_count; i++) {
        if (threads[i].guess_is_strong)
            thread_list_add(&threads[i].holders, threads[i].likely.items[0]);
        threads[i].holders_inferred |= threads[i].guess_is_strong;
    }
    find_cycles(hang);
    for (size_t i = 0; i < hang->thread_count; i++) {
        /* Of its own process, any thread may be the one that it waits for. */
        bool at_home = has_trait(&threads[i], EDGE_PROCESSES) && threads[i].holders.count == 1 &&
                       threads[i].holders.items[0] == i;
        if (!threads[i].in_cycle && (threads[i].guess_is_strong || at_home))
            thread_list_clear(&threads[i].holders);
        marks[i] = threads[i].blocked || threads[i].in_cycle || threads[i].stopped;
    }
    spread_to_waiters(hang, marks, true);
    for (size_t i = 0; i < hang->thread_count; i++) {
        if (threads[i].in_cycle || (marks[i] && threads[i].edge && !threads[i].foreign &&
                                    !has_trait(&threads[i], EDGE_JOIN)))
            thread_list_add(&queue, i);
    }
    bool troubled = queue.count > 0;
    involve(hang, &queue, true);
    for (size_t i = 0; !troubled && i < hang->thread_count; i++) {
        if (threads[i].worth_telling && threads[i].pid == hang->pid)
            thread_list_add(&queue, i);
    }
    involve(hang, &queue, false);
    for (size_t i = 0; i < hang->thread_count; i++) {
        threads[i].in_doubt &= threads[i].state != THREAD_WAITING && !threads[i].foreign;
        if (!threads[i].involved) {
            threads[i].edge = NULL;
            thread_list_clear(&threads[i].holders);
            thread_list_clear(&threads[i].likely);
        }
    }
    for (size_t i = 0; i < hang->thread_count; i++) {
        for (size_t k = 0; k < threads[i].likely.count; k++)
            threads[threads[i].likely.items[k]].involved = true;
    }
    free(marks);
}

void hang_free(struct hang *hang)
{
    for (size_t i = 0; i < hang->thread_count; i++) {
        free(hang->threads[i].holders.items);
        free(hang->threads[i].likely.items);
    }
    for (size_t i = 0; i < hang->cycle_count; i++)
        free(hang->cycles[i].members.items);
    free(hang->threads);
    free(hang->cycles);
    pool_release(hang->pool);
    free(hang);
}
