/* A site's details: how its waiting and its blame divide among threads, queries and relations. */
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/assembly.h"

struct profile_detail *site_add_detail(struct profile_site *site)
{
    site->details = grow(site->details, site->detail_count, sizeof *site->details);
    return &site->details[site->detail_count++];
}

struct profile_detail detail_from(struct pool *pool, const struct detail_copy *source)
{
    struct profile_detail detail = {.role = source->role, .count = source->count, .ns = source->ns};
    char name[THREAD_NAME_MAX + 1] = "";
    memcpy(name, &source->context[CONTEXT_THREAD_NAME], THREAD_NAME_MAX);
    memcpy(detail.context, source->context, sizeof detail.context);
    detail.context[CONTEXT_THREAD_NAME] = detail.context[CONTEXT_THREAD_NAME_END] = 0;
    if (detail.context[CONTEXT_STATEMENT] != STATEMENT_ADVISORY)
        detail.context[CONTEXT_STATEMENT] = 0;
    detail.thread_name = pool_text(pool, name);
    return detail;
}

static int by_context(const void *left, const void *right)
{
    const struct profile_detail *a = left;
    const struct profile_detail *b = right;
    int order = FIRST_DIFFERENCE(order_numbers(a->role, b->role),
                                 order_texts(a->thread_name, b->thread_name));
    for (unsigned i = 0; order == 0 && i < CONTEXT_COUNT; i++)
        order = order_numbers(a->context[i], b->context[i]);
    return order;
}

static int heaviest_first(const void *left, const void *right)
{
    const struct profile_detail *a = left;
    const struct profile_detail *b = right;
    int order = FIRST_DIFFERENCE(order_numbers(a->role, b->role), order_numbers(b->ns, a->ns));
    return order ? order : by_context(a, b);
}

void site_settle_details(struct profile_site *site)
{
    size_t kept = 0;
    sort(site->details, site->detail_count, sizeof *site->details, by_context);
    for (size_t i = 0; i < site->detail_count; i++) {
        const struct profile_detail *detail = &site->details[i];
        if (kept > 0 && by_context(&site->details[kept - 1], detail) == 0) {
            site->details[kept - 1].count += detail->count;
            site->details[kept - 1].ns += detail->ns;
        } else if (detail->count > 0 || detail->ns > 0) {
            site->details[kept++] = *detail;
        }
    }
    site->detail_count = kept;
    sort(site->details, kept, sizeof *site->details, heaviest_first);
}

void site_move_details(struct profile_site *from, struct profile_site *to, enum stack_role role)
{
    uint64_t count = site_role_count(to, role);
    total_t ns = site_role_ns(to, role);
    for (size_t i = 0; i < from->detail_count; i++) {
        struct profile_detail *source = &from->details[i];
        if (source->role != role)
            continue;
        struct profile_detail part = *source;
        part.count = (uint64_t)share_of(source->count, count, count + site_role_count(from, role));
        part.ns = share_of(source->ns, ns, ns + site_role_ns(from, role));
        source->count -= part.count;
        source->ns -= part.ns;
        *site_add_detail(to) = part;
    }
}
