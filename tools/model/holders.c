/* Sorts a profile's sites by lock, and shares each lock's waiting out among its holders. */
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/assembly.h"

enum {
    /* What may be no lock at all has holders only if its waiting is this part of the contention. */
    DOUBT_DIVISOR = 4,
    /* A lock with less than this part of the worst one's waiting gets no rows. */
    TRIFLE_DIVISOR = 200
};

/* A site, and its place in a forest with one tree for each lock. */
struct member {
    const struct profile_site *site;
    struct member *parent;
};

static struct member *root_of(struct member *member)
{
    for (; member->parent != member; member = member->parent)
        member->parent = member->parent->parent;
    return member;
}

static const struct profile_site *site_of(const void *pointer)
{
    return (*(struct member *const *)pointer)->site;
}

/* In PostgreSQL, those who wait for a group's leader wait for the lock that the leader wants. */
static const char *awaited(const char *name)
{
    return order_texts(name, "ProcArrayGroupUpdate") == 0 ? "ProcArray"
           : order_texts(name, "XactGroupUpdate") == 0    ? "XactSLRU"
                                                          : name;
}

/* The stripes of a named lock count as one. */
static int by_lock(const void *left, const void *right)
{
    const struct profile_site *a = site_of(left);
    const struct profile_site *b = site_of(right);
    return FIRST_DIFFERENCE(order_numbers(a->kind, b->kind),
                            order_texts(a->other_kind, b->other_kind),
                            order_texts(awaited(a->lock_name), awaited(b->lock_name)),
                            a->lock_name ? 0 : order_texts(a->lock, b->lock));
}

/* So do locks that have only addresses, if the same line of code uses them. */
static int by_line(const void *left, const void *right)
{
    return sites_compare(site_of(left), site_of(right), GROUP_BY_CALL_SITE);
}

static int by_tree_and_function(const void *left, const void *right)
{
    const struct member *a = *(struct member *const *)left;
    const struct member *b = *(struct member *const *)right;
    return FIRST_DIFFERENCE(
        order_numbers((uintptr_t)a->parent, (uintptr_t)b->parent),
        frames_compare(&a->site->frame, &b->site->frame, false),
        order_numbers(site_role_ns(b->site, STACK_HOLDER), site_role_ns(a->site, STACK_HOLDER)));
}

static void join_equals(struct member **members, size_t count,
                        int (*compare)(const void *, const void *))
{
    sort(members, count, sizeof(struct member *), compare);
    for (size_t i = 1; i < count; i++) {
        if (compare(&members[i - 1], &members[i]) == 0)
            root_of(members[i])->parent = root_of(members[i - 1]);
    }
}

static int by_name(const void *left, const void *right)
{
    return order_texts(((const struct holder_thread *)left)->name,
                       ((const struct holder_thread *)right)->name);
}

static int heaviest_thread_first(const void *left, const void *right)
{
    const struct holder_thread *a = left;
    const struct holder_thread *b = right;
    return FIRST_DIFFERENCE(order_numbers(b->blamed_ns, a->blamed_ns), by_name(a, b));
}

static void find_threads(struct pool *pool, struct profile_holder *holder)
{
    const struct profile_site *site = holder->site;
    struct holder_thread *threads = allocate(site->detail_count, sizeof *threads);
    size_t count = 0;
    for (size_t at = 0; at < site->detail_count; at++) {
        const struct profile_detail *part = &site->details[at];
        if (part->role == STACK_HOLDER && part->thread_name && part->ns > 0)
            threads[count++] = (struct holder_thread){part->thread_name, part->ns};
    }
    sort(threads, count, sizeof *threads, by_name);
    for (size_t i = 0; i < count; i++) {
        if (holder->thread_count > 0 &&
            by_name(&threads[holder->thread_count - 1], &threads[i]) == 0)
            threads[holder->thread_count - 1].blamed_ns += threads[i].blamed_ns;
        else
            threads[holder->thread_count++] = threads[i];
    }
    sort(threads, holder->thread_count, sizeof *threads, heaviest_thread_first);
    holder->threads = pool_adopt(pool, threads);
}

