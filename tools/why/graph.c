#include "tools/why/graph.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/pool.h"

void thread_list_add(struct thread_list *list, size_t index)
{
    list->items = grow(list->items, list->count, sizeof index);
    list->items[list->count++] = index;
}

bool waits_for_heavyweight_lock(const struct hang_thread *thread)
{
    return thread->state == THREAD_WAITING &&
           order_texts(thread->kind, kind_names[KIND_PG_LOCK]) == 0;
}

void hang_free(struct hang *hang)
{
    for (size_t i = 0; i < hang->thread_count; i++) {
        free(hang->threads[i].holders.items);
        free(hang->threads[i].likely.items);
    }
    for (size_t i = 0; i < hang->cycle_count; i++)
        free(hang->cycles[i].items);
    free(hang->threads);
    free(hang->cycles);
    pool_release(hang->pool);
    free(hang);
}
