#include "tools/model/assembly.h"

#include <inttypes.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"

struct profile *profile_new(void)
{
    struct profile *profile = allocate(1, sizeof *profile);
    profile->pool = pool_new();
    profile->unseen_futex_ns = UNMEASURED;
    return profile;
}

void site_free(struct profile_site *site)
{
    free(site->stacks);
    free(site->details);
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    for (size_t i = 0; i < profile->site_count; i++)
        site_free(&profile->sites[i]);
    free(profile->sites);
    free(profile->holders);
    free(profile->activities);
    free(profile->ongoing);
    free(profile->stalls);
    blocking_log_free(&profile->blocking);
    free(profile->modules);
    free(profile->names);
    pool_release(profile->pool);
    free(profile);
}

struct profile_wait wait_at(struct pool *pool, const struct profile_site *site, uint64_t lock)
{
    struct profile_wait wait = {.kind = site->kind,
                                .other_kind = site->other_kind,
                                .class = site->class,
                                .frame = site->frame,
                                .lock = site->lock};
    if (!wait.lock && lock)
        wait.lock = pool_take_text(pool, format_text("0x%" PRIx64, lock));
    return wait;
}

struct profile_site *profile_add_site(struct profile *profile)
{
    profile->sites = grow(profile->sites, profile->site_count, sizeof *profile->sites);
    return &profile->sites[profile->site_count++];
}

struct profile_stack *site_add_stack(struct profile_site *site)
{
    site->stacks = grow(site->stacks, site->stack_count, sizeof *site->stacks);
    return &site->stacks[site->stack_count++];
}

total_t share_of(total_t total, total_t part, total_t whole)
{
    total_t product;
    if (part >= whole)
        return total;
    while (__builtin_mul_overflow(total, part, &product)) {
        part /= 2;
        whole /= 2;
    }
    return product / whole;
}

void frame_set_label(struct frame *frame, struct pool *pool)
{
    const struct frame bare = {.module = frame->module, .address = frame->address};
    frame->label = frame->function
                       ? frame->function
                       : pool_take_text(pool, format_text("%s%s%s", frame_location(&bare).text,
                                                          frame->under ? " under " : "",
                                                          frame->under ? frame->under : ""));
}

int frames_compare(const struct frame *a, const struct frame *b, bool by_line)
{
    int order = FIRST_DIFFERENCE(order_texts(a->label, b->label), order_texts(a->file, b->file));
    if (order != 0 || !by_line)
        return order;
    return FIRST_DIFFERENCE(order_numbers(a->line, b->line), order_texts(a->module, b->module),
                            a->line ? 0 : order_numbers(a->address, b->address));
}