/* Makes a holder of one function's sites, worst first. Its blame is `ns` in place of theirs. */
static void add_holder(struct profile *profile, struct member **members, size_t count, total_t ns)
{
    const struct profile_site *worst = members[0]->site;
    struct profile_site *sum = pool_adopt(profile->pool, allocate(1, sizeof *sum));
    *sum = (struct profile_site){.kind = worst->kind,
                                 .frame = worst->frame,
                                 .lock = worst->lock,
                                 .lock_name = worst->lock_name};
    for (size_t i = 0; i < count; i++) {
        site_absorb(sum, members[i]->site);
        if (order_texts(members[i]->site->lock, sum->lock) != 0 &&
            site_role_ns(members[i]->site, STACK_HOLDER) > 0)
            sum->lock = sum->lock_name;
    }
    for (size_t i = 0; i < sum->detail_count; i++)
        sum->details[i].ns = share_of(sum->details[i].ns, ns, sum->figures[FIGURE_BLAMED_NS]);
    sum->figures[FIGURE_BLAMED_NS] = ns;
    site_settle(sum);
    (void)pool_adopt(profile->pool, sum->stacks);
    (void)pool_adopt(profile->pool, sum->details);
    profile->holders = grow(profile->holders, profile->holder_count, sizeof *profile->holders);
    struct profile_holder *holder = &profile->holders[profile->holder_count++];
    *holder = (struct profile_holder){.frame = sum->frame,
                                      .lock = sum->lock,
                                      .lock_index = profile->lock_count,
                                      .blames = sum->figures[FIGURE_BLAMES],
                                      .blamed_ns = ns,
                                      .estimated = sum->estimated,
                                      .query = site_holding_query(sum),
                                      .site = sum};
    find_threads(profile->pool, holder);
}

/* A hold is charged at its end, but a window shows only the waiting that lies inside it. */
static total_t blame_within(const struct profile_site *site)
{
    const total_t *figures = site->figures;
    return figures[FIGURE_BLAMED_NS] > figures[FIGURE_BLAMED_EARLIER_NS]
               ? figures[FIGURE_BLAMED_NS] - figures[FIGURE_BLAMED_EARLIER_NS]
               : 0;
}

static int by_lock_text(const void *left, const void *right)
{
    return order_texts(*(const char *const *)left, *(const char *const *)right);
}

/* All but the shares of its holders. Its class and frame are those of its worst waiters. */
static struct profile_lock lock_of(struct member **members, size_t count)
{
    const struct profile_site *worst = members[0]->site;
    const char **texts = allocate(count, sizeof *texts);
    struct profile_lock lock = {0};
    for (size_t i = 0; i < count; i++) {
        const struct profile_site *site = members[i]->site;
        worst = site_wait_ns(site) > site_wait_ns(worst) ? site : worst;
        texts[i] = awaited(site->lock);
        lock.other_locks |= site->other_locks;
        lock.wait_ns += site_wait_ns(site);
        lock.blamed_ns += blame_within(site);
        lock.unheld_ns += site->figures[FIGURE_UNHELD_NS];
        lock.waiting += (uint64_t)site->figures[FIGURE_UNFINISHED];
    }
    sort(texts, count, sizeof *texts, by_lock_text);
    for (size_t i = 0; i < count; i++)
        lock.count += texts[i] && (i == 0 || by_lock_text(&texts[i - 1], &texts[i]) != 0);
    lock.lock = order_texts(texts[0], texts[count - 1]) == 0 ? texts[0] : NULL;
    free((void *)texts);
    lock.kind = worst->kind;
    lock.other_kind = worst->other_kind;
    lock.class = worst->class;
    lock.name = awaited(worst->lock_name);
    lock.frame = worst->frame;
    return lock;
}

/* The members are in the order of their functions. */
static void add_lock(struct profile *profile, struct member **members, size_t count)
{
    struct profile_lock lock = lock_of(members, count);
    const bool matters = lock.blamed_ns > 0 && lock.wait_ns > profile->wait_ns / DOUBT_DIVISOR;
    if (lock.wait_ns == 0 || (lock.class != CLASS_CONTENTION && !matters))
        return;
    /* More can have been charged than was waited: a waiter may have died, or its record gone. */
    const total_t charged_ns = lock.blamed_ns + lock.unheld_ns;
    lock.unheld_ns = share_of(lock.unheld_ns, lock.wait_ns, charged_ns);
    lock.blamed_ns = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        total_t ns = 0;
        for (; end < count &&
               frames_compare(&members[first]->site->frame, &members[end]->site->frame, false) == 0;
             end++)
            ns += blame_within(members[end]->site);
        ns = share_of(ns, lock.wait_ns, charged_ns);
        lock.blamed_ns += ns;
        if (ns > 0)
            add_holder(profile, members + first, end - first, ns);
    }
    const total_t explained_ns = lock.blamed_ns + lock.unheld_ns;
    lock.unexplained_ns = lock.wait_ns > explained_ns ? lock.wait_ns - explained_ns : 0;
    lock.found_at = profile->lock_count;
    profile->locks = grow(profile->locks, profile->lock_count, sizeof *profile->locks);
    profile->locks[profile->lock_count++] = lock;
}

static int worst_lock_first(const void *left, const void *right)
{
    const struct profile_lock *a = left;
    const struct profile_lock *b = right;
    return FIRST_DIFFERENCE(order_numbers(b->wait_ns, a->wait_ns), order_texts(a->name, b->name),
                            order_texts(a->lock, b->lock));
}

static int worst_holder_first(const void *left, const void *right)
{
    const struct profile_holder *a = left;
    const struct profile_holder *b = right;
    return FIRST_DIFFERENCE(order_numbers(b->blamed_ns, a->blamed_ns),
                            frames_compare(&a->frame, &b->frame, true),
                            order_numbers(a->lock_index, b->lock_index));
}

static void put_in_order(struct profile *profile)
{
    size_t *places = allocate(profile->lock_count, sizeof *places);
    sort(profile->locks, profile->lock_count, sizeof *profile->locks, worst_lock_first);
    for (size_t i = 0; i < profile->lock_count; i++)
        places[profile->locks[i].found_at] = i;
    for (size_t i = 0; i < profile->holder_count; i++)
        profile->holders[i].lock_index = places[profile->holders[i].lock_index];
    free(places);
    (void)pool_adopt(profile->pool, profile->locks);
    sort(profile->holders, profile->holder_count, sizeof *profile->holders, worst_holder_first);
}

void profile_find_holders(struct profile *profile)
{
    struct member *forest = allocate(profile->site_count, sizeof *forest);
    struct member **members = allocate(profile->site_count, sizeof(struct member *));
    size_t count = 0;
    for (size_t i = 0; i < profile->site_count; i++) {
        const struct profile_site *site = &profile->sites[i];
        forest[i] = (struct member){site, &forest[i]};
        if (site->class != CLASS_IDLE && !site->sampled)
            members[count++] = &forest[i];
    }
    join_equals(members, count, by_lock);
    join_equals(members, count, by_line);
    for (size_t i = 0; i < count; i++)
        members[i]->parent = root_of(members[i]);
    sort(members, count, sizeof(struct member *), by_tree_and_function);
    profile->holders = NULL;
    profile->locks = NULL;
    profile->holder_count = profile->lock_count = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        /* In the first release's profiles, a site that only waited has no figure for blame. */
        bool blamed = false;
        for (; end < count && members[end]->parent == members[first]->parent; end++)
            blamed |= site_figure(profile, members[end]->site, FIGURE_BLAMED_NS) != UNMEASURED;
        if (blamed)
            add_lock(profile, members + first, end - first);
    }
    put_in_order(profile);
    free(members);
    free(forest);
}

size_t blamed_lock_count(const struct profile *profile)
{
    size_t count = 0;
    while (count < profile->lock_count &&
           profile->locks[count].wait_ns >= profile->locks[0].wait_ns / TRIFLE_DIVISOR)
        count++;
    return count;
}
